//! What the hook does with one tool's result: it cuts, pages or only counts it, as the host allows.

use serde_json::{Value, json};
use tidegate::{Grouped, NOTICE_START, Room, Tokens};

use super::{Answer, Hook};
use crate::Host;
use crate::conversation::{Allowance, Event, Tally, Turn};
use crate::shim::is_recall;

impl Hook<'_> {
    /// Bounds and records a result, unless the shim has.
    pub(super) fn result(&mut self) -> Option<Answer> {
        let (tool, response) = (self.payload.tool_name.as_str(), &self.payload.tool_response);
        let (answer, tally) = match (self.host, self.is_shell()) {
            (Host::Codex, true) => self.passed_through()?,
            (_, true) => return None,
            (Host::Claude, _) if tool == "Read" && response["type"] == "text" => self.claude_read(),
            (Host::Claude, _) if tool.starts_with("mcp__") => self.claude_mcp(),
            // The responses of the others, such as Edit, hold much that the model does not see.
            (Host::Claude, _) if matches!(tool, "Grep" | "Glob" | "WebFetch" | "WebSearch") => {
                self.count(response)
            }
            (Host::Claude, _) => self.count(&Value::Null),
            (Host::Gemini, _) => self.count(&response["llmContent"]),
            (Host::Codex, _) => self.count(response),
            (Host::Opencode | Host::Pi, _) => match (response.as_str(), self.payload.first_line) {
                (Some(text), Some(first)) => self.page(text, first, false),
                // A skill is instructions, of which a part is worse than all.
                (Some(text), None) if tool != "skill" => self.cut(text),
                _ => self.count(response),
            },
        };
        self.journal.append(&self.agent, Event::Result(tally));
        Some(answer)
    }

    /// The caps for `text`, beside the host's words around it.
    fn allowance(&self, text: &str) -> Allowance {
        let limits = self.gate.limits();
        let Allowance { whole, cut } =
            Turn::for_output(&self.journal, &self.agent, self.host, text.len() as u64).allowance(limits);
        let frame = limits.tokenizer.count(&self.payload.frame).min(Tokens(cut.0 / 2));
        Allowance { whole: whole - frame, cut: cut - frame }
    }

    /// Charges the turn for a result that we cannot change.
    fn count(&self, response: &Value) -> (Answer, Tally) {
        let text = text_of(response);
        let (bytes, tokens) = (text.len() as u64, self.gate.limits().tokenizer.count(&text).0);
        (Answer::default(), Tally { produced: bytes, shown: bytes, tokens, ..Tally::default() })
    }

    fn cut(&self, text: &str) -> (Answer, Tally) {
        let (pending, allowance) = (self.gate.capture(text), self.allowance(text));
        let room = Room::of(self.gate.limits());
        let bytes = room.bytes.min(self.host.most_bytes(false));
        let render = |tokens| pending.render_within(&Room { tokens, bytes, ..room.clone() });
        let whole = render(allowance.whole);
        let result =
            if whole.truncated() && allowance.cut < allowance.whole { render(allowance.cut) } else { whole };
        let tally = Tally::of(text.len() as u64, &result);
        let replacement = result.truncated().then(|| result.into_text().into());
        (Answer { replacement, ..Answer::default() }, tally)
    }

    /// Keeps the first lines of a part of a file: the host numbers them, and the model can read on.
    fn page(&self, text: &str, first: u64, host_numbers: bool) -> (Answer, Tally) {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let as_seen = |count: usize| -> String {
            let numbered = |(at, line)| format!("{}\t{line}", first.saturating_add(at as u64));
            if host_numbers {
                lines[..count].iter().enumerate().map(numbered).collect()
            } else {
                lines[..count].concat()
            }
        };
        let notice = |count: usize| {
            let (next, asked) = (first.saturating_add(count as u64), Grouped(lines.len() as u64));
            format!(
                "{NOTICE_START} | lines {first}-{} of the {asked} that were read | search the file, or read on with offset {next}]",
                next - 1
            )
        };
        let allowance = self.allowance(text);
        let room = |tokens: Tokens| Room { tokens, ..Room::of(self.gate.limits()) };
        let (whole, produced) = (as_seen(lines.len()), text.len() as u64);
        let tokens = |text: &str| self.gate.limits().tokenizer.count(text).0;
        if room(allowance.whole).fits(&whole) {
            return (
                Answer::default(),
                Tally { produced, shown: produced, tokens: tokens(&whole), ..Tally::default() },
            );
        }
        let count = room(allowance.cut).less(&notice(lines.len())).most(lines.len() - 1, as_seen);
        if count == 0 {
            return self.cut(text);
        }
        let (kept, notice) = (lines[..count].concat(), notice(count));
        let (shown, tokens) = ((kept.len() + notice.len()) as u64, tokens(&as_seen(count)) + tokens(&notice));
        let kept = kept.strip_suffix('\n').unwrap_or(&kept);
        let answer = Answer { replacement: Some(kept.into()), notice: Some(notice), warning: None };
        (answer, Tally { produced, shown, tokens, cut: true, recall: false })
    }

    fn claude_read(&self) -> (Answer, Tally) {
        let file = &self.payload.tool_response["file"];
        let (Some(text), Some(first)) = (file["content"].as_str(), file["startLine"].as_u64()) else {
            return self.count(&Value::Null);
        };
        let (mut answer, tally) = self.page(text, first.max(1), true);
        answer.replacement = answer.replacement.map(|kept| {
            let mut response = self.payload.tool_response.clone();
            response["file"]["numLines"] = kept.as_str().unwrap_or_default().split('\n').count().into();
            response["file"]["content"] = kept;
            response
        });
        (answer, tally)
    }

    fn claude_mcp(&self) -> (Answer, Tally) {
        let response = &self.payload.tool_response;
        let (texts, others): (Vec<&Value>, Vec<&Value>) = match response {
            Value::Array(blocks) => blocks.iter().partition(|block| block["type"] == "text"),
            Value::String(_) => (vec![response], Vec::new()),
            _ => return self.count(response),
        };
        let texts: Vec<&str> =
            texts.iter().filter_map(|block| block.as_str().or(block["text"].as_str())).collect();
        let (mut answer, tally) = self.cut(&texts.join("\n"));
        answer.replacement = answer.replacement.map(|text| {
            [json!({ "type": "text", "text": text })].into_iter().chain(others.into_iter().cloned()).collect()
        });
        (answer, tally)
    }

    /// Says how to recall what Codex cut.
    fn passed_through(&self) -> Option<(Answer, Tally)> {
        let (produced, id) = self.journal.passed(&self.payload.tool_use_id)?;
        let response = &self.payload.tool_response;
        let cut = response.as_str()?.starts_with("Warning: truncated output");
        let recall = self.payload.tool_input["command"].as_str().is_some_and(is_recall);
        // The journal can be written from inside the sandbox, so its id is not taken on trust.
        let id = id.filter(|id| cut && id.len() <= 16 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let notice = id.map(|id| {
            let way = self.gate.recalls_by().call(&id, &[("grep", "RE"), ("lines", "A:B")]);
            format!(
                "{NOTICE_START} | a command printed {} bytes, more than Codex shows | {way}]",
                Grouped(produced)
            )
        });
        Some((
            Answer { notice, ..Answer::default() },
            Tally { produced, cut, recall, ..self.count(response).1 },
        ))
    }
}

/// The text in a response of any shape, without the data of images.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "data").map(|(_, value)| text_of(value)).collect()
        }
        _ => String::new(),
    }
}
