//! One unified diff, from git or from `diff -u`. A series of commits is no such thing: it is read from the top.

use super::groups::{Groups, Line, OTHER, Words};
use crate::Grouped;
use crate::capacity::Capacity;
use crate::select::starts_as_error;

const WORDS: Words = Words {
    counts: |[added, removed, lines]| match added + removed {
        0 => Grouped(lines).of("line"),
        _ => format!("+{added} -{removed}"),
    },
    noun: "file",
    rest: |files| Grouped(files).of("more file"),
    names_each_line: false,
};
/// A diff by words has no sign before its lines, so none can be counted as added or removed.
const WORD_DIFF: Words = Words { counts: |[.., lines]| Grouped(lines).of("line"), ..WORDS };

/// What `diff -r` says between files.
const BETWEEN_FILES: [&str; 4] = ["Only in ", "Binary files ", "Common subdirectories", "File "];
/// A diff starts within this many lines, which leaves room for a long message and `--stat`.
const LATEST_START: u64 = 5000;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Outside,
    Header,
    /// With the old and new lines that the hunk's header still promises.
    Hunk(u64, u64),
}

pub(super) struct Diff {
    groups: Groups,
    file: usize,
    state: State,
    /// The current file has a `---` line.
    named: bool,
    /// Its header is one of git's.
    named_by_git: bool,
    hunks: u64,
    other_lines: u64,
    from_git_log: bool,
    /// The columns of signs before each line: one for each parent of a merge.
    signs: usize,
    by_words: bool,
    /// Other text has followed a hunk, so a further file would belong to another commit.
    interrupted: bool,
}

/// The first and the last length in `@@ -1,5 +1,6 @@` or in a merge's `@@@ -1,5 -1,4 +1,6 @@@`, and the number of parents.
fn hunk_lengths(header: &str) -> Option<(u64, u64, usize)> {
    let parents = header
        .bytes()
        .take_while(|&byte| byte == b'@')
        .count()
        .checked_sub(1)
        .filter(|&parents| parents > 0)?;
    let mut ranges = header[parents + 1..].strip_prefix(" -")?.split(' ');
    let length = |range: &str| range.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some((length(ranges.next()?)?, length(ranges.nth(parents - 1)?)?, parents))
}

pub(super) fn starts_commit(text: &str) -> bool {
    let hash = text.strip_prefix("commit ").or(text.strip_prefix("From "));
    hash.is_some_and(|hash| hash.bytes().take_while(u8::is_ascii_hexdigit).count() >= 4)
}

fn file_name(field: &str) -> Option<&str> {
    let name = field.split('\t').next()?.trim_matches('"');
    (name != "/dev/null").then(|| name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(name))
}

impl Diff {
    pub(super) fn new(capacity: Capacity) -> Self {
        let groups = Groups::new(capacity);
        Self {
            groups,
            file: OTHER,
            state: State::Outside,
            named: false,
            named_by_git: false,
            hunks: 0,
            other_lines: 0,
            from_git_log: false,
            signs: 1,
            by_words: false,
            interrupted: false,
        }
    }

    /// Takes a line, and says whether the stream can still be a diff.
    pub(super) fn line(&mut self, line: Line) -> bool {
        let text = line.text;
        if let State::Hunk(old, new) = self.state {
            let (old_less, new_less) = (old.saturating_sub(1), new.saturating_sub(1));
            let taken = match text.as_bytes().first() {
                _ if self.signs > 1 && text.starts_with([' ', '+', '-']) => {
                    let has = |sign: u8| u64::from(text.bytes().take(self.signs).any(|own| own == sign));
                    Some((old, new, [has(b'+'), has(b'-')]))
                }
                Some(b'+') => Some((old, new_less, [1, 0])),
                // Past the hunk's end these start the next file, or a mail's signature.
                Some(b'-') if old > 0 || !(text.starts_with("--- ") || text == "-- ") => {
                    Some((old_less, new, [0, 1]))
                }
                Some(b'\\') => Some((old, new, [0, 0])),
                Some(b' ') => Some((old_less, new_less, [0, 0])),
                None if old > 0 => Some((old_less, new_less, [0, 0])),
                _ if text.starts_with("diff -") || hunk_lengths(text).is_some() || starts_commit(text) => {
                    None
                }
                _ if self.by_words || (old > 0 && self.named_by_git && !starts_as_error(text)) => {
                    self.by_words = true;
                    Some((old_less, new_less, [0, 0]))
                }
                _ => None,
            };
            if let Some((old, new, [added, removed])) = taken {
                self.state = State::Hunk(old, new);
                let counts = &mut self.groups.get(self.file).counts;
                *counts = [counts[0] + added, counts[1] + removed, counts[2]];
                self.groups.add(self.file, line, false);
                return true;
            }
        }
        let in_header = self.state == State::Header;
        if let Some(lengths) = hunk_lengths(text).filter(|_| self.state != State::Outside) {
            (self.state, self.hunks) = (State::Hunk(lengths.0, lengths.1), self.hunks + 1);
            self.signs = lengths.2;
        } else if self.interrupted && (text.starts_with("diff -") || text.starts_with("--- ")) {
            return false;
        } else if text.starts_with("diff -") {
            let name = text.rsplit_once(" b/").or(text.rsplit_once(' ')).map_or("", |(_, name)| name);
            (self.file, self.state, self.named) = (self.groups.open(name), State::Header, false);
            self.named_by_git =
                ["diff --git ", "diff --cc ", "diff --combined "].iter().any(|git| text.starts_with(git));
            self.hunks += u64::from(self.named_by_git);
        } else if let Some(old) = text.strip_prefix("--- ") {
            if !in_header || self.named {
                self.file = self.groups.open(file_name(old).unwrap_or_default());
            }
            (self.state, self.named) = (State::Header, true);
        } else if let Some(new) = text.strip_prefix("+++ ").filter(|_| in_header) {
            if let Some(name) = file_name(new) {
                name.clone_into(&mut self.groups.get(self.file).name);
            }
        } else if !in_header || self.named || text.is_empty() || starts_as_error(text) {
            self.from_git_log |= line.number == 1 && starts_commit(text);
            self.interrupted |= self.hunks > 0
                && !text.is_empty()
                && !BETWEEN_FILES.iter().any(|start| text.starts_with(start));
            (self.state, self.other_lines) = (State::Outside, self.other_lines + 1);
            self.groups.add(OTHER, line, self.other_lines % 8 == 1);
            return !starts_as_error(text) && (self.hunks > 0 || line.number < LATEST_START);
        }
        self.groups.add(self.file, line, !in_header);
        true
    }

    pub(super) fn likely(&self, lines: u64) -> bool {
        self.hunks > 0 && (self.from_git_log || self.other_lines * 5 <= lines)
    }

    pub(super) fn into_groups(self) -> (Groups, Words) {
        (self.groups, if self.by_words { WORD_DIFF } else { WORDS })
    }
}
