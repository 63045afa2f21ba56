//! Workers on several machines that draw on one budget.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate::Tokens;
use tidegate_accounts::Run;
use tidegate_agent::scripted::{Request, Scripted, Step};

const PASSWORD: &str = "made-up-password-1";
const REPORT: &str = "The report.";

fn database() -> String {
    std::env::var("TEST_POSTGRES").expect("run this under .ci/servers")
}

fn control(server: &str, action: &str) {
    assert!(Command::new(std::env::var(server).unwrap()).arg(action).status().unwrap().success());
}

/// The server is down for as long as this lives.
struct Outage(&'static str);

impl Outage {
    fn of(server: &'static str) -> Self {
        control(server, "stop");
        Self(server)
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        control(self.0, "start");
    }
}

/// A home of its own.
struct Machine {
    home: TempDir,
    accounts: String,
}

impl Machine {
    fn new(accounts: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("rows"), (0..9000).map(|n| format!("row {n}\n")).collect::<String>())
            .unwrap();
        Self { home, accounts: accounts.to_owned() }
    }

    fn tidegate(&self, args: &[&str]) -> Command {
        let (mut command, home) = (Command::new(env!("CARGO_BIN_EXE_tidegate")), self.home.path());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", home)
            .current_dir(home);
        command.env("TIDEGATE_HOME", home.join("store")).env("TIDEGATE_ACCOUNTS", &self.accounts);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn worker(&self, model: &Scripted, run: &str, args: &[&str]) -> Command {
        let mut command =
            self.tidegate(&["agent", "--api=openai-chat", "--model=m", "--json", "--allow=exec"]);
        command.args(["--base-url", &model.url(), "--run", run]).args(args);
        command
    }

    fn says(&self, args: &[&str]) -> String {
        text(&self.tidegate(args).output().unwrap())
    }
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn outcome(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn new_run() -> String {
    format!("run {}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos())
}

fn pool(run: &str) -> tidegate_accounts::Pool {
    let mut limits = tidegate::Limits::default();
    limits.set("accounts", &database()).unwrap();
    Run::read(&*tidegate_accounts::open(&limits).unwrap(), run).unwrap().unwrap().pool
}

/// Never stops by itself.
fn tireless(request: &Request) -> Step {
    match request.may_call {
        true => Step::call("exec", json!({"cmd": format!("tail -n +{} rows", request.turn + 1)})),
        false => Step::say(REPORT),
    }
}

fn assert_warned_and_reported(model: &Scripted, task: &str, output: &Output) {
    assert_eq!(outcome(output)["report"], REPORT, "{task}: {output:?}");
    let is_last_turn = |request: &&Request| request.task == task && request.warned() && request.may_call;
    assert!(model.requests().iter().filter(is_last_turn).count() >= 3, "{task}");
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(300), "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn workers_and_their_children_share_a_budget_on_one_machine_with_no_server() {
    let model = Scripted::serve(|request| match (&*request.task, request.turn) {
        ("lead", 0) => {
            Step::calls("spawn", [json!({"task": "seated"}), json!({"task": "lent", "budget": 40_000})])
        }
        _ => tireless(request),
    });
    let (machine, model, tasks) = (Machine::new("embedded"), model.unwrap(), ["lead", "b", "c"]);
    let workers =
        tasks.map(|task| machine.worker(&model, "nightly", &["--budget=700k", task]).spawn().unwrap());
    let outputs = workers.map(|worker| worker.wait_with_output().unwrap());
    tasks.iter().zip(&outputs).for_each(|(task, output)| assert_warned_and_reported(&model, task, output));
    for child in ["seated", "lent"] {
        assert!(model.requests().iter().any(|request| request.task == child && !request.may_call), "{child}");
    }
    let spent = outputs.iter().map(|output| outcome(output)["tokens_spent"].as_u64().unwrap()).sum();
    assert!(model.billed() == Tokens(spent) && (560_000..=700_000).contains(&spent), "{spent}");

    let report = machine.says(&["report", "--run", "nightly"]);
    let headline = format!(
        "run nightly: {} of 700,000 tokens in {} requests; agents: 5",
        Tokens(spent),
        model.requests().len()
    );
    assert!(report.starts_with(&headline), "{report}");
    assert!(machine.says(&["report", "--html", "nightly"]).contains("budget, 700,000"));

    let refusal = |args: &[&str]| text(&machine.worker(&model, "nightly", args).output().unwrap());
    assert!(refusal(&["--budget=9M", "more"]).contains("has a budget of 700,000 tokens, not 9,000,000"));
    assert!(refusal(&[&"word ".repeat(20_000)]).contains("the run's budget cannot fund this"));
    assert!(
        machine.says(&["agent", "--continue", "--base-url", &model.url()]).contains("give a --run again")
    );
    machine.says(&["purge"]);
    assert!(machine.says(&["report", "--run", "nightly"]).contains("no run"));
}

#[test]
#[ignore = "needs .ci/servers"]
fn thirty_two_workers_keep_one_budget_through_kills_and_restarts_of_the_servers() {
    const BUDGET: u64 = 4_000_000;
    let (asked, run) = (Arc::new(AtomicU64::new(0)), new_run());
    let counter = asked.clone();
    let model = Scripted::serve(move |request| {
        std::thread::sleep(Duration::from_millis(counter.fetch_add(1, Ordering::SeqCst) * 37 % 200));
        tireless(request)
    });
    let (model, machines) = (model.unwrap(), Vec::from_iter((0..32).map(|_| Machine::new(&database()))));
    let start = |(at, machine): (usize, &Machine)| {
        let mut worker = machine.worker(&model, &run, &["-q", "--budget=4M", &format!("task {at}")]);
        worker.env("TIDEGATE_STORE", "s3://tidegate-test/fleet");
        for (ours, theirs) in
            [("", "ENDPOINT_URL"), ("_KEY", "ACCESS_KEY_ID"), ("_SECRET", "SECRET_ACCESS_KEY")]
        {
            worker.env(format!("AWS_{theirs}"), std::env::var(format!("TEST_S3{ours}")).unwrap());
        }
        worker.spawn().unwrap()
    };
    let mut workers: Vec<Child> = machines.iter().enumerate().map(start).collect();
    let has_started = |at| model.requests().iter().any(|request| request.task == format!("task {at}"));
    wait_until("all have started", || (0..32).all(has_started));

    let (mut dice, mut killed) = (7_usize, Vec::new());
    for round in 0..8 {
        dice = (dice * 13 + 5) % 32;
        workers[dice].kill().unwrap();
        killed.push(dice);
        let outage = [(1, "TEST_POSTGRES_CTL"), (3, "TEST_S3_CTL"), (5, "TEST_POSTGRES_CTL")];
        let _outage = outage.iter().find(|(when, _)| *when == round).map(|(_, server)| Outage::of(server));
        std::thread::sleep(Duration::from_millis(400));
    }
    let outputs: Vec<_> = workers.into_iter().map(|worker| worker.wait_with_output().unwrap()).collect();
    for (at, output) in outputs.iter().enumerate().filter(|(at, _)| !killed.contains(at)) {
        assert_warned_and_reported(&model, &format!("task {at}"), output);
    }
    let (billed, pool) = (model.billed(), pool(&run));
    let taken = Tokens(BUDGET) - pool.free().unwrap().tokens().unwrap();
    println!("billed {billed}, spent {}, spent or held {taken}", pool.spent().tokens);
    assert!(Tokens(BUDGET / 2) < billed && billed <= taken && pool.spent().tokens <= Tokens(BUDGET));
    let report = Machine::new(&database()).says(&["report", "--run", &run]);
    assert!(report.matches("budget_exhausted").count() >= 24, "{report}");
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_worker_that_loses_the_database_reports_within_what_it_holds() {
    let ((arrived, has_arrived), (resume, may_resume)) = (mpsc::channel(), mpsc::channel());
    let may_resume = Mutex::new(may_resume);
    let model = Scripted::serve(move |request| {
        if request.turn == 1 {
            arrived.send(()).unwrap();
            may_resume.lock().unwrap().recv().unwrap()
        }
        tireless(request)
    });
    let (model, machine, run) = (model.unwrap(), Machine::new(&database()), new_run());
    let worker = machine.worker(&model, &run, &["--budget=5M", "task"]).spawn().unwrap();
    has_arrived.recv().unwrap();
    let taken = Tokens(5_000_000) - pool(&run).free().unwrap().tokens().unwrap();
    let _outage = Outage::of("TEST_POSTGRES_CTL");
    resume.send(()).unwrap();

    let newcomer = machine.worker(&model, &run, &["newcomer"]).output().unwrap();
    assert!(!newcomer.status.success() && text(&newcomer).contains("cannot be used"), "{newcomer:?}");
    let output = worker.wait_with_output().unwrap();
    assert_warned_and_reported(&model, "task", &output);
    assert!(model.billed() <= taken && model.requests().iter().all(|request| request.task == "task"));
    assert!(text(&output).contains("going on within what it holds") && !text(&output).contains(PASSWORD));
}

#[test]
#[ignore = "needs .ci/servers"]
fn no_password_reaches_a_command_a_log_or_an_error() {
    // In capitals, so that what a command can see is not struck from its result.
    let cmd = "(env; cat /proc/$PPID/environ /proc/$PPID/cmdline) | tr 'a-z\\0' 'A-Z\\n'; cat settings.toml";
    let model = Scripted::serve(move |request| match request.turn {
        0 => Step::call("exec", json!({"cmd": cmd})),
        _ => Step::say(request.last()),
    });
    let (model, url, machine) = (model.unwrap(), database(), Machine::new(""));
    let (settings, bare) =
        (machine.home.path().join("settings.toml"), url.replace(&format!(":{PASSWORD}"), ""));
    fs::write(&settings, format!("accounts = \"{url}\"\n")).unwrap();
    let ways: [&dyn Fn(&mut Command) -> &mut Command; 5] = [
        &|worker| worker.env("TIDEGATE_ACCOUNTS", &url).env("DATABASE_URL", &url),
        &|worker| worker.args(["--accounts", &url]),
        &|worker| worker.arg(format!("--accounts={url}")),
        &|worker| worker.env("TIDEGATE_ACCOUNTS", &bare).env("PGPASSWORD", PASSWORD),
        &|worker| worker.env("TIDEGATE_CONFIG", &settings),
    ];
    for way in ways {
        let run = new_run();
        let mut worker = machine.worker(&model, &run, &["--budget=1M", "task"]);
        let said = text(&way(worker.env("TIDEGATE_LOG", "trace")).output().unwrap());
        assert!(said.contains("--BUDGET=1M") && !said.to_lowercase().contains(PASSWORD), "{said}");
        assert!(pool(&run).spent().tokens > Tokens(0));
    }
    let mut grep = Command::new("grep");
    assert!(
        !grep.args(["-rqia", PASSWORD]).arg(machine.home.path().join("store")).status().unwrap().success()
    );

    let wrong = Machine::new(&url.replace("fleet:", "fleet:wrong@/"));
    for (args, sign) in [
        (["doctor"], "authentication failed"),
        (["report"], "authentication failed"),
        (["limits"], "127.0.0.1"),
    ] {
        let said = wrong.says(&args);
        assert!(said.contains(sign) && !said.contains(PASSWORD), "{said}");
    }
    fs::write(&settings, format!("accounts = {url}\n")).unwrap();
    let said = text(&machine.tidegate(&["limits"]).env("TIDEGATE_CONFIG", &settings).output().unwrap());
    assert!(said.contains("line 1") && !said.contains(PASSWORD), "{said}");
}

#[test]
#[ignore = "needs .ci/servers"]
fn tls_checks_what_sslmode_says() {
    let control = std::env::var("TEST_POSTGRES_CTL").unwrap();
    let certificates = Path::new(&control).parent().unwrap().display();
    for (host, query, works) in [
        ("127.0.0.1", "sslmode=disable", true),
        ("127.0.0.1", "sslmode=require&channel_binding=require", true),
        ("localhost", "sslmode=verify-full&sslrootcert=@/ca.pem", true),
        ("localhost", "sslmode=verify-full&sslrootcert=@/server.pem", true),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=@/ca.pem", true),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=@/ca.pem", false),
        ("localhost", "sslmode=require&sslrootcert=@/other.pem", false),
        ("localhost", "sslmode=verify-full", false),
    ] {
        let query = query.replace('@', &certificates.to_string());
        let url = format!("{}?hostaddr=127.0.0.1&{query}", database().replace("127.0.0.1", host));
        let output = Machine::new(&url).tidegate(&["doctor"]).output().unwrap();
        let sign = if works { "/postgres: reading and writing work" } else { "certificate" };
        assert!(output.status.success() == works && text(&output).contains(sign), "{query}: {output:?}");
    }
}
