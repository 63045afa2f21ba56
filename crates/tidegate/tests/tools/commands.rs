use std::time::{Duration, Instant};

use insta::assert_snapshot;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tidegate::Cancel;
use tidegate::tools::Fact;

use crate::{Project, id, tokens};

/// Shell text that blocks until the test has made the file `name`.
fn after(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done")
}

fn eventually<T>(mut get: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match get() {
            Some(value) => return value,
            None => assert!(start.elapsed() < Duration::from_secs(60), "it never happened"),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

const SLEEPER: &str = "echo $$ >pid.new; mv pid.new pid; exec sleep 600";

fn sleeper(project: &Project) -> Pid {
    eventually(|| Pid::from_raw(std::fs::read_to_string(project.path("pid")).ok()?.trim().parse().ok()?))
}

/// Starts a job that prints nothing before the test says so.
fn job(project: &Project, cmd: &str, tty: bool) -> String {
    let answer = project
        .call("exec", json!({"cmd": format!("{}; {cmd}", after("go")), "tty": tty, "yield_time_ms": 0}));
    project.file("go", "");
    match answer.fact {
        Some(Fact::Ran { job: Some(job), exit_code: None, .. }) => job,
        _ => panic!("no job: {}", answer.render()),
    }
}

/// A `wait` with time to spare, and its seconds masked.
fn wait(project: &Project, mut arguments: Value) -> String {
    arguments.as_object_mut().unwrap().entry("yield_time_ms").or_insert(120_000.into());
    let text = project.call("wait", arguments).render().into_text();
    regex::Regex::new(r"after \d+ s").unwrap().replace(&text, "after N s").into_owned()
}

#[test]
fn a_quick_command_gives_its_output_and_any_failure() {
    let project = Project::new();
    project.file("sub/a", "here\n");
    assert_eq!(project.ok("exec", json!({"cmd": "cat a; cat", "workdir": "sub"})), "here\n");
    assert_eq!(project.ok("exec", json!({"cmd": "true"})), "[exit code 0, no output]\n");
    let failed = project.call("exec", json!({"cmd": "echo out; echo err >&2; exit 3"}));
    assert!(failed.is_error);
    assert_eq!(failed.render().text(), "out\nerr\n[exit code 3]\n");
    assert!(matches!(failed.fact, Some(Fact::Ran { job: None, exit_code: Some(3), .. })));
    assert_snapshot!(
        [
            json!({"cmd": "kill -KILL $$"}),
            json!({"cmd": "true", "workdir": "absent"}),
            json!({"cmd": "true", "workdir": "sub/a"}),
            json!({"cmd": "#".repeat(8 << 20)}),
        ]
        .map(|call| project.error("exec", call))
        .concat()
    );
}

#[test]
fn hidden_variables_do_not_reach_commands() {
    let mut project = Project::new();
    let call = json!({"cmd": "echo ${CARGO_MANIFEST_DIR:+set}."});
    assert_eq!(project.ok("exec", call.clone()), "set.\n");
    project.tools = project.tools.hide_env(["CARGO_MANIFEST_DIR"]);
    assert_eq!(project.ok("exec", call), ".\n");
}

#[test]
fn wait_blocks_until_a_pattern_or_the_end_and_gives_only_what_is_new() {
    let project = Project::new();
    let steps = format!(
        r"printf 'one\n\033[1mrea'; sleep 0.1; printf 'dy\033[0m\n'; {}; echo two; exit 4",
        after("on")
    );
    let job = job(&project, &steps, false);
    let mut said = vec![wait(&project, json!({"job": job, "until": "^ready$"}))];
    said.push(wait(&project, json!({"job": 1, "until": "ready", "yield_time_ms": 30})));
    said.push(wait(&project, json!({"job": job, "input": "x\n"})));
    said.push(wait(&project, json!({"job": job, "until": "("})));
    project.file("on", "");
    said.push(wait(&project, json!({"job": job})));
    said.push(wait(&project, json!({"job": job})));
    assert_snapshot!(said.join("\n"));
}

#[test]
fn a_pattern_sees_what_came_before_the_wait_and_no_character_is_split() {
    let project = Project::new();
    let job =
        job(&project, &format!(r"printf 'ready \303'; touch printed; {}; printf '\251'", after("on")), false);
    eventually(|| project.path("printed").exists().then_some(()));
    assert!(wait(&project, json!({"job": job, "until": "ready"})).starts_with("ready \n[until matched"));
    project.file("on", "");
    assert_eq!(wait(&project, json!({"job": job})), "é\n[exit code 0]\n");
}

#[test]
fn each_wait_has_its_own_cap() {
    let project = Project::new();
    for (asked, least) in [(200, 100), (20_000, 15_000)] {
        let job = job(&project, "seq 500000", false);
        let result = wait(&project, json!({"job": job, "max_output_tokens": asked}));
        assert!((least..=asked).contains(&tokens(&result)), "{}", tokens(&result));
        assert!(result.ends_with("500000\n[exit code 0]\n"));
        assert!(project.ok("recall", json!({"id": id(&result), "grep": "^250000$"})).contains("250000"));
        std::fs::remove_file(project.path("go")).unwrap();
    }
}

#[test]
fn a_terminal_takes_input_and_ctrl_c() {
    let project = Project::new();
    let cmd = "test -t 0 -a -t 1 && read -p 'name? ' name </dev/tty; echo hello $name; exec cat";
    let job = job(&project, cmd, true);
    assert!(wait(&project, json!({"job": job, "until": r"name\? $"})).starts_with("name? \n[until matched"));
    assert!(wait(&project, json!({"job": job, "input": "x".repeat(5000)})).contains("bytes a line"));
    assert!(
        wait(&project, json!({"job": job, "input": "Zoë\n", "until": "hello.*\n"}))
            .starts_with("Zoë\nhello Zoë\n")
    );
    assert!(wait(&project, json!({"job": job, "input": "\u{3}"})).ends_with("[exit code 130]\n"));

    let all = project.ok("exec", json!({"cmd": "seq 3000", "tty": true}));
    assert_eq!(all, (1..=3000).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn input_that_is_never_read_blocks_nothing() {
    let project = Project::new();
    let job = job(&project, SLEEPER, true);
    let call =
        json!({"job": job, "input": "line\n".repeat(50_000), "yield_time_ms": 0, "max_output_tokens": 100});
    assert!((0..40).any(|_| wait(&project, call.clone()).contains("has not read its earlier input")));
    project.ok("wait", json!({"job": job, "kill": true}));
}

#[test]
fn jobs_are_limited_and_can_be_killed() {
    let project = Project::with(&[("max_jobs", "2"), ("yield_time", "10ms"), ("wait_time", "10ms")]);
    assert!(project.ok("exec", json!({"cmd": SLEEPER})).contains("job 1 is still running"));
    assert!(project.ok("exec", json!({"cmd": "sleep 600"})).contains("job 2 is still running"));
    assert!(project.ok("wait", json!({"job": "2"})).contains("job 2 is still running"));
    assert_snapshot!(project.error("exec", json!({"cmd": "touch ran"})));
    let pid = sleeper(&project);
    assert!(project.ok("wait", json!({"job": "1", "kill": true})).contains("cancelled"));
    assert!(test_kill_process(pid).is_err() && !project.path("ran").exists());
    project.ok("exec", json!({"cmd": "true"}));
}

#[test]
fn jobs_outlive_the_calling_thread_and_end_with_their_owner() {
    let project = Project::new();
    let job = std::thread::scope(|scope| scope.spawn(|| job(&project, SLEEPER, false)).join().unwrap());
    let pid = sleeper(&project);
    drop(project.tools.clone());
    assert!(wait(&project, json!({"job": job, "yield_time_ms": 100})).contains("still running"));
    drop(project.tools);
    assert!(test_kill_process(pid).is_err());
}

#[test]
fn cancelling_exec_kills_the_command_and_cancelling_wait_loses_nothing() {
    let cancelled = |project: &Project, tool: &str, call: Value| {
        let cancel = Cancel::new();
        std::thread::scope(|scope| {
            let call = scope.spawn(|| project.tools.call(tool, call, &cancel));
            let pid = sleeper(project);
            cancel.cancel();
            (call.join().unwrap(), pid)
        })
    };
    let cmd = format!("echo so far; {SLEEPER}");
    let (answer, pid) = cancelled(&Project::new(), "exec", json!({"cmd": cmd, "yield_time_ms": u64::MAX}));
    assert!(answer.is_error && answer.render().text().starts_with("so far\n[tidegate: cancelled]"));
    assert!(test_kill_process(pid).is_err());

    let project = Project::new();
    let job = job(&project, &cmd, false);
    let (answer, pid) = cancelled(&project, "wait", json!({"job": job}));
    assert!(answer.is_error && test_kill_process(pid).is_ok());
    assert!(wait(&project, json!({"job": job, "until": "far"})).starts_with("so far\n"));
}

#[test]
fn the_end_of_a_line_is_not_the_empty_line_that_until_waits_for() {
    let project = Project::new();
    let cmd = format!("{}; echo header; {}; echo; sleep 600", after("one"), after("two"));
    project.ok("exec", json!({"cmd": cmd, "yield_time_ms": 0}));
    let wait = |most| project.ok("wait", json!({"job": "1", "until": "^$", "yield_time_ms": most}));
    project.file("one", "");
    let header = std::iter::repeat_with(|| wait(100)).find(|news| news.contains("header")).unwrap();
    assert!(!header.contains("until matched"), "{header}");
    project.file("two", "");
    assert!(wait(30_000).contains("until matched"));
}

#[test]
fn an_escape_or_a_character_that_a_wait_splits_arrives_whole() {
    let project = Project::new();
    let cmd = format!(
        r"printf 'one\n\033[3'; {}; printf '1mtwo\n\303'; {}; printf '\251\n'",
        after("a"),
        after("b")
    );
    let job = job(&project, &cmd, false);
    assert!(wait(&project, json!({"job": job, "until": "one"})).starts_with("one\n[until"));
    project.file("a", "");
    assert!(wait(&project, json!({"job": job, "until": "two"})).starts_with("two\n[until"));
    project.file("b", "");
    assert_eq!(wait(&project, json!({"job": job})), "é\n[exit code 0]\n");
}

#[test]
fn one_call_has_its_own_timeout_within_the_operators() {
    let project = Project::with(&[("timeout", "1s"), ("yield_time", "200ms")]);
    let exec = |cmd: &str, timeout_ms: u64| json!({"cmd": cmd, "timeout_ms": timeout_ms});
    assert_eq!(
        project.error("exec", exec("echo started; sleep 600", 200)),
        "started\n[tidegate: timed out after 200 ms (timeout) and was stopped]\n[exit code 124]\n"
    );
    assert!(project.ok("exec", exec("sleep 600", 700)).contains("job 1 is still running"));
    assert!(project.error("wait", json!({"job": 1})).contains("timed out after 700 ms"));
    let lowered = project.ok("exec", exec("sleep 600", 600_000));
    assert!(lowered.starts_with("[timeout_ms was lowered to 1 s, the most that the operator allows]\n"));
    assert!(project.error("wait", json!({"job": 2})).contains("timed out after 1 s"));

    let unlimited = Project::with(&[("timeout", "0")]);
    for timeout_ms in [0, u64::MAX] {
        assert_eq!(unlimited.ok("exec", exec("echo done", timeout_ms)), "done\n");
    }
}
