//! `spawn`: budgets, caps and write claims in a tree.

use std::fs;
use std::sync::Barrier;

use serde_json::json;
use tidegate::{Limits, Tokens};
use tidegate_agent::scripted::{Request, Step};
use tidegate_agent::{Api, Status};

use crate::rig::{Rig, budget, turns_after_warning};

fn parent(request: &Request, children: impl IntoIterator<Item = serde_json::Value>) -> Step {
    if request.turn == 0 { Step::calls("spawn", children) } else { Step::say("All done.") }
}

#[test]
fn a_flood_in_a_child_adds_no_more_than_the_childs_cap() {
    for api in Api::ALL {
        let rig = Rig::new(api, Limits::default(), |request| match (request.task.as_str(), request.turn) {
            ("child", 0) => Step::call("exec", json!({"cmd": "seq 400000", "max_output_tokens": 20_000})),
            ("child", _) => Step::say(" long".repeat(5000)),
            _ => parent(request, [json!({"task": "child", "max_output_tokens": 2000})]),
        });
        rig.run("parent");
        let child = rig.requests_of("child");
        assert!(child[1].last().contains("[tidegate truncated: true"), "{api}");
        assert!(api.tokenizer().count(child[1].last()) <= Tokens(2000), "{api}");
        // The rest is the call itself.
        assert!(child[1].input - child[0].input <= Tokens(2000 + 60), "{api}");
        let report = &rig.results()[0];
        assert!(report.contains("truncated: true") && api.tokenizer().count(report) <= Tokens(2000), "{api}");
    }
}

#[test]
fn a_child_at_sixty_percent_is_warned_on_its_huge_read() {
    for api in Api::ALL {
        let spent = std::sync::Mutex::new(Tokens(0));
        let rig = Rig::new(api, budget(1_000_000), move |request| {
            if request.task == "parent" {
                return parent(request, [json!({"task": "child", "budget": 150_000})]);
            }
            let mut spent = spent.lock().unwrap();
            *spent += request.input + Tokens(15);
            match request.may_call {
                false => Step::say("Out of budget."),
                true if *spent < Tokens(90_000) => Step::call("list", json!({"path": "."})),
                true => Step::call(
                    "read",
                    json!({"path": "big", "lines": "1:99999", "max_output_tokens": 25_000}),
                ),
            }
        });
        fs::write(rig.folder().join("big"), "a line of the big file\n".repeat(99_999)).unwrap();
        rig.run("parent");
        let child = rig.requests_of("child");
        let first = |text| child.iter().position(|request| request.last().contains(text)).unwrap();
        assert_eq!(first("[tidegate budget:"), first("a line of the big file"), "{api}");
        assert!(turns_after_warning(&child) >= 3, "{api}");
        let report = &rig.results()[0];
        assert!(report.contains("budget_exhausted") && report.contains("Out of budget."), "{api}: {report}");
    }
}

#[test]
fn six_children_write_six_files_in_one_folder_side_by_side() {
    for api in Api::ALL {
        let together = Barrier::new(6);
        let rig =
            Rig::new(api, budget(600_000), move |request| match (request.task.as_str(), request.turn) {
                ("parent", _) => {
                    parent(request, (0..6).map(|n| json!({"task": n.to_string(), "write_paths": ["out"]})))
                }
                (n, 0) => Step::call("write", json!({"path": format!("out/{n}.txt"), "content": n})),
                _ => {
                    together.wait();
                    Step::say("Written.")
                }
            });
        let outcome = rig.run("parent");
        assert_eq!(outcome.files_changed.len(), 6, "{api}: {:?}", rig.results());
        for n in 0..6 {
            assert_eq!(fs::read_to_string(rig.folder().join(format!("out/{n}.txt"))).unwrap(), n.to_string());
        }
        assert_eq!(outcome.tokens_spent, rig.server.billed());
    }
}

#[test]
fn a_second_writer_is_told_who_holds_the_file_and_can_still_read_it() {
    let (written, tried) = (Barrier::new(2), Barrier::new(2));
    let write = |path: &str, content: &str| Step::call("write", json!({"path": path, "content": content}));
    let rig = Rig::new(Api::OpenAiChat, Limits::default(), move |request| {
        match (request.task.as_str(), request.turn) {
            ("first", 0) => write("a.txt", "first's"),
            ("first", _) => {
                written.wait();
                tried.wait();
                Step::say("Done.")
            }
            ("second", 0) => {
                written.wait();
                write("./link", "second's")
            }
            ("second", 1) => Step::call("read", json!({"path": "a.txt"})),
            ("second", _) => {
                tried.wait();
                Step::say("Blocked.")
            }
            (_, 1) => write("a.txt", "parent's"),
            _ => parent(request, [json!({"task": "first"}), json!({"task": "second"})]),
        }
    });
    std::os::unix::fs::symlink("a.txt", rig.folder().join("link")).unwrap();
    rig.run("parent");
    let second = rig.requests_of("second").pop().unwrap().results;
    assert!(second[0].starts_with("a.txt is claimed by worker 1.1"), "{second:?}");
    assert!(second[1].contains("first's"), "{second:?}");
    assert_eq!(fs::read_to_string(rig.folder().join("a.txt")).unwrap(), "parent's");
}

#[test]
fn write_paths_only_narrow() {
    let write = |path: &str| Step::call("write", json!({"path": path, "content": "x"}));
    let rig = Rig::new(Api::OpenAiChat, Limits::default(), move |request| {
        match (request.task.as_str(), request.turn) {
            ("parent", _) => parent(request, [json!({"task": "child", "write_paths": ["docs/"]})]),
            ("child", 0) => write("docs2/a"),
            ("child", 1) => Step::call("spawn", json!({"task": "wider", "write_paths": ["."]})),
            ("child", 2) => Step::call("spawn", json!({"task": "heir"})),
            ("heir", 0) => write("b"),
            ("heir", 1) => write("docs/c"),
            _ => Step::say("Done."),
        }
    });
    assert_eq!(rig.run("parent").files_changed, ["docs/c"]);
    insta::assert_snapshot!(rig.requests_of("child").pop().unwrap().results[..2].join("\n"));
}

#[test]
fn greedy_children_cannot_cost_their_parent_its_report() {
    for api in Api::ALL {
        let rig = Rig::new(api, budget(300_000), |request| match (request.may_call, request.task.as_str()) {
            (false, task) => Step::say(format!("Report of {task}.{}", " Long.".repeat(3000))),
            (true, "parent") => Step::calls("spawn", vec![json!({"task": "child"}); 3]),
            (true, _) => Step::Calls(vec![
                ("spawn".into(), json!({"task": "grandchild"})),
                ("exec".into(), json!({"cmd": "seq 20000"})),
            ]),
        });
        let outcome = rig.run("parent");
        assert_eq!(outcome.status, Status::BudgetExhausted);
        assert!(outcome.report.contains("Report of parent."), "{api}: {}", outcome.report);
        assert!(
            rig.server.billed() <= Tokens(300_000) && rig.server.billed() == outcome.tokens_spent,
            "{api}"
        );
        assert!(rig.requests_of("parent")[1].results[0].contains("Report of child."), "{api}");
        assert!(turns_after_warning(&rig.requests_of("parent")) >= 3, "{api}");
    }
}

#[test]
fn spawns_that_cannot_be_done_are_refused_with_the_cause() {
    let children = [
        json!({"task": "rich", "budget": "2m"}),
        json!({"task": "poor", "budget": 500}),
        json!({"task": " "}),
        json!({"task": "odd", "budget": "plenty"}),
        json!({"task": "astray", "write_paths": ["../x"]}),
        json!({"job": "misnamed"}),
        json!({"task": "fine"}),
        json!({"task": "one too many"}),
    ];
    let limits = Limits { max_children: 1, ..budget(200_000) };
    let rig = Rig::new(Api::OpenAiChat, limits, move |request| match request.task.as_str() {
        "parent" => parent(request, children.clone()),
        _ => Step::say("Fine."),
    });
    rig.run("parent");
    // The figures follow the wording of the tools.
    insta::with_settings!({filters => vec![(r"\d+(,\d{3})+", "N")]}, {
        insta::assert_snapshot!(rig.results().join("\n"));
    });
}

#[test]
fn the_tree_ends_at_max_depth() {
    let rig = Rig::new(Api::Gemini, Limits::default(), |request| {
        parent(request, [json!({"task": format!("{}+", request.task)})])
    });
    rig.run("0");
    let last = rig.requests_of("0++").pop().unwrap();
    assert!(!last.body["tools"].to_string().contains("spawn"));
    assert!(last.last().contains("max_depth") && rig.requests_of("0+++").is_empty(), "{}", last.last());
}

#[test]
fn a_max_depth_of_zero_allows_no_child() {
    let limits = Limits { max_depth: 0, ..Limits::default() };
    let rig = Rig::once(Api::Gemini, limits, Step::call("spawn", json!({"task": "child"})));
    rig.run("parent");
    assert!(rig.results()[0].contains("max_depth") && rig.requests_of("child").is_empty());
}
