//! Bounding a result as a whole. Each function gives `None` for one that may pass as it is.
//!
//! A result has two sides that share the cap: its blocks, and one JSON value beside them. Hosts differ in which
//! they show their model, so a cut anywhere puts a notice on both.

mod blocks;
mod media;
mod value;

use tidegate::{Bounded, Cut, Gate, NOTICE_START, Room};

use super::json::{Object, list, quote};
use blocks::{Blocks, Kind};
use value::Value;

/// Bounds a `CallToolResult`.
pub(super) fn tool_result(gate: &Gate, mut result: Object) -> Option<String> {
    let content = result.get("content");
    // Content that is no list is not valid, but a lenient host would show it.
    let blocks = result.list("content").unwrap_or_else(|| content.into_iter().collect());
    let Fitted { blocks, value, cuts } = fit(gate, Kind::Content, &blocks, result.get("structuredContent"))?;
    result = result.with("content", list(&blocks));
    if let Some(value) = value {
        result = result.with("structuredContent", value);
    }
    Some(with_cuts(result, &cuts))
}

/// Bounds a `ReadResourceResult`.
pub(super) fn resource(gate: &Gate, result: Object) -> Option<String> {
    let Fitted { blocks, cuts, .. } = fit(gate, Kind::Resource, &result.list("contents")?, None)?;
    Some(with_cuts(result.with("contents", list(&blocks)), &cuts))
}

/// Bounds a JSON-RPC error.
pub(super) fn error(gate: &Gate, error: Object) -> Option<String> {
    let message = error.get("message").unwrap_or("\"\"");
    let Fitted { blocks, value, .. } = fit(gate, Kind::Message, &[message], error.get("data"))?;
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

fn fit(gate: &Gate, kind: Kind, blocks: &[&str], value: Option<&str>) -> Option<Fitted> {
    let cap = Room::of(gate.limits());
    let mut blocks = Blocks::read(gate, kind, blocks);
    let value = value.map(|json| Value::read(gate, json, &blocks));
    let whole_value = value.as_ref().map(Value::whole);
    if blocks.whole().is_some_and(|texts| left_by(&cap, texts.chain(whole_value)).is_some()) {
        return None;
    }

    // With more than one part, a notice may have to be repeated.
    let repeated = if value.is_some() || blocks.len() > 1 { "0".repeat(240) } else { String::new() };
    let mut room = Some(cap.less(&repeated)).filter(|room| room.fits(&repeated)).unwrap_or(cap.scaled(0.95));
    let half = |room: &Room| room.scaled(if value.is_some() { 0.5 } else { 1.0 });
    let beside_value = whole_value.filter(|value| half(&room).fits(value)).map(|value| room.less(value));
    blocks.join_if_crowded(beside_value.as_ref().unwrap_or(&half(&room)));
    loop {
        // The value takes what the blocks leave of their half; a small value leaves the blocks the rest.
        let mut losses = Losses::default();
        let beside_value = whole_value.filter(|value| half(&room).fits(value)).map(|value| room.less(value));
        let mut drawn = blocks.draw(&beside_value.unwrap_or(half(&room)), &mut losses);
        let rest = left_by(&room, drawn.texts()).unwrap_or(half(&room));
        let value = value.as_ref().map(|value| value.draw(gate, &rest, &mut losses));
        losses.notice.iter().for_each(|notice| drawn.lead_with(notice));

        // An empty room draws next to nothing, which is within the smallest cap.
        if left_by(&cap, drawn.texts().chain(value.as_deref())).is_some() || room.tokens.0 == 0 {
            return Some(Fitted { blocks: drawn.into_json(), value, cuts: losses.cuts });
        }
        room = room.scaled(0.88);
    }
}
