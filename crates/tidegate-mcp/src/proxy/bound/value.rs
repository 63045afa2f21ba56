//! The JSON value beside a result's blocks: `structuredContent`, or an error's `data`.

use std::borrow::Cow;
use std::rc::Rc;

use tidegate::{Gate, Room};

use super::blocks::Blocks;
use super::source::Source;
use super::{Losses, Shown};
use crate::wire::json::{Object, compact, quote};

/// The member that holds the notice.
const NOTICE: &str = "tidegate";
/// What may stand before the copy of the text in a value that only wraps it.
const LONGEST_WRAPPER: usize = 64;
/// Escapes make a log about a sixth dearer inside JSON.
const UNESCAPED_SHARE: f64 = 0.85;

pub(super) struct Value<'a> {
    json: Rc<Source<'a>>,
    /// For a value such as `{"content": TEXT}` that repeats a text block, as many SDKs make it: its start, and
    /// the text. It is cut by lines as that block is, and saved once.
    wraps: Option<(&'a str, Rc<Source<'a>>)>,
}

impl<'a> Value<'a> {
    pub fn read(gate: &'a Gate, json: &'a str, blocks: &Blocks<'a>) -> Self {
        let text = blocks.main_text();
        let wraps = text.and_then(|(source, quoted)| {
            let start = json.strip_suffix('}')?.trim_end().strip_suffix(quoted)?;
            (start.len() <= LONGEST_WRAPPER && Object::parse(&format!("{start}0}}")).is_some())
                .then(|| (start, source.clone()))
        });
        // How the server spells it must not decide whether it fits, nor what a search of it finds.
        let may_fit = json.len() / 2 <= gate.limits().max_output_bytes.as_usize();
        let respell = may_fit || (wraps.is_none() && memchr::memmem::find(json.as_bytes(), b"\\u").is_some());
        let json = if respell { Cow::Owned(compact(json)) } else { Cow::Borrowed(json) };
        let twin = text.map(|(source, _)| source).filter(|source| source.text == json);
        Self { json: twin.cloned().unwrap_or_else(|| Source::new(gate, json)), wraps }
    }

    /// Whether it holds all that the blocks say: as a string, as the JSON that they spell, or an item for each.
    pub fn repeats(&self, blocks: &Blocks) -> bool {
        let (mut rest, mut any) = (&*self.json.text, false);
        let mut holds = |text: &Rc<Source>| {
            any = true;
            if Rc::ptr_eq(text, &self.json)
                || self.wraps.as_ref().is_some_and(|(_, own)| Rc::ptr_eq(text, own))
            {
                return true;
            }
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text.text).is_ok();
            let spellings = [is_json.then(|| compact(&text.text)), Some(quote(&text.text))];
            let end = spellings.iter().flatten().find_map(|json| Some(rest.find(json)? + json.len()));
            end.map(|end| rest = &rest[end..]).is_some()
        };
        blocks.texts().all(|text| text.is_some_and(&mut holds)) && any
    }

    pub fn whole(&self) -> Option<&str> {
        self.json.whole()
    }

    /// The value in about `room`, with a notice if it or anything before it was cut.
    pub fn draw(&self, room: &Room, losses: &mut Losses) -> String {
        let mut own = Losses::default();
        let shown = match &self.wraps {
            Some((start, text)) if !self.whole().is_some_and(|json| room.fits(json)) => {
                let text = text.draw(&room.scaled(UNESCAPED_SHARE), &mut own).text;
                let wrapped = format!("{start}{}}}", quote(&text));
                if own.notice.is_some() {
                    losses.add(own.notice.as_ref(), &own.cuts);
                    return wrapped;
                }
                Shown { text: wrapped.into(), body_start: 0 }
            }
            _ => self.json.draw(room, &mut own),
        };
        losses.add(own.notice.as_ref(), &own.cuts);
        let body = shown.text[shown.body_start..].trim();
        let Some(notice) = own.notice.as_ref().or(losses.notice.as_ref()) else { return as_json(body) };
        let object = Object::parse(body).unwrap_or_else(|| Object::of([("value", as_json(body))]));
        compact(&object.led_by(NOTICE, quote(&notice.to_string())).to_string())
    }
}

/// The cutter gives JSON for JSON. Where it cannot, as in a tiny room, its text goes in a string.
fn as_json(body: &str) -> String {
    serde_json::from_str::<serde::de::IgnoredAny>(body).map_or_else(|_| quote(body), |_| body.to_owned())
}
