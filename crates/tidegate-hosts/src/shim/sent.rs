//! Joining a result to the text that went out live, so that no line comes twice.

use tidegate::{Bounded, MARKER_START};

/// What has reached the host before the result.
#[derive(Debug, Default)]
pub(super) struct Sent {
    pub text: String,
    /// How much of it is the start of the output. The rest is ours.
    pub head: usize,
}

impl Sent {
    pub(super) fn all(&self) -> &str {
        &self.text
    }

    /// What was sent beside the start of the output.
    pub(super) fn asides(&self) -> &str {
        &self.text[self.head..]
    }

    /// What it takes to start a new line.
    pub(super) fn joint(&self) -> &'static str {
        if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" }
    }

    pub(super) fn with_joint(&self) -> String {
        [&self.text, self.joint()].concat()
    }

    /// What is still to send of `result`. The notice of a cut result moves to its first gap.
    pub(super) fn rest_of(&self, result: &Bounded) -> String {
        let (head, text) = (&self.text[..self.head], result.text());
        if self.text.is_empty() || !result.truncated() {
            return text.strip_prefix(head).unwrap_or(text).to_owned();
        }
        let mut lines = text.split_inclusive('\n');
        let notice = lines.next().unwrap_or_default();
        let mut lines: Vec<String> = lines.map(str::to_owned).collect();
        let sent: Vec<&str> = head.split_inclusive('\n').filter(|line| line.ends_with('\n')).collect();
        let (mut covered, mut dropped) = (0, 0);
        while let (Some(line), Some(next)) = (lines.get_mut(dropped), sent.get(covered)) {
            match gap(line) {
                _ if line.lines().eq(next.lines()) => covered += 1,
                Some((first, last, _)) if first == covered + 1 && last <= sent.len() => covered = last,
                Some((first, last, why)) if first == covered + 1 => {
                    *line = format!("{MARKER_START}lines {}-{last} omitted{why}", sent.len() + 1);
                    break;
                }
                _ => break,
            }
            dropped += 1;
        }
        let (before, after) = lines[dropped..]
            .split_at(lines[dropped..].iter().position(|line| line.starts_with(MARKER_START)).unwrap_or(0));
        [self.joint(), &before.concat(), notice, &after.concat()].concat()
    }
}

/// The first and last line that a gap marker names, and the rest of it.
pub(super) fn gap(line: &str) -> Option<(usize, usize, &str)> {
    let (range, why) = line.strip_prefix(MARKER_START)?.strip_prefix("lines ")?.split_once(" omitted")?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?, why))
}
