//! A check that must pass, and the instructions that a worker starts with.

use std::fs;

use serde_json::json;
use tidegate::{Gate, Limits};
use tidegate_agent::scripted::Step;
use tidegate_agent::{Api, ProjectDoc, Status};

use crate::rig::{Rig, budget};

const CHECK: &str = "test -e fixed || { echo 'error: not fixed'; exit 3; }";

#[test]
fn a_failed_check_goes_back_to_the_model_until_it_passes() {
    for api in Api::ALL {
        let rig = Rig::new(api, budget(100_000), |request| match (&*request.task, request.turn) {
            ("child", _) => Step::say("A child is not checked."),
            (_, 0) => Step::call("spawn", json!({"task": "child"})),
            (_, 2) => Step::call("write", json!({"path": "fixed", "content": ""})),
            (_, turn) => Step::say(format!("Done in turn {turn}.")),
        });
        let rig = rig.configured(|agent| agent.check_command(CHECK));
        let outcome = rig.run("Fix.");
        assert_eq!(
            (outcome.status, &*outcome.report, outcome.check_passed),
            (Status::Completed, "Done in turn 3.", Some(true))
        );
        let told = rig.requests_of("Fix.").remove(2).written;
        assert!(
            told.contains(r"error: not fixed\n[tidegate check:") && told.contains("with exit code 3"),
            "{api}: {told}"
        );
        assert_eq!(rig.requests_of("child").len(), 1);
    }
}

#[test]
fn a_run_whose_check_never_passes_is_not_completed_and_ends() {
    let flooding = "echo x >> runs; seq $(wc -l < runs) 9000; false";
    for (limits, check, status) in
        [(Limits::default(), CHECK, Status::Failed), (budget(40_000), flooding, Status::BudgetExhausted)]
    {
        let rig = Rig::new(Api::OpenAiChat, limits, |_| Step::say("All is well."));
        let outcome = rig.configured(|agent| agent.check_command(check)).run("Fix.");
        assert_eq!((outcome.status, outcome.check_passed), (status, Some(false)));
        assert!(
            outcome.reason.ends_with("the check failed when it last ran") && outcome.tokens_spent.0 <= 40_000
        );
    }
}

#[test]
fn every_worker_gets_the_projects_instructions_from_its_top_down_and_the_users() {
    let rig = Rig::once(Api::Anthropic, Limits::default(), Step::say("Done."));
    let (top, inner) = (rig.folder().to_owned(), rig.folder().join("a/b"));
    [top.join(".git"), inner.clone()].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    fs::write(top.join("../AGENTS.md"), "Outside the repository.").unwrap();
    fs::write(top.join("AGENTS.md"), "\u{feff}Use tabs.\r\nBe kind.\r\n").unwrap();
    fs::write(inner.join("AGENTS.md"), "Overridden.").unwrap();
    fs::write(inner.join("agents.override.md"), "Here, spaces.").unwrap();
    let docs = ProjectDoc::find(&inner, &Gate::default()).into_iter().map(Result::unwrap).collect();

    let rig = Rig::new(Api::Anthropic, Limits::default(), |request| match (&*request.task, request.turn) {
        ("parent", 0) => Step::call("spawn", json!({"task": "child"})),
        _ => Step::say("Done."),
    });
    let rig = rig.configured(|agent| {
        agent.project_docs(docs).system_prompt("You review.").append_system_prompt("In French.")
    });
    rig.run("parent");
    let system = rig.requests_of("child").remove(0).system;
    let system =
        system.replace(top.to_str().unwrap(), "TOP").replace(rig.folder().to_str().unwrap(), "FOLDER");
    insta::assert_snapshot!(system);

    std::os::unix::fs::symlink("../../AGENTS.md", top.join("a/AGENTS.md")).unwrap();
    assert!(
        ProjectDoc::find(&inner, &Gate::default())
            .remove(1)
            .unwrap_err()
            .to_string()
            .contains("it is a link")
    );
}
