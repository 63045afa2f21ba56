//! Each host's part in one call of its shell tool: the hooks, the shell, and its own cutter.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::machine::*;

fn unique() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

pub fn context(answer: &Value) -> Option<&str> {
    answer["hookSpecificOutput"]["additionalContext"].as_str()
}

/// The end of an output, if opencode and pi would cut it.
fn tail(output: &str) -> Option<String> {
    let lines: Vec<_> = output.lines().collect();
    (lines.len() > 2000 || output.len() > 50 << 10)
        .then(|| lines[lines.len().saturating_sub(20)..].join("\n"))
}

impl Machine {
    /// A new file of the kind to which Claude Code sends a command's output.
    pub fn task_file(&self) -> PathBuf {
        let user = rustix::process::geteuid().as_raw();
        self.path(&format!("tmp/claude-{user}/project/talk/tasks/b{}.output", unique()))
    }

    /// What the host starts when its model asks for `text`, in the conversation `talk`.
    pub fn shell(&self, host: &str, text: &str) -> Command {
        let wrapped = |own: &str, text: &str| {
            let template =
                recorded(host)["command"].as_str().unwrap().replace("/home/user/tmp", "\"$TMPDIR\"");
            template.replace("/gemini-shell-", "/").replace("/bgpids", "-").replace(own, text)
        };
        let own = Some(self.script(host, "bash")).filter(|own| own.exists() && host != "gemini");
        let mut command = self.command(own.clone().unwrap_or("/bin/bash".into()));
        match host {
            "claude" => {
                let text = wrapped("'echo hi'", &format!("'{}'", text.replace('\'', r#"'"'"'"#)));
                let session = fs::read_to_string(self.path("session.sh")).unwrap_or_default();
                command.args(own.is_none().then_some("-c")).arg(session + &text);
                command.env("CLAUDE_CODE_SESSION_ID", "talk").env("CLAUDECODE", "1")
            }
            "codex" => command
                .args(["-c", &format!("__CODEX_SNAPSHOT=; {text}")])
                .envs([("CODEX_SESSION_ID", "talk"), ("CODEX_TOOL_CALL_ID", "call_1")])
                .env("BASH_ENV", self.script(host, "env.sh")),
            "gemini" => command
                .args(["-c", &wrapped("echo hi", text)])
                .env("GEMINI_CLI", "1")
                .env("BASH_ENV", self.script(host, "env.sh")),
            "opencode" => {
                command.args(["-c", text]).envs([("TIDEGATE_CONVERSATION", "talk"), ("OPENCODE", "1")])
            }
            _ => command.args(["-c", text]).env("PI_SESSION_ID", "talk"),
        };
        command
    }

    /// Runs a command with its output in `file`, and gives that and the exit code.
    pub fn run_into(&self, host: &str, text: &str, file: &PathBuf) -> (String, i32) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let to = File::options().append(true).create(true).open(file).unwrap();
        let status = self.shell(host, text).stderr(Stdio::from(to.try_clone().unwrap())).stdout(to).status();
        (String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned(), status.unwrap().code().unwrap_or(-1))
    }

    /// What the model gets for a command, and then whatever stands beside that.
    pub fn run(&self, host: &str, text: &str) -> String {
        match host {
            "claude" => self.run_in_claude(text, &Value::Null),
            "gemini" => self.run_in_gemini(text),
            "codex" => stdout(&self.shell(host, text).output().unwrap()),
            _ => self.run_under_plugin(host, text),
        }
    }

    pub fn run_in_claude(&self, text: &str, agent: &Value) -> String {
        let payload = |name: &str| {
            let mut payload = recorded("claude")[name].clone();
            (payload["tool_input"]["command"], payload["agent_id"]) = (text.into(), agent.clone());
            payload
        };
        self.hook("claude", &payload("before"));
        let file = self.task_file();
        let (output, code) = self.run_into("claude", text, &file);
        let start = |most: usize| &output[..output.floor_char_boundary(most)];
        let mut after = payload(if code == 0 { "after" } else { "failure" });
        if code == 0 {
            after["tool_response"]["stdout"] = start(30_000).into();
            after["tool_response"]["persistedOutputPath"] =
                file.to_str().filter(|_| output.len() > 30_000).into();
        } else {
            after["error"] = format!("Exit code {code}\n{}", start(10_000 - 14)).into();
        }
        let answer = self.hook("claude", &after);
        let result = answer["hookSpecificOutput"].get("updatedToolOutput").unwrap_or(&after["tool_response"]);
        let shown = match result["persistedOutputPath"].is_string() {
            true => start(2000),
            false => result["stdout"].as_str().or(after["error"].as_str()).unwrap(),
        };
        [shown, context(&answer).unwrap_or_default()].concat()
    }

    fn run_in_gemini(&self, text: &str) -> String {
        let mut payload = recorded("gemini")["before"].clone();
        payload["tool_input"]["command"] = text.into();
        self.hook("gemini", &payload);
        let (output, code) = self.run_into("gemini", text, &self.task_file());
        let status = if code == 0 { String::new() } else { format!("\nExit Code: {code}") };
        let mut shown = format!(
            "<untrusted_context>\nOutput: {}{status}\nProcess Group PGID: 9\n</untrusted_context>",
            output.trim().replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
        );
        (payload["hook_event_name"], payload["tool_response"]) =
            ("AfterTool".into(), json!({ "llmContent": shown }));
        let mut answer = self.hook("gemini", &payload);
        if let Some(call) = answer["hookSpecificOutput"].get("tailToolCallRequest") {
            shown = fs::read_to_string(call["args"]["file_path"].as_str().unwrap()).unwrap();
            assert!(shown.lines().count() <= 2000 && shown.lines().all(|line| line.len() <= 2000));
            (payload["tool_name"], payload["tool_input"]) = (call["name"].clone(), call["args"].clone());
            payload["original_request_name"] = "run_shell_command".into();
            answer = self.hook("gemini", &payload);
        }
        shown + context(&answer).unwrap_or_default()
    }

    fn run_under_plugin(&self, host: &str, text: &str) -> String {
        let folder = if host == "pi" { "tmp/pi-bash-" } else { ".local/share/opencode/tool-output/tool_" };
        let file = self.path(&format!("{folder}{}", unique()));
        let (output, code) = self.run_into(host, text, &file);
        let mut shown = match (tail(&output), host) {
            (None, _) => output,
            (Some(tail), "pi") => {
                format!("{tail}\n\n[Showing lines 1-2 of 3. Full output: {}]", file.display())
            }
            (Some(tail), _) => {
                format!("...output truncated...\n\nFull output saved to: {}\n\n{tail}", file.display())
            }
        };
        if host == "pi" && code != 0 {
            shown += &format!("\n\nCommand exited with code {code}");
        }
        let payload = json!({
            "hook_event_name": "PostToolUse", "tool_name": "bash", "tool_input": { "command": text },
            "tool_response": shown, "exit_code": code,
        });
        let answer = self.hook(host, &payload);
        [answer["text"].as_str().unwrap_or(&shown), answer["warning"].as_str().unwrap_or_default()].concat()
    }

    /// The model replies with so many calls, when its history has `used` tokens.
    pub fn begin_turn(&self, host: &str, id: &str, used: u64, calls: usize) {
        if matches!(host, "pi" | "opencode") {
            let turn = json!({"calls": calls, "used": used, "window": 200_000});
            self.hook(host, &json!({"hook_event_name": "Turn", "turn": turn}));
        } else {
            self.write("chats/talk.jsonl", &reply(host, id, used, calls));
        }
    }
}

/// A recorded reply, as the transcript's lines, with other figures.
pub fn reply(host: &str, id: &str, used: u64, calls: usize) -> String {
    let mut reply = recorded(host)["reply"].clone();
    match host {
        "claude" => {
            reply["message"]["id"] = id.into();
            reply["message"]["usage"]["cache_read_input_tokens"] = (used - 12_412).into();
            return format!("{reply}\n").repeat(calls);
        }
        "gemini" => {
            (reply["id"], reply["tokens"]["total"]) = (id.into(), used.into());
            reply["toolCalls"] = vec![reply["toolCalls"][0].clone(); calls].into();
        }
        _ => {
            (reply["payload"]["response_id"], reply["payload"]["usage"]["total_tokens"]) =
                (id.into(), used.into())
        }
    }
    recorded(host).get("started").into_iter().chain([&reply]).map(|record| format!("{record}\n")).collect()
}
