//! The shell that a host is given: it runs the real one on the same text, and bounds what that prints.

mod live;
mod relay;
mod sent;

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tidegate::{
    Bounded, Bytes, Cancel, Command, Gate, Limits, Outcome, Pending, Room, Setting, Stdin, Tokenizer, Tokens,
    Watcher, count_newlines,
};

use crate::conversation::{Allowance, Event, Journal, Tally, Turn};
use crate::host::variable;
use crate::{Host, with_sandboxes};
use live::Live;
use sent::Sent;

/// Names the host in the environment of a command that the shim runs.
pub(crate) const INSIDE: &str = "TIDEGATE_SHIM";
/// The tokens that an answer of `recall` may take without being cut again.
const RECALL_ROOM: &str = "TIDEGATE_SHIM_ROOM";
/// Where our plugins name the conversation.
const CONVERSATION: &str = "TIDEGATE_CONVERSATION";
/// The shell's name in the per-tool tables of the settings.
const TOOL: &str = "shell";

/// Runs `tidegate shim HOST bound|pass SHELL ARG...`, given the words after `shim`, and returns the exit code.
///
/// Whatever is no tool call replaces this process with `SHELL ARG...`, and so does a call that cannot be
/// supervised.
pub fn shim(words: &[OsString]) -> u8 {
    let [host, mode, shell, args @ ..] = words else {
        let _ = writeln!(io::stderr(), "tidegate: usage: tidegate shim HOST bound|pass SHELL ARG...");
        return 125;
    };
    let call = host.to_str().and_then(|host| Call::recognise(host.parse().ok()?, shell, args));
    if let Some(code) = call.and_then(|call| if mode == "pass" { relay::pass(&call) } else { call.bound() }) {
        return code as u8;
    }
    let error = std::process::Command::new(shell).args(args).exec();
    let _ = writeln!(io::stderr(), "tidegate: cannot run {}: {error}", shell.display());
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

/// The gate for `tidegate recall`. Under the shim, its answer fits the host and its notices work there.
pub fn for_recall(gate: &Gate) -> Gate {
    let Some(host) = variable(INSIDE).and_then(|host| host.parse::<Host>().ok()) else {
        return gate.with_store(tidegate::Store::in_home(with_sandboxes(&tidegate::Home::default())));
    };
    let (shell, mut limits) = (shell_gate(host), gate.limits().clone());
    let room = variable(RECALL_ROOM).and_then(|room| Tokens::read(&room));
    let tokens = limits.max_output_tokens.min(room.unwrap_or(shell.limits().max_output_tokens));
    limits.max_output_tokens = tokens;
    limits.max_output_bytes = limits.max_output_bytes.min(shell.limits().max_output_bytes);
    limits.tokenizer = shell.limits().tokenizer.clone();
    if let Some(most_lines) = host.most_lines() {
        // Priced so that the most lines cost the most tokens.
        let by_text = limits.tokenizer.clone();
        let by_lines =
            move |text: &str| count_newlines(text.as_bytes()).saturating_mul(tokens.0).div_ceil(most_lines);
        limits.tokenizer =
            Tokenizer::Custom(Arc::new(move |text: &str| by_text.count(text).max(Tokens(by_lines(text)))));
    }
    shell.with_limits(limits)
}

/// Whether shell text runs `tidegate recall`.
pub(crate) fn is_recall(text: &str) -> bool {
    text.split("tidegate")
        .skip(1)
        .any(|rest| rest.trim_start_matches(['\'', '"', '\\']).starts_with(" recall "))
}

fn shell_gate(host: Host) -> Gate {
    let gate = host.gate(TOOL);
    let limits = gate.limits();
    let max_output_bytes = limits.max_output_bytes.min(limits.max_stream_bytes).min(host.most_bytes(false));
    gate.with_limits(Limits { max_output_bytes, timeout: Duration::ZERO, ..limits.clone() })
}

/// Gemini tells the model to stop background jobs by signalling our process group, but they are in the command's.
/// This leaves a process in ours that passes the signal on, for as long as they live.
fn stand_in_for(group: u32) -> io::Result<()> {
    let script = r#"for signal in HUP INT TERM; do trap "kill -s $signal -- -$1; exit" $signal; done
exec >/dev/null; while kill -s 0 -- "-$1"; do sleep 1 & wait $!; done"#;
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", script, "tidegate-helper", &group.to_string()]).current_dir("/");
    let helper = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // It closes its stdout when its traps are set.
    helper.stdout.map_or(Ok(()), |mut ready| io::copy(&mut ready, &mut io::sink()).map(drop))
}

/// A command that a model asked for.
struct Call {
    host: Host,
    text: String,
    command: Command,
    gate: Gate,
    session: Option<String>,
}

impl Call {
    fn recognise(host: Host, shell: &OsStr, args: &[OsString]) -> Option<Self> {
        let [flag, text, ..] = args.strip_prefix(&["--norc".into()]).unwrap_or(args) else { return None };
        let text = text.to_string_lossy();
        let is_tool_call = match host {
            Host::Claude => {
                text.contains("eval ")
                    && text.contains("&& pwd -P >| ")
                    && !text.contains("--- claude-code-env-keys ---")
            }
            Host::Gemini => text.contains("_bgpids_file="),
            Host::Codex => !text.contains("__CODEX_SNAPSHOT"),
            Host::Opencode | Host::Pi => variable(INSIDE).is_none(),
        };
        // A terminal is asked for in order to talk to a program, which a pipe in between would break.
        if flag != "-c" || !is_tool_call || io::stdout().is_terminal() {
            return None;
        }
        let gate = shell_gate(host);
        let session = match host {
            Host::Claude => variable("CLAUDE_CODE_SESSION_ID"),
            Host::Codex => variable("CODEX_SESSION_ID"),
            Host::Gemini => Journal::session_of_parent(host),
            Host::Opencode | Host::Pi => variable(CONVERSATION),
        };
        let command = Command::new(shell).args(args).stdin(Stdin::Inherit).keep_pagers();
        let command = command.env(INSIDE, host.name()).env_remove(CONVERSATION).env_remove(RECALL_ROOM);
        Some(Self { host, text: text.into_owned(), command, gate, session })
    }

    /// Runs the command to its end; nothing if it could not be started. What it leaves behind is in its own
    /// process group, not in ours, so we do to that group what the host would have.
    fn run(&self, command: &Command, limits: &Limits, watcher: &mut impl Watcher) -> Option<Outcome> {
        let cancel = Cancel::on_signals().ok()?;
        let running = command.spawn(limits).ok()?;
        let group = running.pid();
        let outcome = running.supervise(&cancel, watcher);
        match self.host {
            _ if outcome.survivors.is_empty() => (),
            Host::Gemini => drop(stand_in_for(group)),
            Host::Codex => {
                let _ = Pid::from_raw(group as i32).map(|group| kill_process_group(group, Signal::KILL));
                return Some(Outcome { survivors: Vec::new(), output_left_open: false, ..outcome });
            }
            _ => (),
        }
        Some(outcome)
    }

    fn journal(&self) -> Journal {
        self.session.as_ref().map(|session| Journal::open(&self.gate, self.host, session)).unwrap_or_default()
    }

    /// The host tells its shell no sub-agent, but told the hook which one began this call.
    fn agent(&self, journal: &Journal) -> String {
        let own = match self.host {
            Host::Claude => self.text.split_once("&& eval ").map(|(_, command)| command.to_owned()),
            Host::Codex => variable("CODEX_TOOL_CALL_ID"),
            _ => None,
        };
        own.map(|own| journal.agent_of(&own)).unwrap_or_default()
    }

    fn allowance(&self, journal: &Journal, agent: &str, bytes: u64) -> Allowance {
        Turn::for_output(journal, agent, self.host, bytes).allowance(self.gate.limits())
    }

    /// The exit code, or nothing if the command was not started.
    fn bound(&self) -> Option<i32> {
        let mut command = self.command.clone().merge();
        if is_recall(&self.text) {
            let journal = self.journal();
            let room = self.allowance(&journal, &self.agent(&journal), u64::MAX).whole;
            command = command.env(RECALL_ROOM, room.0.to_string());
        }
        let mut live = Live::new(&self.gate, io::stdout()).pulsing(self.host == Host::Gemini);
        let outcome = self.run(&command, self.gate.limits(), &mut live)?;
        // The command has run, so its code stands whatever becomes of its output.
        let _ = catch_unwind(AssertUnwindSafe(|| self.finish(live, &outcome)));
        Some(outcome.exit_code)
    }

    fn finish(&self, live: Live<io::Stdout>, outcome: &Outcome) -> io::Result<()> {
        let (recorder, sent) = live.end();
        let produced = recorder.total().0;
        let mut pending = recorder.finish_with(Some(outcome.exit_code));
        outcome.notes(self.gate.limits()).iter().for_each(|note| pending.note(note));

        let mut journal = self.journal();
        let agent = self.agent(&journal);
        let allowance = self.allowance(&journal, &agent, produced);
        let result = self.render(&pending, &sent, allowance, outcome.exit_code != 0);
        let rest = sent.rest_of(&result);
        let all = [sent.all(), &rest].concat();
        let tokens = self.gate.limits().tokenizer.count(&all).0;
        let (shown, cut, recall) = (all.len() as u64, result.truncated(), is_recall(&self.text));
        journal.append(&agent, Event::Result(Tally { produced, shown, tokens, cut, recall }));
        drop(journal);

        let mut stdout = io::stdout().lock();
        stdout.write_all(rest.as_bytes()).and_then(|()| stdout.flush())
    }

    /// A result that, with what was sent before it, fits the allowance and the host's own cutter.
    fn render(&self, pending: &Pending, sent: &Sent, allowance: Allowance, failed: bool) -> Bounded {
        let limits = self.gate.limits();
        let beside = |sent: &str, tokens: Tokens| {
            let taken = limits.tokenizer.count(sent);
            // Live text was not paced, and must not crowd out the notice.
            let mut tokens = (tokens - taken).max(Tokens(200).min(limits.max_output_tokens - taken));
            let bytes = limits.max_output_bytes.min(self.host.most_bytes(failed)) - Bytes(sent.len() as u64);
            let most_lines =
                self.host.most_lines().map(|most| most.saturating_sub(count_newlines(sent.as_bytes())));
            loop {
                let result = pending.render_within(&Room { tokens, bytes, ..Room::of(limits) });
                let lines = count_newlines(result.text().as_bytes());
                match most_lines.filter(|&most| lines > most) {
                    Some(most) => tokens = Tokens(result.tokens().0.min(tokens.0) * most / lines * 49 / 50),
                    None => return result,
                }
            }
        };
        let whole = beside(sent.asides(), allowance.whole);
        let settled = !whole.truncated() || (allowance.cut == allowance.whole && sent.all().is_empty());
        if settled { whole } else { beside(&sent.with_joint(), allowance.cut) }
    }
}
