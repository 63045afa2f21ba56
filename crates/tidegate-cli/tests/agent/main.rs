//! `tidegate agent` and `tidegate report`, as a person runs them, against a scripted model.

mod jobs;
mod servers;

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate_agent::Api;
use tidegate_agent::scripted::{Request, Scripted, Step};

const KEY: &str = "made-up-key-0123456789";

struct Desk {
    home: TempDir,
    server: Scripted,
}

impl Desk {
    fn new(script: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        Self { home: TempDir::new().unwrap(), server: Scripted::serve(script).unwrap() }
    }

    /// With a model that takes one step, and then reports its result.
    fn once(step: Step) -> Self {
        Self::new(move |request| if request.turn == 0 { step.clone() } else { Step::say(request.last()) })
    }

    fn tidegate(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        command.env("TIDEGATE_HOME", self.home.path().join("store")).current_dir(self.home.path());
        command.args(args).stdin(Stdio::null());
        command
    }

    fn agent(&self, api: Api, args: &[&str]) -> Command {
        self.untasked(api, &[args, &["The task."]].concat())
    }

    fn untasked(&self, api: Api, args: &[&str]) -> Command {
        let url = self.server.url();
        let mut command = self.tidegate(&["agent", "--api", api.name(), "--model", "m", "--base-url", &url]);
        command.args(args);
        command
    }
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

fn object(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn json_gives_the_outcome_and_a_worker_is_read_only_by_default() {
    for api in Api::ALL {
        let desk = Desk::once(Step::call("write", json!({"path": "a.txt", "content": "x"})));
        let refused = object(&desk.agent(api, &["--json"]).output().unwrap());
        assert!(refused["report"].as_str().unwrap().contains("not allowed"), "{refused}");
        assert!(!desk.home.path().join("a.txt").exists());

        let before = desk.server.billed();
        let mut agent = desk.agent(api, &["--json", "--quiet", "--allow", "write", "--budget", "40k"]);
        let output = agent.env(api.key_variables()[0], KEY).output().unwrap();
        let outcome = object(&output);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        assert_eq!((&outcome["status"], &outcome["files_changed"]), (&json!("completed"), &json!(["a.txt"])));
        assert_eq!(outcome["tokens_spent"], json!(desk.server.billed() - before));
        assert_eq!(desk.server.requests().pop().unwrap().key, KEY);
    }
}

#[test]
fn no_command_log_or_saved_file_holds_a_key() {
    // The environments of the command, and of the tidegate that started it.
    let cmd = "env; cat /proc/$PPID/environ | tr '\\0' '\\n'; ps eww -p $PPID; cat; seq 50000";
    let desk = Desk::once(Step::call("exec", json!({"cmd": cmd})));
    let mut agent = desk.agent(Api::Anthropic, &["--allow", "exec"]);
    agent.env("GATEWAY_KEY", KEY);
    let report =
        stdout(agent.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY).env("ORDINARY", "seen"));
    assert!(report.contains("truncated: true") && !report.contains(KEY), "{report}");
    assert_eq!(desk.server.requests()[1].key, KEY);
    let holds = |text| {
        let mut grep = Command::new("grep");
        grep.args(["-rqa", text]).arg(desk.home.path().join("store")).status().unwrap().success()
    };
    assert!(holds("ORDINARY=seen") && !holds(KEY));
}

#[test]
fn what_cannot_start_says_why_and_leaves_no_log() {
    let desk = Desk::once(Step::say("Never."));
    let fails = |command: &mut Command, why: &str| {
        let output = command.output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(why),
            "{output:?}"
        );
    };
    fails(&mut desk.agent(Api::Gemini, &["--budget", "5k"]), "a budget of 5,000 tokens is too small");
    fails(&mut desk.agent(Api::Gemini, &["--context-window", "2k"]), "window of 2,000 tokens is too small");
    fails(&mut desk.agent(Api::Gemini, &["--root", "nowhere"]), "nowhere");
    fails(&mut desk.tidegate(&["agent", "--api", "gemini", "--model", "m", "x"]), "set GEMINI_API_KEY");
    fails(
        &mut desk.tidegate(&["agent", "--api", "other", "--model", "m", "x"]),
        "openai-chat, openai-responses",
    );
    fails(&mut desk.tidegate(&["report", "--html"]), "no run");
    assert!(desk.server.requests().is_empty());
}

#[test]
fn ctrl_c_stops_the_tree_and_prints_a_report() {
    let desk = Desk::new(|request| match request.task.as_str() {
        "sleeper" => Step::call("exec", json!({"cmd": "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600"})),
        "waiter" => Step::Stall,
        _ => Step::calls("spawn", [json!({"task": "sleeper"}), json!({"task": "waiter"})]),
    });
    let agent =
        desk.agent(Api::OpenAiChat, &["--allow", "exec", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let pid = desk.home.path().join("pid");
    while !pid.exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(stdout(&mut desk.tidegate(&["report"])).starts_with("unfinished"));
    // A test runner in the background starts with SIGINT ignored, and tidegate leaves it so.
    kill_process(Pid::from_child(&agent), Signal::INT).unwrap();
    kill_process(Pid::from_child(&agent), Signal::TERM).unwrap();
    let output = agent.wait_with_output().unwrap();
    let outcome = object(&output);
    assert_eq!((output.status.code(), &outcome["status"]), (Some(130), &json!("cancelled")));
    assert!(outcome["report"].as_str().unwrap().contains("sleep 600"), "{outcome}");
    let sleeper = Pid::from_raw(fs::read_to_string(pid).unwrap().trim().parse().unwrap()).unwrap();
    assert!(rustix::process::test_kill_process(sleeper).is_err());
}

#[test]
fn report_shows_the_newest_run_until_it_is_purged() {
    let desk = Desk::once(Step::call("exec", json!({"cmd": "seq 90000"})));
    stdout(&mut desk.agent(Api::OpenAiChat, &[]));
    let outcome = object(&desk.agent(Api::OpenAiChat, &["--allow", "exec", "--json"]).output().unwrap());
    let log = outcome["log"].as_str().unwrap();
    assert_eq!(fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
    let table = stdout(&mut desk.tidegate(&["report"]));
    let spent = tidegate::Tokens(outcome["tokens_spent"].as_u64().unwrap());
    assert!(table.starts_with(&format!("completed: {spent} tokens in 2 requests")), "{table}");
    assert!(table.contains("exec seq 90000"), "{table}");
    assert!(stdout(&mut desk.tidegate(&["report", "--html", log])).contains("<svg"));
    stdout(&mut desk.tidegate(&["purge"]));
    assert!(!fs::exists(log).unwrap());
}

#[test]
fn old_logs_go_when_a_run_starts() {
    let desk = Desk::once(Step::say("Done."));
    let run = |args: &[&str]| {
        stdout(&mut desk.agent(Api::OpenAiChat, args));
        fs::read_dir(desk.home.path().join("store/runs")).unwrap().count()
    };
    assert_eq!(
        [run(&[]), run(&[]), run(&["--store-keep", "1ms"]), run(&["--store-quota", "1KiB"])],
        [1, 2, 1, 1]
    );
}

#[test]
fn a_tools_table_in_the_settings_file_holds_for_workers() {
    let desk = Desk::once(Step::call("exec", json!({"cmd": "seq 90000"})));
    fs::write(desk.home.path().join("settings"), "[tools.exec]\nmax_output_tokens = 300\n").unwrap();
    stdout(desk.agent(Api::Anthropic, &["--allow", "exec"]).env("TIDEGATE_CONFIG", "settings"));
    let tokens = Api::Anthropic.tokenizer().count(desk.server.requests()[1].last()).0;
    assert!((200..=300).contains(&tokens), "{tokens}");
}

#[test]
fn a_terminal_shows_the_tree_with_budget_bars() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let desk = Desk::new(|request| match request.task.as_str() {
        "child" => Step::Stall,
        _ => Step::call("spawn", json!({"task": "child", "budget": 100_000})),
    });
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let name = ptsname(&terminal, Vec::new()).unwrap();
    let stderr =
        rustix::fs::open(&name, rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY, 0.into()).unwrap();
    let mut agent =
        desk.agent(Api::Gemini, &["--budget", "500k"]).stdout(Stdio::null()).stderr(stderr).spawn().unwrap();
    let (mut terminal, mut seen) = (fs::File::from(terminal), Vec::new());
    while !String::from_utf8_lossy(&seen).contains("2 of 2 workers running") {
        let mut byte = [0];
        terminal.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    agent.kill().and_then(|()| agent.wait()).unwrap();
    let seen = String::from_utf8_lossy(&seen);
    assert!(seen.contains("█░") && seen.contains("/ 500,000 spawn child"), "{seen}");
    assert!(
        seen.contains("\n  1.1      child                ░░░░░░░░░░░░░░░░       0 / 100,000 thinking"),
        "{seen}"
    );
}

#[test]
fn the_report_is_bounded_and_can_be_recalled() {
    let report: String = (0..2000).map(|n| format!("finding {n}\n")).collect();
    let desk = Desk::once(Step::say(&report));
    let shown =
        stdout(&mut desk.agent(Api::Gemini, &["--max-output-tokens", "200", "--max-reply-tokens", "50k"]));
    assert!(Api::Gemini.tokenizer().count(&shown).0 <= 200, "{shown}");
    let id: String =
        shown.split_once("recall ").unwrap().1.chars().take_while(char::is_ascii_alphanumeric).collect();
    assert_eq!(stdout(&mut desk.tidegate(&["recall", &id, "--raw"])), report);
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_that_may_read_everything_cannot_read_its_key() {
    let desk = Desk::once(Step::call("read", json!({"path": "/proc/self/environ", "lines": "1:"})));
    let mut agent = desk.agent(Api::Anthropic, &["--root", "/"]);
    stdout(agent.env("ANTHROPIC_API_KEY", KEY).env("ORDINARY", "seen"));
    let request = desk.server.requests().pop().unwrap();
    assert!(request.last().contains("ORDINARY=seen") && !request.last().contains(KEY), "{}", request.last());
}
