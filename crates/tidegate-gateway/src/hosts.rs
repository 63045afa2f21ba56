//! What the gateway knows of agent hosts: their headers, their tools and their compactions.

use hyper::HeaderMap;
use tidegate::RecallBy;
use tidegate_protocols::request::{Form, Part, Request, Tool};

use crate::Wrapped;

/// Headers that name a session: Claude Code's, Codex's and opencode's.
const SESSION_HEADERS: [&str; 4] = ["x-claude-code-session-id", "session-id", "session_id", "x-session-id"];
/// The tools that run a shell command, in lower case.
const SHELLS: [&str; 9] = [
    "bash",
    "shell",
    "exec",
    "exec_command",
    "shell_command",
    "local_shell",
    "run_shell_command",
    "run_command",
    "terminal",
];
/// How Claude Code asks for a compaction. That request offers tools, and is like a turn in all else.
const COMPACTION_PROMPT: &str = "Your task is to create a detailed summary of";

/// A host, and how its requests are recognised.
pub(crate) struct Host {
    name: &'static str,
    /// The start of its `user-agent`, in lower case.
    agent: &'static str,
    /// The tools whose results it pages itself, and relies on the model having seen.
    reads: &'static [&'static str],
}

static HOSTS: [Host; 5] = [
    Host { name: "claude", agent: "claude-cli/", reads: &["Read"] },
    Host { name: "codex", agent: "codex", reads: &[] },
    Host { name: "opencode", agent: "opencode", reads: &["read", "skill"] },
    Host { name: "gemini", agent: "geminicli", reads: &["read_file", "read_many_files"] },
    Host { name: "pi", agent: "pi/", reads: &["read"] },
];

pub(crate) fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    Some(str::from_utf8(headers.get(name)?.as_bytes()).ok()?.trim()).filter(|value| !value.is_empty())
}

impl Host {
    /// The host that sent `request`. One host may start another, so the wrapped command comes last.
    pub fn of(headers: &HeaderMap, request: &Request, wrapped: Option<&Wrapped>) -> Option<&'static Self> {
        let named = |name: &str| HOSTS.iter().find(|host| host.name == name);
        let agent = header(headers, "user-agent").unwrap_or_default().to_ascii_lowercase();
        let says = |words| {
            request
                .opening()
                .iter()
                .any(|piece| piece.part == Part::Instructions && piece.json.contains(words))
        };
        // With a subscription, pi sends another host's user agent.
        (says("ing inside pi,").then_some("pi"))
            .or(headers.contains_key(SESSION_HEADERS[0]).then_some("claude"))
            .and_then(named)
            .or_else(|| HOSTS.iter().find(|host| agent.starts_with(host.agent)))
            .or_else(|| named(wrapped?.host.as_deref()?))
            .or_else(|| named("opencode").filter(|_| headers.contains_key("x-session-id")))
    }

    pub fn is_own_read(&self, tool: &str) -> bool {
        self.reads.iter().any(|read| read.eq_ignore_ascii_case(tool))
    }
}

pub(crate) fn session(headers: &HeaderMap) -> Option<&str> {
    SESSION_HEADERS.iter().find_map(|name| header(headers, name))
}

/// The session of the agent that started this one, where a sub-agent has a session of its own.
pub(crate) fn parent_session(headers: &HeaderMap) -> Option<&str> {
    header(headers, "x-parent-session-id").or_else(|| {
        let has_own = session(headers) == header(headers, "thread-id");
        header(headers, "x-codex-parent-thread-id").filter(|_| has_own)
    })
}

/// The host's name for the agent. A main agent goes by its session.
pub(crate) fn agent(headers: &HeaderMap) -> Option<&str> {
    let own = ["x-claude-code-agent-id", "thread-id"].iter().find_map(|name| header(headers, name));
    own.or_else(|| session(headers))
}

/// Whether `request` asks for a summary that will take the place of its history.
pub(crate) fn is_compaction(headers: &HeaderMap, request: &Request) -> bool {
    let kind = header(headers, "x-codex-turn-metadata").and_then(|json| {
        Some(
            serde_json::from_str::<serde_json::Value>(json).ok()?["request_kind"]
                .as_str()?
                .contains("compact"),
        )
    });
    let last = request.pieces.iter().rfind(|piece| piece.part != Part::Instructions);
    let is_asked = last.is_some_and(|last| {
        !request.turns.is_empty()
            && (last.part, last.form) == (Part::User, Form::Text)
            && last.json.contains(COMPACTION_PROMPT)
    });
    request.compacts || kind == Some(true) || is_asked
}

/// Whether a ChatGPT subscription pays for the request. Any bound on a reply is then refused.
pub(crate) fn takes_no_bound(upstream: &str, headers: &HeaderMap) -> bool {
    let is_signed_in = header(headers, "authorization").is_some_and(|bearer| !bearer.contains("sk-"));
    upstream == "chatgpt.com" || upstream == "api.openai.com" && is_signed_in
}

pub(crate) fn is_shell(tool: &str) -> bool {
    SHELLS.iter().any(|shell| shell.eq_ignore_ascii_case(tool))
}

/// Whether `tool` is served by tidegate, and so has bounded its own result.
pub(crate) fn is_ours(tool: &str) -> bool {
    tool.contains("tidegate")
}

/// The way of recall that the sender of `request` has.
pub(crate) fn way_of_recall(request: &Request, wrapped: Option<&Wrapped>) -> RecallBy {
    let recalls = |tool: &&Tool| tool.name.ends_with("recall") && (is_ours(&tool.name) || is_ours(tool.json));
    match (request.tools.iter().find(recalls), wrapped) {
        (Some(tool), _) => RecallBy::Tool(tool.name.to_string()),
        (None, Some(wrapped)) if request.tools.iter().any(|tool| is_shell(&tool.name)) => {
            RecallBy::Command(wrapped.program.clone())
        }
        _ => RecallBy::Nothing,
    }
}
