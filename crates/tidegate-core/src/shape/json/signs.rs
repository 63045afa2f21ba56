//! What makes a value stand out: it tells of a failure, or it is rare in its field.

use std::collections::HashMap;

use aho_corasick::Input;
use foldhash::fast::FixedState;

use super::lexer::Kind;
use super::tree::Node;
use crate::clean::escapes;
use crate::select::{Rare, Rarity, Reading, kind_of, mix, starts_as_error};
use crate::shape::skim::{ANY_FAILURE, line_around};

/// An object with more keys than this is a map: its keys are data, and its values are records of one kind.
pub(super) const MOST_NAMED_KEYS: u64 = 40;
/// A key is rare if at most one object in this many has it.
const RARE_KEY_ONE_IN: u32 = 25;
/// A string of at most this many words, such as "build failed", is a state.
const STATE_WORDS: u8 = 2;
/// What each key means is remembered for this many.
const MOST_KEYS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(super) struct Signs {
    /// What its own fields are named after: its key, or that of the array that it is in.
    pub name: u32,
    /// Its parent's name, and the hashes of its field and of its kind of value.
    parent: u32,
    pub field: u32,
    pub value: u32,
    pub fails: bool,
    /// It, or something in it, fails or was rare when it came.
    pub holds_news: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// As `errors`: anything in it is bad news.
    Failure,
    /// As `success`: false is bad news.
    Success,
    Other,
}

impl Meaning {
    fn of(key: &str) -> Self {
        let key = key.to_ascii_lowercase();
        match &*key {
            "ok" | "success" | "successful" | "passed" => Self::Success,
            _ if ["error", "fail", "exception"].iter().any(|word| key.contains(word))
                && !key.contains(['-', '/', ' ']) =>
            {
                Self::Failure
            }
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub(super) struct Judge {
    rarity: Rarity,
    meanings: HashMap<u32, Meaning, FixedState>,
}

/// The fields that count a name's objects, and the different keys that they have.
fn objects(name: u32) -> u32 {
    mix(name, 1)
}

fn keys(name: u32) -> u32 {
    mix(name, 2)
}

/// Whether a line of `text` is labelled as an error. A test's name that only mentions one is not.
fn reports_failure(text: &str) -> bool {
    let mut at = 0;
    while let Some(word) = ANY_FAILURE.find(Input::new(text).range(at..)) {
        let range = line_around(text.as_bytes(), word.range());
        at = range.end;
        let line = escapes::strip(&text.as_bytes()[range.clone()]);
        let line = String::from_utf8_lossy(&line);
        let reading = Reading::of(&line);
        let is_state =
            range.len() == text.len() && reading.words <= STATE_WORDS && reading.marks.reports_failure();
        if is_state
            || starts_as_error(&line)
            || reading.marks.is_error() && (line.contains(':') || line.contains("FAIL"))
        {
            return true;
        }
    }
    false
}

impl Signs {
    /// For a value that begins.
    pub(super) fn under(parent: &Node, key: &str) -> Self {
        let is_named = parent.kind == Kind::Object && parent.total <= MOST_NAMED_KEYS;
        let name = if is_named { kind_of(key.as_bytes()) } else { mix(parent.signs.name, 0) };
        Self { name, parent: parent.signs.name, field: mix(parent.signs.name, name), ..Self::default() }
    }
}

impl Judge {
    /// Completes the signs of a value that has ended.
    pub(super) fn take(&mut self, node: &mut Node) {
        let is_empty = match node.kind {
            Kind::Scalar => matches!(&*node.text, "null" | "false" | "0" | "0.0"),
            _ => node.total == 0,
        };
        let Signs { name, parent, field, .. } = node.signs;
        node.signs.value = match node.kind {
            Kind::Object => node.children.iter().fold(0, |keys, child| keys ^ child.signs.name),
            Kind::Array => is_empty.into(),
            Kind::Text | Kind::Scalar => kind_of(node.text.as_bytes()),
        };
        let mut is_new = self.rarity.add(field, node.signs.value);
        if node.kind == Kind::Object {
            self.rarity.add(objects(name), 0);
        }
        let mut meaning = self.meanings.get(&field).copied();
        if meaning.is_none() && self.meanings.len() < MOST_KEYS {
            meaning =
                Some(if node.index < MOST_NAMED_KEYS { Meaning::of(&node.key) } else { Meaning::Other });
            self.meanings.extend(meaning.map(|meaning| (field, meaning)));
            self.rarity.add(keys(parent), 0);
            is_new |= self.has_rare_key(&node.signs);
        }
        node.signs.fails |= match meaning {
            Some(Meaning::Failure) if !is_empty => true,
            Some(Meaning::Success) if node.text == "false" => true,
            _ => node.kind == Kind::Text && node.log.is_none() && reports_failure(&node.text),
        };
        node.signs.holds_news |= is_new || node.signs.fails;
    }

    fn has_rare_key(&self, signs: &Signs) -> bool {
        let uses = self.rarity.uses(signs.field);
        uses > 0
            && uses <= self.rarity.uses(objects(signs.parent)) / RARE_KEY_ONE_IN
            && u64::from(self.rarity.uses(keys(signs.parent))) <= MOST_NAMED_KEYS
    }

    /// Whether the value or its key is rare, by all that was seen.
    pub(super) fn rare(&self, signs: &Signs) -> Option<Rare> {
        let of_key =
            || self.has_rare_key(signs).then(|| Rare::present(signs.field, self.rarity.uses(signs.field)));
        self.rarity.of(signs.field, signs.value).or_else(of_key)
    }
}
