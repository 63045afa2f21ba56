//! Changing a request by splicing its bytes. All that is not named keeps its spelling and its place.

use std::ops::Range;

use tidegate::Tokens;
use tidegate_core::json::quote;

use super::{Content, Node, Request, ToolResult, Turn, text_in};
use crate::{Api, wire};

/// Changes to one request. Each thing is to be changed once at most.
#[derive(Debug)]
pub struct Edit<'r, 'a> {
    pub(crate) request: &'r Request<'a>,
    splices: Vec<(Range<usize>, String)>,
}

/// The ranges of a body that change, in order, each with what takes its place.
#[derive(Debug)]
pub struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    /// The new body. `old` must be the one that was edited.
    pub fn apply(&self, old: &[u8]) -> Vec<u8> {
        let size = self.0.iter().fold(old.len(), |size, (range, json)| size + json.len() - range.len());
        let (mut new, mut copied) = (Vec::with_capacity(size), 0);
        for (range, json) in &self.0 {
            new.extend_from_slice(&old[copied..range.start]);
            new.extend_from_slice(json.as_bytes());
            copied = range.end;
        }
        new.extend_from_slice(&old[copied..]);
        new
    }
}

impl<'r, 'a> Edit<'r, 'a> {
    pub(super) fn of(request: &'r Request<'a>) -> Self {
        Self { request, splices: Vec::new() }
    }

    /// Puts `text` in the place of all of a result's text. Images, other blocks and cache marks stay.
    pub fn replace(&mut self, result: &ToolResult<'a>, text: &str) {
        let texts = result.content.texts();
        let Some((&first, others)) = texts.split_first() else { return self.append(result, text) };
        match result.content {
            Content::Object(object) => return self.put(object, format!("{{\"output\":{}}}", quote(text))),
            Content::Blocks { list, .. } => self.keep_first_text(list),
            _ => others.iter().for_each(|other| self.put(*other, quote(""))),
        }
        self.put(first, quote(text));
    }

    /// Providers refuse an empty block, so the others go. The last of their cache marks moves to the one that stays.
    fn keep_first_text(&mut self, list: Node<'a>) {
        let (mut kept, mut mark, mut before) = (None, list.absent(), 0);
        for block in list.items() {
            match (text_in(block), kept) {
                (Some(_), None) => kept = Some(block),
                (Some(_), Some(_)) => {
                    mark = block.get("cache_control").or(mark);
                    self.splices.push((before..block.range().end, String::new()));
                }
                (None, _) => (),
            }
            before = block.range().end;
        }
        if let Some(kept) = kept.filter(|_| mark.is_set()) {
            self.set(kept, &["cache_control"], mark.json());
        }
    }

    /// Adds `lines` after a result's text, which stays as it is.
    pub fn append(&mut self, result: &ToolResult<'a>, lines: &str) {
        match (&result.content, result.content.texts().last()) {
            (Content::Object(object), _) => self.add_to(*object, format!("\"tidegate\":{}", quote(lines))),
            (_, Some(last)) => {
                let is_open = last.text().chars().next_back().is_some_and(|end| end != '\n');
                let quoted = quote(&format!("{}{lines}", if is_open { "\n" } else { "" }));
                self.insert(last.range().end - 1, quoted[1..quoted.len() - 1].to_owned());
            }
            (Content::Blocks { list, kind }, None) => {
                self.add_to(*list, format!("{{\"type\":\"{kind}\",\"text\":{}}}", quote(lines)));
            }
            (Content::Missing { parent, key }, None) => self.set(*parent, &[key], &quote(lines)),
            (Content::Strings(_), None) => (),
        }
    }

    /// Adds a user message for the model to answer: before one of its turns, or else at the end.
    pub fn say(&mut self, before: Option<&Turn>, text: &str) {
        let message = wire::user_message(self.request.api, &quote(text));
        let task = self.request.root.get("input");
        match before.map_or(self.request.end, |turn| turn.follows) {
            Some(end) => self.insert(end, format!(",{message}")),
            None if task.is_string() => {
                self.put(task, format!("[{},{message}]", wire::user_message(self.request.api, task.json())));
            }
            None => (),
        }
    }

    /// Holds each reply to `most`, and a thinking budget with it. `at_openai` says that OpenAI itself serves the request.
    pub fn bound_reply(&mut self, most: Tokens, at_openai: bool) {
        wire::bound_reply(self, most.0, at_openai);
    }

    /// Forbids calls. The tools stay, so that the provider's cache of them does.
    pub fn forbid_calls(&mut self) {
        let has_kept_tools = self.request.api == Api::Anthropic && self.request.stored.is_some();
        if !self.request.tools.is_empty() || has_kept_tools {
            wire::forbid_calls(self);
        }
    }

    /// Asks for usage where a stream would have none, and says whether it did. See [`AddedUsage`](crate::AddedUsage).
    pub fn ask_for_usage(&mut self) -> bool {
        wire::ask_for_usage(self)
    }

    /// The changes, if there are any.
    pub fn finish(mut self) -> Option<Splices> {
        self.splices.sort_by_key(|(range, _)| range.start);
        (!self.splices.is_empty()).then_some(Splices(self.splices))
    }

    pub(crate) fn put(&mut self, value: Node<'a>, json: String) {
        self.splices.push((value.range(), json));
    }

    fn insert(&mut self, at: usize, json: String) {
        self.splices.push((at..at, json));
    }

    /// Adds a member or an item at the end.
    fn add_to(&mut self, container: Node<'a>, json: String) {
        let (written, end) = (container.json(), container.range().end - 1);
        let is_empty = written[1..written.len() - 1].trim_start().is_empty();
        let is_first = is_empty && self.splices.iter().all(|(range, _)| range.start != end);
        self.insert(end, format!("{}{json}", if is_first { "" } else { "," }));
    }

    /// Sets the member at `path` below `object`, and makes the objects on the way that are missing.
    pub(crate) fn set(&mut self, object: Node<'a>, path: &[&str], json: &str) {
        let Some((name, below)) = path.split_first() else { return };
        let member = object.get(name);
        if member.is_object() && !below.is_empty() {
            return self.set(member, below, json);
        }
        let nested = below.iter().rfold(json.to_owned(), |inner, name| format!("{{\"{name}\":{inner}}}"));
        match member.json() {
            "" => self.add_to(object, format!("\"{name}\":{nested}")),
            _ => self.put(member, nested),
        }
    }
}
