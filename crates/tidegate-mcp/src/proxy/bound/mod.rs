//! Bounding a result as a whole. Each function gives `None` for one that may pass as it is.
//!
//! A result has two sides that share the cap: its blocks, and one JSON value beside them. Hosts differ in which
//! they show their model, so a cut anywhere puts a notice on both. A value that only repeats the blocks is shown in
//! their place, so the two pass whole if each fits by itself.

mod blocks;
mod media;
mod source;
mod value;

use std::borrow::Cow;

use tidegate::{Bounded, Bytes, Cut, Gate, Notice, Room, Tokens};

use crate::wire::json::{Json, Object, list, quote, scrub};
use blocks::{Blocks, Kind};
use value::Value;

/// About the tokens of a notice.
const NOTICE_SIZE: u64 = 90;

/// Bounds a `CallToolResult`.
pub(crate) fn tool_result(gate: &Gate, mut result: Object) -> Option<String> {
    // Content that is no list is not valid, but a lenient host would show it.
    let blocks = result.member("content").and_then(Json::list);
    let blocks = blocks.unwrap_or_else(|| result.get("content").map(Json::Parsed).as_slice().to_vec().into());
    let Some(Fitted { blocks, value, cuts }) =
        fit(gate, Kind::Content, &blocks, result.get("structuredContent"))
    else {
        return scrubbed(result, &["content", "structuredContent"]);
    };
    result = result.with("content", list(&blocks));
    if let Some(value) = value {
        result = result.with("structuredContent", value);
    }
    Some(with_cuts(result, &cuts))
}

/// Bounds a `ReadResourceResult`.
pub(crate) fn resource(gate: &Gate, result: Object) -> Option<String> {
    let contents = result.member("contents")?.list()?;
    if contents.iter().all(|content| content.object().is_some_and(|content| blocks::is_page(&content))) {
        return None;
    }
    let Some(Fitted { blocks, cuts, .. }) = fit(gate, Kind::Resource, &contents, None) else {
        return scrubbed(result, &["contents"]);
    };
    Some(with_cuts(result.with("contents", list(&blocks)), &cuts))
}

/// Bounds a JSON-RPC error.
pub(crate) fn error(gate: &Gate, error: Object) -> Option<String> {
    let message = error.get("message").unwrap_or("\"\"");
    let Some(Fitted { blocks, value, .. }) =
        fit(gate, Kind::Message, &[Json::Parsed(message)], error.get("data"))
    else {
        return scrubbed(error, &["message", "data"]);
    };
    let error = error.with("message", quote(&blocks.concat()));
    Some(value.into_iter().fold(error, |error, data| error.with("data", data)).to_string())
}

/// `object` with what providers refuse taken out of these members, if they hold any of it.
pub(super) fn scrubbed(object: Object, members: &[&str]) -> Option<String> {
    let clean = |key: &&str| match scrub(&object.member(key)?.written()) {
        Cow::Owned(json) => Some((key.to_string(), json)),
        Cow::Borrowed(_) => None,
    };
    let changed: Vec<_> = members.iter().filter_map(clean).collect();
    (!changed.is_empty())
        .then(|| changed.into_iter().fold(object, |object, (key, json)| object.with(&key, json)).to_string())
}

/// Tells programs in `_meta` what the notices tell the model.
fn with_cuts(result: Object, cuts: &[Cut]) -> String {
    if cuts.is_empty() {
        return result.to_string();
    }
    let cuts = serde_json::to_string(cuts).expect("cuts are JSON");
    let meta = result.object("_meta").unwrap_or_default().with("tidegate/cuts", cuts);
    result.with("_meta", meta.to_string()).to_string()
}

struct Fitted {
    blocks: Vec<String>,
    value: Option<String>,
    cuts: Vec<Cut>,
}

/// What one attempt at drawing a result has cut.
#[derive(Default)]
struct Losses {
    /// That of the first part that was cut.
    notice: Option<Notice>,
    cuts: Vec<Cut>,
}

impl Losses {
    fn add(&mut self, notice: Option<&Notice>, cuts: &[Cut]) {
        self.notice = self.notice.take().or(notice.cloned());
        for cut in cuts {
            if !self.cuts.contains(cut) {
                self.cuts.push(cut.clone());
            }
        }
    }

    fn record<'a>(&mut self, bounded: Bounded) -> Shown<'a> {
        self.add(bounded.notice(), bounded.cuts());
        Shown { body_start: bounded.text().len() - bounded.body().len(), text: bounded.into_text().into() }
    }
}

/// A text at some size.
#[derive(Default)]
struct Shown<'a> {
    text: Cow<'a, str>,
    /// Where its notice ends, or 0 if it has none.
    body_start: usize,
}

impl<'a> Shown<'a> {
    fn whole(text: &'a str) -> Self {
        Self { text: text.into(), body_start: 0 }
    }

    fn of_notice(notice: &Notice) -> Self {
        Self { body_start: notice.line().len(), text: notice.line().into() }
    }
}

/// The room that is left beside `texts`, if they fit with a line break between each two.
fn left_by<'a>(room: &Room, texts: impl IntoIterator<Item = &'a str>) -> Option<Room> {
    texts.into_iter().enumerate().try_fold(room.clone(), |mut room, (at, text)| {
        for text in [if at == 0 { "" } else { "\n" }, text] {
            room = room.fits(text).then(|| room.less(text))?;
        }
        Some(room)
    })
}

/// `room` without so many tokens, and a byte for each.
fn less_tokens(room: &Room, tokens: u64) -> Room {
    Room { tokens: room.tokens - Tokens(tokens), bytes: room.bytes - Bytes(tokens), ..room.clone() }
}

fn fit(gate: &Gate, kind: Kind, blocks: &[Json], value: Option<&str>) -> Option<Fitted> {
    let cap = Room::of(gate.limits());
    let mut blocks = Blocks::read(gate, kind, blocks);
    let value = value.map(|json| Value::read(gate, json, &blocks));
    let whole_value = value.as_ref().and_then(Value::whole);
    let may_stay = value.is_none() || whole_value.is_some();
    let fits = |texts: &mut dyn Iterator<Item = &str>| {
        let Some(left) = left_by(&cap, texts) else { return false };
        let repeats = || value.as_ref().is_some_and(|value| value.repeats(&blocks));
        whole_value.is_none_or(|json| left_by(&left, ["", json]).is_some() || (cap.fits(json) && repeats()))
    };
    if may_stay && blocks.whole().is_some_and(|mut texts| fits(&mut texts)) {
        return None;
    }

    // With more than one part, a notice may have to be repeated.
    let repeated = if value.is_some() || blocks.len() > 1 { NOTICE_SIZE } else { 0 };
    let room = less_tokens(&cap, if cap.tokens.0 < 2 * repeated { 0 } else { repeated });
    let half = |room: &Room| room.scaled(if value.is_some() { 0.5 } else { 1.0 });
    // The value takes what the blocks leave of their half; a small value leaves the blocks the rest.
    let for_blocks = |room: &Room| {
        whole_value.filter(|value| half(room).fits(value)).map_or(half(room), |value| room.less(value))
    };
    blocks.join_if_crowded(&for_blocks(&room));
    let draw = |room: &Room| {
        let mut losses = Losses::default();
        let mut drawn = blocks.draw(&for_blocks(room), &mut losses);
        let rest = || left_by(room, drawn.texts()).unwrap_or(half(room));
        let value = value.as_ref().map(|value| value.draw(&rest(), &mut losses));
        losses.notice.iter().for_each(|notice| drawn.lead_with(notice));
        let excess = cap.excess(drawn.texts().chain(value.as_deref()));
        ((drawn, value, losses.cuts), excess)
    };
    // An empty room draws next to nothing, which is within the smallest cap.
    let (drawn, value, cuts) = room.shrink_to_fit(draw).unwrap_or_else(|| draw(&room.scaled(0.0)).0);
    let clean = |json: String| if let Cow::Owned(clean) = scrub(&json) { clean } else { json };
    // An error's message is text, which is quoted again.
    let blocks = drawn
        .into_json()
        .into_iter()
        .map(|block| if kind == Kind::Message { block.replace('\0', "␀") } else { clean(block) });
    Some(Fitted { blocks: blocks.collect(), value: value.map(clean), cuts })
}
