//! The first line of a cut result.

use super::{Body, NOTICE_START};
use crate::{Excerpt, Grouped};

/// The way of recall that a result's reader has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecallBy {
    /// A shell command: the text that stands before the word `recall`, such as `tidegate`.
    Command(String),
    /// The tool with this name, which should end in `recall`.
    Tool(String),
}

impl Default for RecallBy {
    fn default() -> Self {
        Self::Command("tidegate".to_owned())
    }
}

impl RecallBy {
    /// How the reader asks for `id` with one of these selectors, each a name and a value.
    ///
    /// ```
    /// # use tidegate_core::RecallBy;
    /// assert_eq!(RecallBy::default().call("k3f9", &[("lines", "5:9")]), "tidegate recall k3f9 --lines 5:9");
    /// ```
    pub fn call(&self, id: &str, selectors: &[(&str, &str)]) -> String {
        let (start, dashes, between) = match self {
            Self::Command(program) => (format!("{program} recall {id}"), "--", " "),
            Self::Tool(name) => (format!("tool {name} {id}"), "", "="),
        };
        let selectors: Vec<_> =
            selectors.iter().map(|(name, value)| format!(" {dashes}{name}{between}{value}")).collect();
        start + &selectors.join(",")
    }
}

/// How much of a stream's raw bytes can be recalled, and under which id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Saved {
    /// All of them.
    Whole(String),
    /// A limit or a full disk left a gap.
    Partial(String),
    /// None.
    Nothing,
}

impl Saved {
    /// The id to recall by.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Whole(id) | Self::Partial(id) => Some(id),
            Self::Nothing => None,
        }
    }

    /// `whole`, `partial` or `none`.
    pub fn extent(&self) -> &'static str {
        match self {
            Self::Whole(_) => "whole",
            Self::Partial(_) => "partial",
            Self::Nothing => "none",
        }
    }
}

/// The selectors that suit what was cut. Empty for the usual ones.
pub(crate) type Offer = Vec<(&'static str, String)>;

/// How much a notice says. The smaller the room, the less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wording {
    Bare,
    Short,
    Full,
}

pub(super) fn notice(
    excerpt: &Excerpt,
    body: &Body,
    saved: &Saved,
    by: &RecallBy,
    wording: Wording,
) -> String {
    let (lines, bytes) =
        (Grouped(excerpt.total_lines()).of("line"), Grouped(excerpt.total_bytes().0).of("byte"));
    let mut parts = vec![NOTICE_START.to_owned()];
    if wording > Wording::Bare {
        parts.push(match (wording, body.lines) {
            (Wording::Full, Some(shown)) => {
                format!("{} of {lines}, {bytes} in all", Grouped(shown))
            }
            _ => format!("{lines}, {bytes} in all"),
        });
        parts.extend(body.remarks.iter().cloned());
    }
    let selectors = &match [&excerpt.offer, &body.offer].into_iter().find(|offer| !offer.is_empty()) {
        _ if wording < Wording::Full => Vec::new(),
        Some(offer) => offer.iter().map(|(name, value)| (*name, value.as_str())).collect(),
        None => vec![("grep", "RE"), ("lines", "A:B")],
    };
    match saved {
        Saved::Whole(_) => (),
        Saved::Partial(_) => parts.push("only partly saved".to_owned()),
        Saved::Nothing => parts.push("nothing was saved, so it cannot be recalled".to_owned()),
    }
    parts.extend(
        saved
            .id()
            .map(|id| if wording > Wording::Bare { by.call(id, selectors) } else { format!("recall {id}") }),
    );
    parts.join(" | ") + "]\n"
}
