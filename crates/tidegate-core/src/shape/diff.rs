//! A unified diff, from git or from `diff -u`, with or without commit messages.

use super::groups::{Groups, Line, OTHER, Words};
use super::is_diagnostic;
use crate::Grouped;
use crate::capture::Capacity;

pub(super) const WORDS: Words = Words {
    counts: |[added, removed]| format!("+{added} -{removed}"),
    rest: |files| Grouped(files).of("more file"),
};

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
    hunks: u64,
    other_lines: u64,
    from_git_log: bool,
}

/// The lengths in `@@ -1,5 +1,6 @@`.
fn hunk_lengths(header: &str) -> Option<(u64, u64)> {
    let mut ranges = header.strip_prefix("@@ -")?.splitn(3, ' ');
    let mut length = || ranges.next()?.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some((length()?, length()?))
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
            hunks: 0,
            other_lines: 0,
            from_git_log: false,
        }
    }

    /// Takes a line, and says whether the stream can still be a diff.
    pub(super) fn line(&mut self, line: Line) -> bool {
        let text = line.text;
        if let State::Hunk(old, new) = self.state {
            let (old_less, new_less) = (old.saturating_sub(1), new.saturating_sub(1));
            let taken = match text.as_bytes().first() {
                Some(b'+') => Some((old, new_less, [1, 0])),
                // Past the hunk's end these start the next file, or a mail's signature.
                Some(b'-') if old > 0 || !(text.starts_with("--- ") || text == "-- ") => {
                    Some((old_less, new, [0, 1]))
                }
                Some(b'\\') => Some((old, new, [0, 0])),
                Some(b' ') => Some((old_less, new_less, [0, 0])),
                None if old > 0 => Some((old_less, new_less, [0, 0])),
                _ => None,
            };
            if let Some((old, new, [added, removed])) = taken {
                self.state = State::Hunk(old, new);
                let counts = &mut self.groups.get(self.file).counts;
                *counts = [counts[0] + added, counts[1] + removed];
                self.groups.add(self.file, line, false);
                return true;
            }
        }
        let in_header = self.state == State::Header;
        if let Some(lengths) = hunk_lengths(text).filter(|_| self.state != State::Outside) {
            (self.state, self.hunks) = (State::Hunk(lengths.0, lengths.1), self.hunks + 1);
        } else if text.starts_with("diff -") {
            let name = text.rsplit_once(" b/").or(text.rsplit_once(' ')).map_or("", |(_, name)| name);
            (self.file, self.state, self.named) = (self.groups.open(name), State::Header, false);
            self.hunks += u64::from(text.starts_with("diff --git "));
        } else if let Some(old) = text.strip_prefix("--- ") {
            if !in_header || self.named {
                self.file = self.groups.open(file_name(old).unwrap_or_default());
            }
            (self.state, self.named) = (State::Header, true);
        } else if let Some(new) = text.strip_prefix("+++ ").filter(|_| in_header) {
            if let Some(name) = file_name(new) {
                name.clone_into(&mut self.groups.get(self.file).name);
            }
        } else if !in_header || self.named || text.is_empty() || is_diagnostic(text) {
            self.from_git_log |=
                line.number == 1 && (text.starts_with("commit ") || text.starts_with("From "));
            (self.state, self.other_lines) = (State::Outside, self.other_lines + 1);
            self.groups.add(OTHER, line, self.other_lines % 8 == 1);
            return !is_diagnostic(text) && (self.hunks > 0 || line.number < LATEST_START);
        }
        self.groups.add(self.file, line, !in_header);
        true
    }

    pub(super) fn likely(&self, lines: u64) -> bool {
        self.hunks > 0 && (self.from_git_log || self.other_lines * 5 <= lines)
    }

    pub(super) fn into_groups(self) -> Groups {
        self.groups
    }
}
