//! Listings: one path a line, or one `file:line:` match a line.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::groups::{Groups, Line, OTHER, Words};
use crate::Grouped;
use crate::capacity::Capacity;
use crate::select::starts_as_error;

const PATHS: Words = Words {
    counts: |[paths, ..]| Grouped(paths).of("path"),
    noun: "folder",
    rest: |_| "other folders".to_owned(),
    names_each_line: true,
};
const MATCHES: Words = Words {
    counts: |[matches, ..]| Grouped(matches).of("match"),
    noun: "file",
    rest: |files| Grouped(files).of("more file"),
    names_each_line: true,
};

/// Groups by name.
struct Named {
    groups: Groups,
    index: HashMap<String, usize, FixedState>,
    last: (String, usize),
    lines: u64,
    odd_lines: u64,
}

impl Named {
    fn new(capacity: Capacity) -> Self {
        Self {
            groups: Groups::new(capacity),
            index: HashMap::default(),
            last: (String::new(), OTHER),
            lines: 0,
            odd_lines: 0,
        }
    }

    fn add(&mut self, name: &str, line: Line, count: u64) {
        if self.last.0 != name || self.last.1 == OTHER {
            self.last.1 = self.index.get(name).copied().unwrap_or_else(|| self.groups.open(name));
            if Groups::is_named(self.last.1) && !self.index.contains_key(name) {
                self.index.insert(name.to_owned(), self.last.1);
            }
            name.clone_into(&mut self.last.0);
        }
        self.groups.get(self.last.1).counts[0] += count;
        self.groups.add(self.last.1, line, true);
        self.lines += 1;
    }

    /// Takes a line of another kind, and says whether there are still few enough of them.
    fn odd(&mut self, line: Line) -> bool {
        self.groups.add(OTHER, line, true);
        self.odd_lines += 1;
        self.odd_lines <= 100 + self.lines / 4 && !starts_as_error(line.text)
    }

    fn likely(&self) -> bool {
        self.lines > 10 * self.odd_lines
    }
}

/// Paths, grouped by their first folder below the one that they all share.
pub(super) struct Paths {
    named: Named,
    /// The folder that all paths so far are in, with its slash.
    shared: Option<String>,
    /// Paths that have a folder, and those that have a space, which is rare outside sentences.
    nested: u64,
    spaced: u64,
}

impl Paths {
    pub(super) fn new(capacity: Capacity) -> Self {
        Self { named: Named::new(capacity), shared: None, nested: 0, spaced: 0 }
    }

    /// Takes a line, and says whether the stream can still be a list of paths.
    pub(super) fn line(&mut self, line: Line) -> bool {
        let path = line.text;
        let odd = |byte: u8| matches!(byte, b':' | b'"' | b'\t' | b'=' | b'|' | b'<' | b',');
        if path.is_empty() || line.clipped || path.bytes().fold(false, |any, byte| any | odd(byte)) {
            return self.named.odd(line);
        }
        self.spaced += u64::from(path.contains(' '));
        let shared = self.shared.get_or_insert_with(|| format!("{}/", path.trim_end_matches('/')));
        if !path.starts_with(&**shared) && shared.strip_suffix('/') != Some(path) {
            let common = shared.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
            let kept = shared.as_bytes()[..common]
                .iter()
                .rposition(|&byte| byte == b'/')
                .map_or(0, |slash| slash + 1);
            // A first path that had nothing under it may be a file.
            let earlier = top(if self.named.lines == 1 { &shared[..shared.len() - 1] } else { shared }, kept);
            self.named.index = HashMap::from_iter([(earlier.to_owned(), self.named.groups.merge(earlier))]);
            self.named.last.1 = OTHER;
            shared.truncate(kept);
        }
        let group = if path.len() < shared.len() { shared } else { top(path, shared.len()) };
        // Base64 has slashes too, but no dots, and no line in the folder of the one before.
        self.nested += u64::from((group == self.named.last.0 || path.contains('.')) && path.contains('/'));
        self.named.add(group, line, 1);
        self.named.lines < 2000 || self.spaced * 2 <= self.named.lines
    }

    pub(super) fn likely(&self) -> bool {
        self.named.likely() && self.nested * 2 > self.named.lines && self.spaced * 2 <= self.named.lines
    }

    pub(super) fn into_groups(self) -> (Groups, Words) {
        (self.named.groups, PATHS)
    }
}

/// The group of a path whose first `shared` bytes all paths have: its next folder, or else the shared one.
fn top(path: &str, shared: usize) -> &str {
    let below = path.get(shared..).and_then(|rest| rest.find('/'));
    match &path[..below.map_or(shared.min(path.len()), |slash| shared + slash + 1)] {
        "" => ".",
        folder => folder,
    }
}

/// The output of `grep -n` on many files, grouped by file.
pub(super) struct Matches {
    named: Named,
    matches: u64,
    /// Lines that read like a linter's findings.
    findings: u64,
}

/// The file and the text of `file:12:text` or `file:12:5:text`.
fn split_match(text: &str) -> Option<(&str, &str)> {
    let number = |text: &str| {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0 && text.as_bytes().get(digits) == Some(&b':')).then_some(digits + 1)
    };
    let (file, rest) = text.split_once(':')?;
    let rest = &rest[number(rest)?..];
    // Without these tests, a time of day would pass.
    let named = file.bytes().any(|b| b.is_ascii_alphabetic())
        && (!file.ends_with(|c: char| c.is_ascii_digit()) || file.contains('/'));
    (named
        && !file.starts_with([' ', '[', '{'])
        && (!file.contains(' ') || !file.ends_with(|c: char| c.is_ascii_digit())))
    .then(|| (file, &rest[number(rest).unwrap_or(0)..]))
}

/// The file of `file-12-text`, a line of context.
fn split_context(text: &str) -> Option<&str> {
    let numbered = |rest: &str| rest.split_once('-').is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    text.match_indices('-').map(|(at, _)| at).find(|&at| numbered(&text[at + 1..])).map(|at| &text[..at])
}

impl Matches {
    pub(super) fn new(capacity: Capacity) -> Self {
        Self { named: Named::new(capacity), matches: 0, findings: 0 }
    }

    /// Takes a line, and says whether the stream can still be a list of matches.
    pub(super) fn line(&mut self, line: Line) -> bool {
        if let Some((file, text)) = split_match(line.text) {
            // A compiler puts one space before its message; a match starts as its line does.
            let message = text.strip_prefix(' ').filter(|message| !message.starts_with([' ', '*']));
            self.matches += 1;
            self.findings += u64::from(message.is_some());
            self.named.add(file, line, 1);
            return message.is_none_or(|message| !starts_as_error(message));
        }
        match split_context(line.text).filter(|file| file.contains(['.', '/']) && !file.contains([' ', ':']))
        {
            Some(file) => self.named.add(file, line, 0),
            None if line.text == "--" && self.named.lines > 0 => {
                self.named.groups.add(self.named.last.1, line, true)
            }
            None => return self.named.odd(line),
        }
        self.named.lines < 2000 || self.matches > 0
    }

    /// A linter's findings look the same, but have a space before their message. A search fails too, if a path is missing.
    pub(super) fn likely(&self, exit_code: Option<i32>) -> bool {
        let are_findings = match exit_code {
            Some(0) => false,
            Some(_) => self.findings * 2 > self.matches,
            None => self.findings * 10 > self.matches * 9,
        };
        self.named.likely() && self.matches > 0 && !are_findings
    }

    pub(super) fn into_groups(self) -> (Groups, Words) {
        (self.named.groups, MATCHES)
    }
}
