//! `edit`: replaces text that occurs exactly once, or wherever it occurs.

use std::borrow::Cow;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::guard::{Change, LINE_NUMBERS, numbered};
use super::lines;
use super::original::{self, Original};
use crate::tools::builtin::{Access, Builtin};
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::display::PICTURES;
use crate::tools::files::lookalike::{difference, skeleton};
use crate::tools::{Context, Fact, Reply};
use crate::{Grouped, Limits, count_newlines};

/// The lines that a message names.
const NAMED_LINES: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    path: String,
    /// The exact text to replace, without line numbers.
    old: String,
    /// The text to put in its place.
    new: String,
    /// Replace every occurrence.
    replace_all: Option<bool>,
}

impl Builtin for Edit {
    const NAME: &str = "edit";
    const ACCESS: Access = Access::Write;

    fn describe(limits: &Limits) -> String {
        format!(
            "Replace text that occurs exactly once in a file of up to {}. Line endings and encoding are kept.",
            limits.max_edit_bytes
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let place = original::writable(context, &self.path)?;
        let (path, most) = (quoted(&place.shown), context.gate.limits().max_edit_bytes);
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

        let original = Original::open(context, &place)?;
        if original.size() > most.0 {
            return Err(ToolError::new(format!("{path} is over {most} (max_edit_bytes); use a command")));
        }
        let file = original.text(&place)?;
        let text = Text::new(&file);
        let unchanged = |why| ToolError::new(format!("{path} is unchanged: {why}"));
        let (first, last, count) = text.find(&old, self.replace_all == Some(true)).map_err(unchanged)?;
        if count * new.len().saturating_sub(old.len()) > most.as_usize() {
            return Err(unchanged(format!("it would grow by over {most} (max_edit_bytes)")));
        }

        let start = memchr::memrchr(b'\n', &text.bytes[..first]).map_or(0, |lf| lf + 1);
        let end = last + old.len();
        let end = memchr::memchr(b'\n', &text.bytes[end..]).map_or(text.bytes.len(), |lf| end + lf + 1);
        let (rest, after) = file.split_at(text.stored(end));
        let (before, old_lines) = rest.split_at(text.stored(start));
        let new_lines = replaced(&text.bytes[start..end], &old, &new);
        let new_lines = lines::merge(old_lines, &new_lines, lines::last_ending(rest), false);

        let line = text.line(first);
        let change = Change { argument: "new", place: &place, file: &file, old: old_lines, new: &new_lines };
        if numbered(&new_lines).is_some_and(|(number, _)| number == line) && numbered(old_lines).is_none() {
            return Err(change.refusal(LINE_NUMBERS));
        }
        change.check(context)?;
        // An edit shows the client nothing of what others changed.
        let was_known = original.is_known(context, &place) == Some(true);
        let written = original.replace(&place, &[before, &new_lines, after])?;
        if was_known {
            original::remember(context, &place, &written);
        }

        let lines = match new.lines().count() {
            _ if count > 1 => format!("{} places, at {}", Grouped(count as u64), text.places(&old).1),
            0 | 1 => format!("line {line}"),
            lines => format!("lines {line}-{}", line + lines - 1),
        };
        let reply = context.say(format!("Edited {}, {lines}.{}\n", place.shown, original.links()));
        Ok(reply.with(Fact::Changed { path: place.real }))
    }
}

fn replaced(text: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut changed, mut copied) = (Vec::with_capacity(text.len()), 0);
    for at in memmem::find_iter(text, old) {
        changed.extend_from_slice(&text[copied..at]);
        changed.extend_from_slice(new.as_bytes());
        copied = at + old.len();
    }
    changed.extend_from_slice(&text[copied..]);
    changed
}

/// A file's text with each CRLF as LF, which is how `read` shows it.
struct Text<'a> {
    bytes: Cow<'a, [u8]>,
    /// The LFs that lost a CR.
    crlfs: Vec<usize>,
}

impl<'a> Text<'a> {
    fn new(file: &'a [u8]) -> Self {
        let crlfs: Vec<_> =
            memmem::find_iter(file, "\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
        Self {
            bytes: if crlfs.is_empty() { file.into() } else { replaced(file, "\r\n", "\n").into() },
            crlfs,
        }
    }

    /// Where `at` is in the file's text.
    fn stored(&self, at: usize) -> usize {
        at + self.crlfs.partition_point(|lf| *lf < at)
    }

    fn line(&self, at: usize) -> usize {
        count_newlines(&self.bytes[..at]) as usize + 1
    }

    /// Where the first and the last occurrence to replace start, and how many there are.
    fn find(&self, old: &str, all: bool) -> Result<(usize, usize, usize), String> {
        let mut found = memmem::find_iter(&self.bytes, old);
        let Some(first) = found.next() else {
            return Err(format!("old occurs 0 times. {}", self.advice(old)));
        };
        if all {
            return Ok(found.fold((first, first, 1), |(first, _, count), at| (first, at, count + 1)));
        }
        // A second match may overlap the first.
        let Some(again) = memmem::find(&self.bytes[first + 1..], old.as_bytes()) else {
            return Ok((first, first, 1));
        };
        let (count, lines) = match self.places(old) {
            (1, _) => (2, format!("lines {}, {}", self.line(first), self.line(first + 1 + again))),
            several => several,
        };
        Err(format!(
            "old occurs {} times, at {lines}. Add the lines around the one you mean, or set replace_all",
            Grouped(count as u64)
        ))
    }

    /// How often `text` occurs, and the first few lines where it does.
    fn places(&self, text: &str) -> (usize, String) {
        let mut found = memmem::find_iter(&self.bytes, text);
        let lines: Vec<_> = found.by_ref().take(NAMED_LINES).map(|at| self.line(at).to_string()).collect();
        let count = lines.len() + found.count();
        let (plural, more) =
            (if count == 1 { "" } else { "s" }, if count > lines.len() { ", …" } else { "" });
        (count, format!("line{plural} {}{more}", lines.join(", ")))
    }

    fn advice(&self, old: &str) -> String {
        if old.lines().all(|line| numbered(line.as_bytes()).is_some()) {
            return "Leave out the line numbers that read adds".to_owned();
        }
        if PICTURES.iter().any(|picture| old.contains(picture)) {
            return "\u{fffd}, ␀, ␛ and ␍ stand for bytes that are not text; match only what is beside them"
                .into();
        }
        if let Some(near_miss) = self.near_miss(old) {
            return near_miss;
        }
        match old.lines().map(str::trim).find(|line| !line.is_empty()).map(|first| self.places(first)) {
            Some((1.., lines)) => {
                format!("Its first line is at {lines}; read there and copy the rest exactly")
            }
            _ => "Read the file again and copy the text exactly".to_owned(),
        }
    }

    /// Names the first difference from text that looks like `old`.
    fn near_miss(&self, old: &str) -> Option<String> {
        let (text, wanted) = (String::from_utf8_lossy(&self.bytes), skeleton(old));
        let start = skeleton(&text).find(&wanted).filter(|_| !wanted.is_empty())?;
        let (mut at, mut passed) = (0, 0);
        for c in text.chars() {
            passed +=
                if c.is_ascii() { usize::from(!c.is_whitespace()) } else { skeleton(&c.to_string()).len() };
            if passed > start {
                break;
            }
            at += c.len_utf8();
        }
        // The skeleton has no spaces, and those before the first word may be all that differs.
        let (mut real, mut given) = (&text[at..], old.trim_start());
        if real.starts_with(given) {
            (real, given) =
                (&text[text[..at].rfind('\n').map_or(0, |lf| lf + 1)..], old.trim_start_matches('\n'));
        }
        let same = real.bytes().zip(given.bytes()).take_while(|(real, given)| real == given).count();
        let line = count_newlines(&text.as_bytes()[..text.len() - real.len() + same]) + 1;
        Some(format!(
            "It nearly matches, but line {line} has {}; copy it from there",
            difference(real, given)?
        ))
    }
}
