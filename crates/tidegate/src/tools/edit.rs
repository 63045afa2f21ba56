//! `edit`: replaces text that occurs exactly once.

use std::borrow::Cow;
use std::io::Read;

use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Access, Tool};
use super::error::{ToolError, quoted};
use super::rewrite::{self, Form};
use super::{Context, Fact, Reply, markers};
use crate::{Grouped, Limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: String,
    /// The exact text to replace, without line numbers.
    old: String,
    /// The text to put in its place.
    new: String,
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const ACCESS: Access = Access::Write;

    fn describe(limits: &Limits) -> String {
        format!(
            "Replace text that occurs exactly once in a file of up to {}. Line endings and encoding are kept.",
            limits.max_edit_bytes
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let place = context.roots.place(&self.path)?;
        let path = quoted(&place.shown);
        let most = context.gate.limits().max_edit_bytes;
        if self.old.len().max(self.new.len()) > most.as_usize() {
            return Err(ToolError::new(format!("old or new is over {most} (max_edit_bytes); edit in parts")));
        }
        let (old, new) = (self.old.replace("\r\n", "\n"), self.new.replace("\r\n", "\n"));
        if old.is_empty() {
            return Err(ToolError::new(
                "old is empty; give the text to replace, or create a file with write",
            ));
        }
        if old == new {
            return Err(ToolError::new("old and new are the same, so there is nothing to change"));
        }
        markers::refuse("new", &new, &old)?;

        let _alone = rewrite::exclusive(&place);
        let (file, metadata) = place.open()?;
        if metadata.len() > most.0 {
            return Err(ToolError::new(format!("{path} is over {most} (max_edit_bytes); use a command")));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        (&file).read_to_end(&mut bytes).map_err(|error| place.error(error))?;
        let form = Form::of(&bytes);
        let (bom, body) = bytes.split_at(form.bom);
        let text = Text::new(form, body);
        let at = text.only(&old).map_err(|why| ToolError::new(format!("{path} is unchanged: {why}")))?;

        // Only what differs is written, so lines that `old` holds as context keep their own endings.
        let (same_start, removed, added) = difference(&old, &new);
        let start = at + form.encode(same_start).len();
        let end = start + form.encode(removed).len();
        let added =
            form.encode(&if text.is_crlf_at(start) { added.replace('\n', "\r\n") } else { added.into() });
        let parts = [bom, &body[..text.stored(start)], &added, &body[text.stored(end)..]];
        rewrite::replace(&place, Some(&metadata), &parts).map_err(|error| place.error(error))?;

        let first = text.line(at);
        let lines = match new.lines().count() as u64 {
            0 | 1 => format!("line {first}"),
            count => format!("lines {first}-{}", first + count - 1),
        };
        let reply = context.say(format!("Edited {}, {lines}.\n", place.shown));
        Ok(reply.with(Fact::Changed { path: place.real }))
    }
}

/// The start that `old` and `new` share, and what each has between that and the end that they share.
fn difference<'a>(old: &'a str, new: &'a str) -> (&'a str, &'a str, &'a str) {
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum()
    };
    let (start, old) = old.split_at(shared(&mut old.chars().zip(new.chars())));
    let new = &new[start.len()..];
    let end = shared(&mut old.chars().rev().zip(new.chars().rev()));
    (start, &old[..old.len() - end], &new[..new.len() - end])
}

/// A file's bytes with each CRLF as LF, which is how `read` shows them.
struct Text<'a> {
    form: Form,
    bytes: Cow<'a, [u8]>,
    /// The LFs that lost a CR.
    crlfs: Vec<usize>,
}

impl<'a> Text<'a> {
    fn new(form: Form, body: &'a [u8]) -> Self {
        let (mut bytes, mut crlfs, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in form.find(body, "\r\n") {
            bytes.extend_from_slice(&body[copied..at]);
            crlfs.push(bytes.len());
            copied = at + form.unit();
        }
        if crlfs.is_empty() {
            return Self { form, bytes: body.into(), crlfs };
        }
        bytes.extend_from_slice(&body[copied..]);
        Self { form, bytes: bytes.into(), crlfs }
    }

    /// Where `at` is in the file.
    fn stored(&self, at: usize) -> usize {
        at + self.crlfs.partition_point(|lf| *lf < at) * self.form.unit()
    }

    fn line(&self, at: usize) -> u64 {
        self.form.find(&self.bytes[..at], "\n").count() as u64 + 1
    }

    /// Whether the line that holds `at` ends in CRLF. A last line with no ending follows the one before.
    fn is_crlf_at(&self, at: usize) -> bool {
        let ending = self.form.find(&self.bytes[at..], "\n").next().map(|lf| at + lf);
        let ending = ending.or_else(|| self.form.find(&self.bytes, "\n").last());
        ending.is_some_and(|lf| self.crlfs.binary_search(&lf).is_ok())
    }

    fn only(&self, old: &str) -> Result<usize, String> {
        let Some(at) = self.form.find(&self.bytes, old).next() else {
            return Err(format!("old occurs 0 times. {}", self.advice(old)));
        };
        // A second match may overlap the first.
        let after = at + self.form.unit();
        let Some(again) = self.form.find(&self.bytes[after..], old).next() else { return Ok(at) };
        let (count, lines) = match self.places(old) {
            (1, _) => (2, format!("lines {}, {}", self.line(at), self.line(after + again))),
            several => several,
        };
        Err(format!("old occurs {} times, at {lines}. Add the lines around the one you mean", Grouped(count)))
    }

    /// How often `text` occurs, and the first few lines where it does.
    fn places(&self, text: &str) -> (u64, String) {
        let mut found = self.form.find(&self.bytes, text);
        let lines: Vec<_> = found.by_ref().take(10).map(|at| self.line(at).to_string()).collect();
        let count = lines.len() + found.count();
        let (plural, more) =
            (if count == 1 { "" } else { "s" }, if count > lines.len() { ", …" } else { "" });
        (count as u64, format!("line{plural} {}{more}", lines.join(", ")))
    }

    fn advice(&self, old: &str) -> String {
        let numbered =
            |line: &str| line.split_once('\t').is_some_and(|(n, _)| n.trim().parse::<u64>().is_ok());
        if old.lines().all(numbered) {
            return "Leave out the line numbers that read adds".to_owned();
        }
        if old.contains(['\u{fffd}', '␀', '␛', '␍']) {
            return "\u{fffd}, ␀, ␛ and ␍ stand for bytes that are not text; match only what is beside them"
                .into();
        }
        match old.lines().map(str::trim).find(|line| !line.is_empty()).map(|first| self.places(first)) {
            Some((1.., lines)) => {
                format!("Its first line is at {lines}; read there and copy it with its spaces")
            }
            _ => "Read the file again and copy the text exactly".to_owned(),
        }
    }
}
