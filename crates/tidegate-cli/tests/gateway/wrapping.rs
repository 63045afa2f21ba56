//! `tidegate gateway -- COMMAND`. The command only prints its base URL and waits, and the test plays its agents.

use std::io::Read;
use std::process::Stdio;

use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Scripted, Step};

use crate::agent::{Agent, assert_paced, reader};
use crate::rig::{Gateway, scratch, tidegate};

#[test]
fn all_that_a_command_does_is_one_run_and_it_ends_with_a_summary_and_its_own_code() {
    let (home, model) = (scratch(), Scripted::serve(reader(2000)).unwrap());
    let mut command = tidegate(home.path());
    command.args(["gateway", "--budget", "100k", "--upstream", &model.url(), "--", "sh", "-c"]);
    command.arg("echo $ANTHROPIC_BASE_URL; read _; exit 3").stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut gateway = Gateway::of(&mut command);
    Agent { tools: vec!["Bash"], ..Agent::new(Api::Anthropic, "Read.") }.finish(&gateway.address);
    assert_paced(&model.requests());
    assert!(
        model.last_request().unwrap().results[0]
            .contains(concat!(env!("CARGO_BIN_EXE_tidegate"), " recall "))
    );
    let other_key = "x-goog-api-key: another-made-up-key\r\n".to_owned();
    Agent { headers: other_key, ..Agent::new(Api::Gemini, "Read too.") }.refusal(&gateway.address);

    assert_eq!(gateway.child.wait().unwrap().code(), Some(3));
    let mut said = String::new();
    gateway.child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert!(
        said.contains(&format!("spent {} of 100,000 tokens", model.billed()))
            && said.contains("1 final report, 1 request refused"),
        "{said}"
    );
}

#[test]
fn a_command_that_went_round_the_gateway_or_cannot_run_is_reported() {
    let home = scratch();
    for (command, code, words) in [("true", 0, "no request"), ("no-such-program", 127, "cannot run")] {
        let output = tidegate(home.path())
            .args(["gateway", "--upstream", "http://127.0.0.1:9", "--", command])
            .output()
            .unwrap();
        assert!(
            output.status.code() == Some(code) && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn sigterm_reaches_the_command() {
    let home = scratch();
    let mut command = tidegate(home.path());
    command.args([
        "gateway",
        "--upstream",
        "http://127.0.0.1:9",
        "--",
        "sh",
        "-c",
        "echo $OPENAI_BASE_URL; exec sleep 60",
    ]);
    let mut gateway = Gateway::of(&mut command);
    assert!(gateway.address.ends_with("/v1"));
    gateway.terminate();
    assert_eq!(gateway.child.wait().unwrap().code(), Some(143));
}

#[test]
fn under_nohup_a_hangup_stays_ignored() {
    let home = scratch();
    let mut command = tidegate(home.path());
    let inner =
        r#"exec nohup "$0" gateway --upstream http://127.0.0.1:9 -- sh -c 'kill -HUP $PPID $$; exit 3'"#;
    command.args([
        "gateway",
        "--upstream",
        "http://127.0.0.1:9",
        "--",
        "sh",
        "-c",
        inner,
        env!("CARGO_BIN_EXE_tidegate"),
    ]);
    assert_eq!(command.output().unwrap().status.code(), Some(3));
}

#[test]
fn a_command_cannot_see_the_password_of_the_accounts() {
    let (home, url) = (scratch(), "postgres://fleet:made-up-password@127.0.0.1:9/db");
    let ways = [
        (None, "TIDEGATE_ACCOUNTS", url),
        (Some(url), "OTHER", ""),
        (Some("postgres://fleet@127.0.0.1:9/db"), "PGPASSWORD", "made-up-password"),
    ];
    for (flag, variable, value) in ways {
        let mut command = tidegate(home.path());
        command
            .args(["gateway", "--upstream", "http://127.0.0.1:9"])
            .args(flag.map(|url| format!("--accounts={url}")))
            .env(variable, value);
        let output = command
            .args(["--", "sh", "-c", "env; cat /proc/$PPID/environ /proc/$PPID/cmdline"])
            .output()
            .unwrap();
        let seen = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            seen.contains("OPENAI_BASE_URL")
                && seen.contains("status 503")
                && !seen.contains("made-up-password"),
            "{seen}"
        );
    }
}

#[test]
fn a_doubled_v1_a_budget_that_funds_nobody_and_failed_requests_are_pointed_out() {
    let (home, model) = (scratch(), Scripted::serve(|_| Step::error(404, "No such path.")).unwrap());
    let mut command = tidegate(home.path());
    command.args(["gateway", "--budget=9k", "--upstream", &format!("{}/v1/", model.url()), "--", "sh", "-c"]);
    let mut gateway = Gateway::of(
        command.arg("echo $ANTHROPIC_BASE_URL; read _").stdin(Stdio::piped()).stderr(Stdio::piped()),
    );
    Agent { tools: Vec::new(), ..Agent::new(Api::Anthropic, "Hi.") }.step(&gateway.address);
    gateway.child.wait().unwrap();
    let said = std::io::read_to_string(gateway.child.stderr.take().unwrap()).unwrap();
    assert!(
        ["/v1/v1", "is too small", "1 request failed"].iter().all(|words| said.contains(words)),
        "{said}"
    );
}
