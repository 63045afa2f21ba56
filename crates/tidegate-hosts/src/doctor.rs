//! `doctor`: trying each installed route the way its host would, without the host.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{fmt, fs};

use tidegate::{NOTICE_START, Store};

use crate::conversation::Journal;
use crate::hook::PROBE;
use crate::host::quoted;
use crate::shim::INSIDE;
use crate::{Host, Places, Scope, Setup};

/// One thing that `doctor` found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It was tried, and works.
    Works(String),
    /// It keeps tidegate from working.
    Broken(String),
    /// It cannot be tried from here, or holds in some cases only.
    Caution(String),
}

/// The state of one host's route in one scope.
#[derive(Clone, Debug)]
pub struct Checkup {
    /// The host.
    pub host: Host,
    /// Whose settings have the route; nothing if it is not installed.
    pub scope: Option<Scope>,
    /// What was found.
    pub findings: Vec<Finding>,
    bound_shell: bool,
}

impl Checkup {
    /// Whether anything is [`Finding::Broken`].
    pub fn is_broken(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::Broken(_)))
    }

    /// What is bounded on this host, and what is not.
    fn coverage(&self) -> [&'static str; 2] {
        match self.host {
            Host::Claude => [
                "Bash, Read and MCP results",
                "other built-in tools; MCP errors, and MCP results past Claude Code's own limit (use `tidegate proxy`)",
            ],
            Host::Codex if self.bound_shell => {
                ["commands in bash", "commands with a terminal; MCP results (use `tidegate proxy`)"]
            }
            Host::Codex => [
                "nothing, since scripts must get the same bytes; what Codex cuts of a command can be recalled",
                "commands (`--bound-shell` is for models that call tools directly); MCP results (use `tidegate proxy`)",
            ],
            Host::Opencode => ["bash, built-in and MCP results", "skills; errors of tools other than bash"],
            Host::Gemini => ["run_shell_command", "other built-in tools; MCP results (use `tidegate proxy`)"],
            Host::Pi => ["all text results", "images"],
        }
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope {
            None => writeln!(f, "{0}: not installed (`tidegate init {0}`)", self.host)?,
            Some(Scope::User) => writeln!(f, "{}: installed for this user", self.host)?,
            Some(Scope::Project) => writeln!(f, "{}: installed for this project", self.host)?,
        }
        for finding in &self.findings {
            match finding {
                Finding::Works(text) => writeln!(f, "  ok           {text}")?,
                Finding::Broken(text) => writeln!(f, "  BROKEN       {text}")?,
                Finding::Caution(text) => writeln!(f, "  note         {text}")?,
            }
        }
        let [bounded, unbounded] = self.coverage();
        self.scope.map_or(Ok(()), |_| writeln!(f, "  bounded      {bounded}\n  not bounded  {unbounded}"))
    }
}

/// Tries every installed route. A host with none gets one checkup that says so.
pub fn examine(places: &Places) -> Vec<Checkup> {
    let mut checkups = Vec::new();
    for host in Host::ALL {
        let mut absent = Some(Checkup { host, scope: None, findings: Vec::new(), bound_shell: false });
        for scope in [Scope::User, Scope::Project] {
            match Setup::new(host, scope, places).installed() {
                // From the home folder, or through a shared .env, a project would show the user's route again.
                Ok(Some(setup)) if scope == Scope::User || absent.is_some() || setup.is_projects_own() => {
                    let findings = setup.findings();
                    checkups.push(Checkup {
                        host,
                        scope: Some(scope),
                        findings,
                        bound_shell: setup.bound_shell,
                    });
                    absent = None;
                }
                Ok(_) => (),
                Err(error) => absent
                    .iter_mut()
                    .for_each(|absent| absent.findings.push(Finding::Caution(error.to_string()))),
            }
        }
        checkups.extend(absent);
    }
    checkups
}

/// A flood with one line that matters, which then fails.
const FLOOD: &str = "seq 30000; echo 'error: the needle'; seq 30000; exit 7";
const NEEDLE: &str = "error: the needle";

impl Setup<'_> {
    fn is_projects_own(&self) -> bool {
        self.places.project != self.places.home
            && (self.host != Host::Gemini || self.setting(&["hooks", "AfterTool"]).is_some())
    }

    fn findings(&self) -> Vec<Finding> {
        let flags = [(self.scope == Scope::Project, " --project"), (self.bound_shell, " --bound-shell")];
        let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, flag)| *flag).collect();
        let settings = match self.install() {
            Ok(plan) if plan.is_empty() => Ok("the settings and scripts are complete".to_owned()),
            Ok(_) => Err(format!(
                "the settings or scripts are incomplete, or name another tidegate: run `tidegate init {}{flags}`",
                self.host
            )),
            Err(error) => Err(error.to_string()),
        };
        let tried = [settings, self.try_shell(), self.try_hook()];
        let mut findings: Vec<_> =
            tried.into_iter().map(|tried| tried.map_or_else(Finding::Broken, Finding::Works)).collect();
        findings.extend(self.obstacles());
        findings
    }

    /// Runs shell text as the host would: its exit code, and all that it prints.
    fn run(&self, text: &str, session: Option<&str>) -> Result<(Option<i32>, String), String> {
        let through_env = matches!(self.host, Host::Codex | Host::Gemini);
        let program = if through_env { self.places.bash.clone() } else { self.script("bash") };
        let mut command = Command::new(&program);
        command.args(match self.host {
            Host::Claude => {
                vec![format!("true && eval {} < /dev/null && pwd -P >| /dev/null", quoted(text.as_ref()))]
            }
            Host::Gemini => vec!["-c".to_owned(), format!("_bgpids_file=/dev/null\n{text}")],
            _ => vec!["-c".to_owned(), text.to_owned()],
        });
        for name in [INSIDE, "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "TIDEGATE_CONVERSATION"] {
            command.env_remove(name);
        }
        command.envs(through_env.then(|| ("BASH_ENV", self.env_script()))).env("CODEX_TOOL_CALL_ID", PROBE);
        let output = command.envs(session.map(|id| ("CODEX_SESSION_ID", id))).stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        Ok((
            output.status.code(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        ))
    }

    fn try_shell(&self) -> Result<String, String> {
        let passes = self.host == Host::Codex && !self.bound_shell;
        let session = format!("doctor-{}", std::process::id());
        let (code, output) = self.run(FLOOD, passes.then_some(&session))?;
        let notice = if passes { self.codex_notice(&session) } else { output.clone() };
        if code != Some(7) || (passes && output.lines().count() != 60_001) {
            return Err("a test command did not come back as it ran".to_owned());
        }
        let notice = notice.lines().find(|line| line.contains(NOTICE_START));
        let notice = notice.ok_or(if passes {
            "a test flood was not saved"
        } else {
            "a test flood was not bounded"
        })?;
        let (program, rest) = notice
            .rsplit_once(" recall ")
            .ok_or("a test flood was not saved: the store cannot be written")?;
        let (program, id) = (
            program.rsplit(" | ").next().unwrap_or_default(),
            rest.split([' ', ']']).next().unwrap_or_default(),
        );
        let recalled = self.run(&format!("{program} recall {id} --grep needle"), None);
        let _ = Store::default().purge(|saved| saved == id);
        if !recalled?.1.contains(NEEDLE) {
            return Err("the recall command in a notice does not work".to_owned());
        }
        let fate = if passes { "passes unchanged" } else { "is bounded" };
        Ok(format!("a test flood {fate}, keeps its exit code and can be recalled"))
    }

    /// What the hook says of the flood that has just passed. The test's journal is removed again.
    fn codex_notice(&self, session: &str) -> String {
        let payload = serde_json::json!({
            "hook_event_name": "PostToolUse", "session_id": session, "tool_name": "Bash", "tool_use_id": PROBE,
            "tool_response": "Warning: truncated output",
        });
        let answer: serde_json::Value =
            serde_json::from_str(&self.ask(&payload.to_string())).unwrap_or_default();
        Journal::remove(self.host, session);
        answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
    }

    fn ask(&self, payload: &str) -> String {
        let answer =
            Command::new(self.script("hook")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().and_then(
                |mut hook| {
                    let _ = hook.stdin.take().map(|mut stdin| stdin.write_all(payload.as_bytes()));
                    hook.wait_with_output()
                },
            );
        answer.map(|answer| String::from_utf8_lossy(&answer.stdout).into_owned()).unwrap_or_default()
    }

    fn try_hook(&self) -> Result<String, String> {
        let answers = self.ask(&serde_json::json!({ "hook_event_name": PROBE }).to_string()).contains(PROBE);
        answers.then(|| "the hook answers".to_owned()).ok_or_else(|| "the hook does not answer".to_owned())
    }

    /// What in the host's own settings keeps it from taking the route.
    fn obstacles(&self) -> Vec<Finding> {
        let is = |keys: &[&str], value: bool| self.setting(keys).is_some_and(|found| found == value);
        let mut found = Vec::new();
        match self.host {
            Host::Claude if is(&["disableAllHooks"], true) => {
                found.push(Finding::Caution(
                    "disableAllHooks is set: only Bash is bounded, and nothing is paced".to_owned(),
                ));
            }
            Host::Codex => {
                if self.codex_trust().is_none() {
                    found.push(Finding::Caution(
                        "Codex skips hooks, and so our notices, until you trust them with /hooks".to_owned(),
                    ));
                }
                if self.places.variable("SHELL").is_some_and(|shell| !shell.ends_with("bash")) {
                    found.push(Finding::Caution(
                        "your shell is not bash, and this route sees only commands that Codex runs in bash"
                            .to_owned(),
                    ));
                }
            }
            Host::Gemini => {
                if is(&["tools", "shell", "enableInteractiveShell"], true) {
                    found.push(Finding::Caution(
                        "tools.shell.enableInteractiveShell is on: commands on its terminal are not bounded"
                            .to_owned(),
                    ));
                }
                let ours = self.env_script().to_string_lossy().into_owned();
                let loaded = self.places.gemini_env(&self.places.project);
                if let Some(other) =
                    loaded.filter(|path| !fs::read_to_string(path).is_ok_and(|text| text.contains(&ours)))
                {
                    found.push(Finding::Broken(format!(
                        "here Gemini loads {} instead of our setting: run `tidegate init gemini --project`, or start it with PATH={}:$PATH",
                        other.display(),
                        quoted(&self.places.scripts.join("gemini")),
                    )));
                }
            }
            _ => (),
        }
        found
    }
}
