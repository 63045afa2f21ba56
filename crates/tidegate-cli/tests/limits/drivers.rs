//! Doing one job through any subcommand, and giving all that could be seen of it.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tidegate_agent::scripted::{Request, Scripted, Step};

use crate::session::Session;

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

#[derive(Debug)]
pub enum Setting {
    Default,
    Flag(String),
    File(String),
}

pub enum Job {
    /// A result of about 8,000 tokens.
    Flood,
    Shell(&'static str),
    /// Tools that are called in turn.
    Calls(Vec<(&'static str, Value)>),
    /// Reading a saved output of about 8,000 tokens, with a cap of the model's own.
    Recall,
    /// The result that a proxied server gives.
    Proxied(Value),
    Model(fn(&Request) -> Step),
    /// Something slow, on a terminal.
    Watched,
    /// A worker of the run `shared` is killed, and the run is then reported on.
    Killed,
}

pub struct Bench {
    home: tempfile::TempDir,
    subcommand: String,
    flags: Vec<String>,
}

fn flood() -> Vec<String> {
    (0..100).map(|n| format!("{n:02}{}", "-a1".repeat(38))).collect()
}

impl Bench {
    pub fn new(subcommand: &str, flags: &str, setting: &Setting) -> Self {
        let flags = flags.split_whitespace().map(str::to_owned).collect();
        let mut bench = Self { home: tempfile::tempdir().unwrap(), subcommand: subcommand.to_owned(), flags };
        match setting {
            Setting::Default => {}
            Setting::Flag(flag) => bench.flags.push(flag.clone()),
            Setting::File(text) => bench.write("settings.toml", text),
        }
        bench.write("work/flood.txt", &(flood().join("\n") + "\n"));
        bench.write("work/wide.txt", &format!("{}needle{}\n", "x".repeat(100), "y".repeat(2000)));
        bench.write(
            "work/big.py",
            &(0..3000).map(|n| format!("def f{n}():\n    pass\n\n")).collect::<String>(),
        );
        bench
            .write("work/few.py", &(0..90).map(|n| format!("def f{n}():\n    pass\n\n")).collect::<String>());
        bench.write(
            "work/mcp.json",
            &json!({"mcpServers": {"own": {"command": TIDEGATE, "args": ["mcp"]}}}).to_string(),
        );
        flood().iter().for_each(|name| bench.write(&format!("work/many/{name}"), ""));
        bench
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn program(&self, program: &str) -> Command {
        let (mut command, home) = (Command::new(program), self.home.path());
        command.current_dir(home.join("work")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", home).env("TIDEGATE_HOME", home.join("store")).env("TMPDIR", home);
        // A store that is down.
        command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:9");
        command.env("AWS_ACCESS_KEY_ID", "made-up-id").env("AWS_SECRET_ACCESS_KEY", "made-up-key");
        command.env("TIDEGATE_CONFIG", home.join("settings.toml")).stdin(Stdio::null());
        command
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(TIDEGATE);
        command.arg(&self.subcommand).args(&self.flags).args(arguments);
        command
    }

    pub fn output(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// What the subcommand says when it has just the arguments that it needs.
    pub fn refusal(&self) -> String {
        self.output(match &*self.subcommand {
            "run" | "proxy" | "recall" | "read" | "search" => &["true"],
            "agent" => &["--api=openai-chat", "--model=m", "--base-url=http://127.0.0.1:9", "task"],
            _ => &[],
        })
    }

    /// Saves an output, and gives its id.
    fn save(&self) -> String {
        let mut cap = self.program(TIDEGATE);
        let cap =
            cap.args(["cap", "--json", "--max-output-tokens=100", "flood.txt"]).env_remove("TIDEGATE_CONFIG");
        let result: Value = serde_json::from_slice(&cap.output().unwrap().stdout).unwrap();
        result["cuts"][0]["id"].as_str().unwrap().to_owned()
    }

    pub fn drive(&self, job: &Job) -> String {
        let id = self.save();
        std::thread::sleep(std::time::Duration::from_millis(20));
        let seen = self.perform(job, &id);
        let is_kept = self.home.path().join("store/outputs").join(&id).exists();
        format!("{seen}\n{}", if is_kept { "the old output is kept" } else { "" })
    }

    fn perform(&self, job: &Job, id: &str) -> String {
        let exec = |cmd: &str| Job::Calls(vec![("exec", json!({"cmd": cmd}))]);
        match (&*self.subcommand, job) {
            ("cap" | "read", Job::Flood) => self.output(&["flood.txt"]),
            ("search", Job::Flood) => self.output(&["a1", "flood.txt"]),
            ("list", Job::Flood) => self.output(&["many"]),
            ("recall", Job::Flood | Job::Recall) => self.output(&[id]),
            ("recall", Job::Shell(word)) => self.output(&[word]),
            ("saved" | "purge" | "report", _) => self.output(&[]),
            ("proxy", Job::Flood) => {
                self.proxy(&json!({"content": [{"type": "text", "text": flood().join("\n")}]}), None)
            }
            ("proxy", Job::Recall) => self.proxy(&json!({}), Some(id)),
            ("proxy", Job::Proxied(result)) => self.proxy(result, None),
            ("proxy", Job::Shell(text)) => self.output(&["sh", "-c", text]),
            (_, Job::Flood) => self.perform(&Job::Shell("cat flood.txt"), id),
            (_, Job::Recall) => self
                .perform(&Job::Calls(vec![("recall", json!({"id": id, "max_output_tokens": 20_000}))]), id),
            ("run", Job::Shell(text)) => self.output(&["-c", text]),
            (_, Job::Shell(text)) => self.perform(&exec(text), id),
            ("mcp", Job::Calls(calls)) => self.mcp(calls),
            ("agent", Job::Calls(calls)) => {
                let calls = calls.clone();
                self.agent(move |request| match calls.get(request.turn) {
                    Some((tool, arguments)) => Step::call(tool, arguments.clone()),
                    None => Step::say("Done."),
                })
            }
            (_, Job::Calls(calls)) => {
                let words = ["pattern", "path"].into_iter().filter_map(|name| calls[0].1[name].as_str());
                self.output(&words.chain(calls[0].1.get("outline").map(|_| "--outline")).collect::<Vec<_>>())
            }
            (_, Job::Model(script)) => self.agent(*script),
            (_, Job::Killed) => {
                self.perform(&Job::Shell("kill -KILL $PPID"), id);
                std::thread::sleep(std::time::Duration::from_millis(200));
                format!("{:?}", self.program(TIDEGATE).args(["report", "--run=shared"]).output().unwrap())
            }
            (_, Job::Watched) => self.watched(),
            (subcommand, Job::Proxied(_)) => panic!("{subcommand} is no proxy"),
        }
    }

    fn mcp(&self, calls: &[(&str, Value)]) -> String {
        let mut session = Session::open(self.command(&["--allow=exec,write"]), "test", "2025-06-18").0;
        let answer = |(tool, arguments): &(&str, Value)| {
            if *tool == "write" {
                return session.call(tool, arguments);
            }
            session.ask("tools/call", json!({"name": tool, "arguments": arguments}));
            session.next().to_string()
        };
        calls.iter().map(answer).collect()
    }

    fn proxy(&self, result: &Value, recalled: Option<&str>) -> String {
        let answer = |id: u64, result: &Value| {
            json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string() + "\n"
        };
        self.write(
            "work/answers",
            &[answer(1, &json!({})), answer(2, &json!({"tools": []})), answer(3, result)].concat(),
        );
        let server =
            "read _; sed -n 1p answers; read _; read _; sed -n 2p answers; read _ && sed -n 3p answers; cat";
        let mut session = Session::open(self.command(&["sh", "-c", server]), "test", "2025-06-18").0;
        session.ask("tools/list", json!({}));
        let recall = session.next()["result"]["tools"][0]["name"].clone();
        let recall =
            recalled.map(|id| json!({"name": recall, "arguments": {"id": id, "max_output_tokens": 20_000}}));
        session.ask("tools/call", recall.unwrap_or(json!({"name": "work"})));
        session.next().to_string()
    }

    fn agent_arguments(server: &Scripted) -> Vec<String> {
        let words =
            format!("--api=openai-chat --model=m --base-url={} --allow=exec,write --json task", server.url());
        words.split(' ').map(str::to_owned).collect()
    }

    fn agent(&self, script: impl Fn(&Request) -> Step + Send + Sync + 'static) -> String {
        let server = Scripted::serve(script).unwrap();
        let arguments = Self::agent_arguments(&server);
        let printed =
            self.output(&arguments.iter().map(String::as_str).chain(["--quiet"]).collect::<Vec<_>>());
        let told =
            |request: &Request| format!("reply within {}\n{}\n", request.max_reply, request.results.concat());
        printed + &server.requests().iter().map(told).collect::<String>()
    }

    fn watched(&self) -> String {
        let slow = |request: &Request| match request.turn {
            0 => Step::call("exec", json!({"cmd": "sleep 1"})),
            _ => Step::say("Done."),
        };
        let server = Scripted::serve(slow).unwrap();
        let arguments = if self.subcommand == "run" {
            vec!["sleep 1".to_owned()]
        } else {
            Self::agent_arguments(&server)
        };
        let line =
            [&[TIDEGATE.to_owned(), self.subcommand.clone()], &self.flags[..], &arguments].concat().join(" ");
        // Our own `exec` supplies the terminal.
        let mut outer = self.program(TIDEGATE);
        outer.args(["mcp", "--allow=exec"]);
        let call = json!({"cmd": format!("TERM=xterm {line}"), "tty": true});
        Session::open(outer, "test", "2025-06-18").0.call("exec", &call)
    }
}
