//! Keeps what tidegate adds for display from going back into a file: markers, line numbers, and the pictures of
//! control bytes.

use std::collections::HashSet;
use std::io::Read;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::lines::split;
use crate::redact::STRUCK;
use crate::tools::Context;
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::display::{PICTURES, visible, without_ending};
use crate::tools::files::{Place, TextReader};
use crate::{MARKER_START, NOTICE_START};

/// How the lines that `read` puts under a file's text start.
const FOOTERS: [&str; 3] = ["[lines ", "[encoding: ", "[\u{fffd} stands for"];

/// Code such as `[... items]` starts as our markers do, so their words are matched too.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let [marker, notice, key] = [MARKER_START, NOTICE_START, STRUCK].map(regex::escape);
    let gap = r"(?:[a-z]+ )*[0-9][0-9,-]* (?:[^\]\n]* )?(?:omitted|in all|bytes|characters|lines)";
    let counts =
        r"[^\]\n]*: (?:\+[0-9]+ -[0-9]+|[0-9,]+ (?:paths?|match|matches))(?: in all)?\]|[^\]\n]* left out\b";
    let others = r"(?:from|after) byte [0-9]+\]|rest omitted\]|a long key, starting:\]|the line goes on\]";
    let footers = r"lines [0-9]+-[0-9]+ of [0-9,]+(?: \| next: [^\]\n]+)?|encoding: [^\]\n]+, by its bytes|� stands for [^\]\n]+";
    let pattern =
        format!(r"{marker}(?:{gap}|{counts}|{others})\]?|{notice}[^\]\n]*|{key}|(?m:^\[(?:{footers})\])");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A change, before it is written.
pub(super) struct Change<'a> {
    /// The argument that holds the new text.
    pub argument: &'a str,
    pub place: &'a Place,
    /// All the text of the file.
    pub file: &'a [u8],
    /// The whole lines that go, and those that take their place.
    pub old: &'a [u8],
    pub new: &'a [u8],
}

fn count(text: &[u8], part: &str) -> usize {
    memmem::find_iter(text, part).count()
}

/// The number and the text of a line as `read` shows it.
pub(super) fn numbered(line: &[u8]) -> Option<(usize, &[u8])> {
    let tab = line.iter().take(12).position(|byte| *byte == b'\t')?;
    Some((str::from_utf8(&line[..tab]).ok()?.trim_start().parse().ok()?, without_ending(&line[tab + 1..])))
}

impl Change<'_> {
    pub fn check(&self, context: &Context) -> Result<(), ToolError> {
        let problem = self.marker().or_else(|| self.numbers(context)).or_else(|| self.picture(context));
        problem.map_or(Ok(()), |problem| Err(self.refusal(&problem)))
    }

    pub fn refusal(&self, problem: &str) -> ToolError {
        ToolError::new(format!("nothing was written: {} holds {problem}", self.argument))
    }

    fn marker(&self) -> Option<String> {
        let mut starts = [MARKER_START, NOTICE_START, STRUCK].into_iter().chain(FOOTERS);
        starts.find_map(|start| memmem::find(self.new, start.as_bytes()))?;
        let known: HashSet<_> = MARKER.find_iter(self.file).map(|marker| marker.as_bytes()).collect();
        let marker = MARKER.find_iter(self.new).find(|marker| !known.contains(marker.as_bytes()))?;
        let marker = String::from_utf8_lossy(marker.as_bytes());
        let why = match &*marker {
            STRUCK => "stands for a key that you were not shown. Change the other lines with edit",
            _ if FOOTERS.iter().any(|start| marker.starts_with(start)) => {
                "read added, and is no part of the file. Leave it out"
            }
            _ => {
                "marks a gap in a cut result, so text would be lost. Get the missing part first, or change only a \
                 part with edit"
            }
        };
        Some(format!("{}, which {why}", quoted(&marker)))
    }

    /// A table may start each row with a number and a tab too. But its other columns are not that very line of a
    /// file that was read.
    fn numbers(&self, context: &Context) -> Option<String> {
        let mut rows: HashSet<_> = split(self.new).filter_map(numbered).collect();
        split(self.old).filter_map(numbered).for_each(|row| _ = rows.remove(&row));
        rows.retain(|(_, text)| !text.trim_ascii().is_empty());
        let copied_from = |file: &[u8]| {
            let shown = |(at, line): &(usize, &[u8])| {
                rows.contains(&(at + 1, visible(without_ending(line)).as_bytes()))
            };
            split(file).enumerate().filter(shown).count() >= rows.len().div_ceil(2).min(2)
        };
        (!rows.is_empty() && (copied_from(self.file) || self.others(context).any(|file| copied_from(&file))))
            .then(|| LINE_NUMBERS.to_owned())
    }

    fn picture(&self, context: &Context) -> Option<String> {
        let added = |picture: &&&str| count(self.new, picture) > count(self.old, picture);
        let picture = PICTURES.iter().filter(added).find(|picture| {
            let stands_in = |line: &&[u8]| count(visible(line).as_bytes(), picture) > count(line, picture);
            let new: HashSet<_> = split(self.new).map(without_ending).collect();
            let copied_from = |file: Vec<u8>| {
                split(&file)
                    .map(without_ending)
                    .filter(stands_in)
                    .any(|line| new.contains(visible(line).as_bytes()))
            };
            split(self.file).map(without_ending).any(|line| stands_in(&line))
                || self.others(context).any(copied_from)
        })?;
        Some(format!(
            "{picture}, which read shows in place of a byte that is not text. Use edit, and leave that character out \
             of old and new"
        ))
    }

    /// The texts of the other files that were read lately.
    fn others(&self, context: &Context) -> impl Iterator<Item = Vec<u8>> {
        let most = context.gate.limits().max_edit_bytes.0;
        let others = context.history.recent().into_iter().filter(|other| other.real != self.place.real);
        others.filter_map(move |other| {
            let (file, mut text) = (other.open().ok()?.0, Vec::new());
            TextReader::new(&file, most, |_| true).read_to_end(&mut text).ok()?;
            Some(text)
        })
    }
}

pub(super) const LINE_NUMBERS: &str = "the line numbers that read adds. Leave them out";
