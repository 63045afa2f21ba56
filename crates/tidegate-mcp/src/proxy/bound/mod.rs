//! Bounding a result as a whole. Each function gives `None` for one that may pass as it is.
//!
//! A result has two sides that share the cap: its blocks, and one JSON value beside them. Hosts differ in which
//! they show their model, so a cut anywhere puts a notice on both.

mod blocks;
mod media;
mod source;
mod value;

use tidegate::{Bounded, Bytes, Cut, Gate, NOTICE_START, Room, Tokens};

use super::json::{Json, Object, list, quote};
use blocks::{Blocks, Kind};
use value::Value;

/// About the tokens of a notice.
const NOTICE_SIZE: u64 = 90;

/// Bounds a `CallToolResult`.
pub(super) fn tool_result(gate: &Gate, mut result: Object) -> Option<String> {
    // Content that is no list is not valid, but a lenient host would show it.
    let blocks = result.member("content").and_then(Json::list);
    let blocks = blocks.unwrap_or_else(|| result.get("content").map(Json::Parsed).as_slice().to_vec().into());
    let Fitted { blocks, value, cuts } = fit(gate, Kind::Content, &blocks, result.get("structuredContent"))?;
    result = result.with("content", list(&blocks));
    if let Some(value) = value {
        result = result.with("structuredContent", value);
    }
    Some(with_cuts(result, &cuts))
}

/// Bounds a `ReadResourceResult`.
pub(super) fn resource(gate: &Gate, result: Object) -> Option<String> {
    let Fitted { blocks, cuts, .. } = fit(gate, Kind::Resource, &result.member("contents")?.list()?, None)?;
    Some(with_cuts(result.with("contents", list(&blocks)), &cuts))
}

/// Bounds a JSON-RPC error.
pub(super) fn error(gate: &Gate, error: Object) -> Option<String> {
    let message = error.get("message").unwrap_or("\"\"");
    let Fitted { blocks, value, .. } = fit(gate, Kind::Message, &[Json::Parsed(message)], error.get("data"))?;
    let error = error.with("message", quote(&blocks.concat()));
    Some(value.into_iter().fold(error, |error, data| error.with("data", data)).to_string())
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
    notice: Option<String>,
    cuts: Vec<Cut>,
}

impl Losses {
    fn add(&mut self, text: &str, cuts: &[Cut]) {
        if self.notice.is_none() && text.starts_with(NOTICE_START) {
            self.notice = text.lines().next().map(str::to_owned);
        }
        for cut in cuts {
            if !self.cuts.contains(cut) {
                self.cuts.push(cut.clone());
            }
        }
    }

    fn record(&mut self, bounded: Bounded) -> String {
        if bounded.truncated() {
            self.add(bounded.text(), bounded.cuts());
        }
        bounded.into_text()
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
    if may_stay && blocks.whole().is_some_and(|texts| left_by(&cap, texts.chain(whole_value)).is_some()) {
        return None;
    }

    // With more than one part, a notice may have to be repeated.
    let repeated = if value.is_some() || blocks.len() > 1 { NOTICE_SIZE } else { 0 };
    let mut room = if cap.tokens.0 < 2 * repeated { cap.scaled(0.95) } else { less_tokens(&cap, repeated) };
    let half = |room: &Room| room.scaled(if value.is_some() { 0.5 } else { 1.0 });
    // The value takes what the blocks leave of their half; a small value leaves the blocks the rest.
    let for_blocks = |room: &Room| {
        whole_value.filter(|value| half(room).fits(value)).map_or(half(room), |value| room.less(value))
    };
    blocks.join_if_crowded(&for_blocks(&room));
    loop {
        let mut losses = Losses::default();
        let mut drawn = blocks.draw(&for_blocks(&room), &mut losses);
        let rest = || left_by(&room, drawn.texts()).unwrap_or(half(&room));
        let value = value.as_ref().map(|value| value.draw(&rest(), &mut losses));
        losses.notice.iter().for_each(|notice| drawn.lead_with(notice));

        // An empty room draws next to nothing, which is within the smallest cap.
        if left_by(&cap, drawn.texts().chain(value.as_deref())).is_some() || room.tokens.0 == 0 {
            return Some(Fitted { blocks: drawn.into_json(), value, cuts: losses.cuts });
        }
        room = room.scaled(0.88);
    }
}
