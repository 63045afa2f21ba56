//! The first line of a cut result. This is the only place that writes one.

use std::fmt;

use crate::id::TYPICAL_ID;

/// How every cut result starts. It is for recognising a result that comes back from outside.
pub const NOTICE_START: &str = "[tidegate truncated: true";

/// The way of recall that a result's reader has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecallBy {
    /// A shell command: the text that stands before the word `recall`, such as `tidegate`.
    Command(String),
    /// The tool with this name, which should end in `recall`.
    Tool(String),
    /// None. A notice gives the id, for a person, and tells the reader to ask its own tool for less.
    Nothing,
}

impl Default for RecallBy {
    fn default() -> Self {
        Self::Command("tidegate".to_owned())
    }
}

impl RecallBy {
    /// How the reader writes an argument.
    pub fn argument(&self, name: &str, value: impl fmt::Display) -> String {
        match self {
            Self::Command(_) => format!("--{name} {value}"),
            Self::Tool(_) | Self::Nothing => format!("{name}={value}"),
        }
    }

    /// How the reader asks for `id` with one of these selectors, each a name and a value.
    ///
    /// ```
    /// # use tidegate_core::RecallBy;
    /// assert_eq!(RecallBy::default().call("k3f9", &[("lines", "5:9")]), "tidegate recall k3f9 --lines 5:9");
    /// ```
    pub fn call(&self, id: &str, selectors: &[(&str, &str)]) -> String {
        let start = match self {
            Self::Command(program) => format!("{program} recall {id}"),
            Self::Tool(name) => format!("tool {name} {id}"),
            Self::Nothing => return format!("saved for recall {id} | to see other parts, ask for less"),
        };
        let selectors: Vec<_> =
            selectors.iter().map(|(name, value)| format!(" {}", self.argument(name, value))).collect();
        start + &selectors.join(",")
    }
}

/// How much of a stream's raw bytes can be recalled, and under which id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Saved {
    /// All of them.
    Whole(String),
    /// A limit or a full disk left a gap.
    Partial(String),
    /// This much, but only on this machine: the shared store did not take them.
    Local(Box<Saved>),
    /// None.
    Nothing,
}

impl Saved {
    /// Stands for a save that has not been made, where only the size of a result is wanted. Every id costs the same.
    pub fn typical() -> Self {
        Self::Whole(TYPICAL_ID.to_owned())
    }

    pub(super) fn typical_partial() -> Self {
        Self::Partial(TYPICAL_ID.to_owned())
    }

    /// The same, but only on this machine.
    #[must_use]
    pub fn local(self) -> Self {
        match self {
            Self::Whole(_) | Self::Partial(_) => Self::Local(Box::new(self)),
            other => other,
        }
    }

    /// Whether a store is shared, and yet no other machine can recall them.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    /// What must follow the id where it is named outside a notice. Mostly nothing.
    pub fn remark(&self) -> &'static str {
        if self.is_local() { " (local to one machine)" } else { "" }
    }

    /// The id to recall by.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Whole(id) | Self::Partial(id) => Some(id),
            Self::Local(saved) => saved.id(),
            Self::Nothing => None,
        }
    }

    /// `whole`, `partial` or `none`.
    pub fn extent(&self) -> &'static str {
        match self {
            Self::Whole(_) => "whole",
            Self::Partial(_) => "partial",
            Self::Local(saved) => saved.extent(),
            Self::Nothing => "none",
        }
    }
}

/// Says that a result is cut, what it is a part of, and how to get the rest. It displays as the model sees it.
///
/// ```
/// use tidegate_core::{Notice, RecallBy, Saved};
///
/// let saved = Saved::Whole("k3f9".to_owned());
/// let notice = Notice::new().fact("5 of 900 rows").recall(&saved, &RecallBy::default(), &[("grep", "RE")]);
/// assert_eq!(notice.to_string(), "[tidegate truncated: true | 5 of 900 rows | tidegate recall k3f9 --grep RE]");
/// assert_eq!(notice.shortest().to_string(), "[tidegate truncated: true | recall k3f9]");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notice {
    facts: Vec<String>,
    saved: Option<Saved>,
    way_on: Option<String>,
}

impl Notice {
    /// One that says no more than that the result is cut.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a fact, such as the true totals. It must hold none of a tool's text.
    #[must_use]
    pub fn fact(mut self, fact: impl Into<String>) -> Self {
        self.facts.push(fact.into());
        self
    }

    /// Says what was saved, by its id alone.
    #[must_use]
    pub fn saved(self, saved: &Saved) -> Self {
        Self { saved: Some(saved.clone()), ..self }
    }

    /// Says what was saved, and how to recall it with one of these selectors.
    #[must_use]
    pub fn recall(self, saved: &Saved, by: &RecallBy, selectors: &[(&str, &str)]) -> Self {
        Self { way_on: saved.id().map(|id| by.call(id, selectors)), ..self.saved(saved) }
    }

    /// Says how to get more, such as `next: lines=81:160`.
    #[must_use]
    pub fn way_on(self, way_on: impl Into<String>) -> Self {
        Self { way_on: Some(way_on.into()), ..self }
    }

    /// The least that is still true and leads to the rest.
    #[must_use]
    pub fn shortest(&self) -> Self {
        let has_id = self.id().is_some();
        Self { facts: Vec::new(), saved: self.saved.clone(), way_on: self.way_on.clone().filter(|_| !has_id) }
    }

    /// What it says of the whole.
    pub fn facts(&self) -> &[String] {
        &self.facts
    }

    /// The id that it names.
    pub fn id(&self) -> Option<&str> {
        self.saved.as_ref()?.id()
    }

    /// This notice with another id of the same length.
    pub(super) fn with_id(&self, other: &str) -> String {
        self.id().map_or_else(|| self.line(), |id| self.line().replace(id, other))
    }

    /// The notice and its line break.
    pub fn line(&self) -> String {
        format!("{self}\n")
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NOTICE_START)?;
        let caveat = match &self.saved {
            Some(Saved::Partial(_)) => Some("only partly saved"),
            Some(Saved::Local(saved)) if matches!(**saved, Saved::Partial(_)) => {
                Some("only partly saved, and local: the shared store is unavailable")
            }
            Some(Saved::Local(_)) => {
                Some("local: saved on this machine only, the shared store is unavailable")
            }
            Some(Saved::Nothing) => Some("nothing was saved, so it cannot be recalled"),
            _ => None,
        };
        let by_id = self.id().map(|id| format!("recall {id}"));
        let parts = self
            .facts
            .iter()
            .map(String::as_str)
            .chain(caveat)
            .chain(self.way_on.as_deref().or(by_id.as_deref()));
        parts.into_iter().try_for_each(|part| write!(f, " | {part}"))?;
        f.write_str("]")
    }
}
