//! Drawing one captured stream: its notice, and under it what its shape selects.

use super::{Body, Notice, Page, RecallBy, Room, Saved};
use crate::{Excerpt, Grouped, Limits, Tokenizer};

/// The full notice is used while it leaves about half of the room, and the short one while it leaves anything.
const FULL_NOTICE_SHARE: f64 = 0.55;
const SHORT_NOTICE_SHARE: f64 = 0.9;
/// A stream that takes this share of the room, by a guess, would have fitted.
const SMALL_SHARE: f32 = 0.7;
/// Letters and digits in turn, which no tokenizer joins: the dearest that an id can be.
const DEAREST_ID: &str = "0a0a0a0a0a0a0";

/// The selectors of recall that suit what was cut, each a name and a value. Empty for the usual ones.
pub(crate) type Selectors = Vec<(&'static str, String)>;

/// What a shape has selected, and what the notice must say of it.
#[derive(Default)]
pub(crate) struct Selection {
    pub body: Body,
    /// How many of the stream's lines it shows, wholly or in part. None for a summary that is not made of lines.
    pub lines: Option<u64>,
    pub remarks: Vec<String>,
    pub selectors: Selectors,
}

/// How much of its room a result takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    /// What is worth its tokens.
    Enough,
    /// All of it: the caller has raised the cap above the default.
    More,
}

impl Want {
    pub(crate) fn of(room: &Room) -> Self {
        if room.tokens > Limits::default().max_output_tokens { Self::More } else { Self::Enough }
    }
}

/// How much a notice says. The smaller the room, the less.
#[derive(Clone, Copy, PartialEq)]
enum Wording {
    Full,
    Short,
}

impl Excerpt {
    /// The whole text if it fits; else a notice and the best part. `save` is called only in that case.
    pub fn draw(&self, room: &Room, by: &RecallBy, save: impl FnOnce() -> Saved) -> Page {
        self.draw_part(room, Want::of(room), by, save)
    }

    /// The same in a room that is only a part of a result's.
    pub(super) fn draw_part(
        &self,
        room: &Room,
        want: Want,
        by: &RecallBy,
        save: impl FnOnce() -> Saved,
    ) -> Page {
        if let Some(whole) = self.whole().filter(|whole| room.fits(whole)) {
            return Page::whole(whole.to_owned());
        }
        // Only what cleaning took out keeps it from being whole, so nothing else is cut.
        let is_small = room.guess(self.total_bytes().as_usize()) <= SMALL_SHARE;
        let want = if is_small { Want::More } else { want };
        let saved = save();
        // Ids cost the same under our tokenizers. Under another, the result must not depend on which one it got.
        let priced = |notice: &Notice| match room.tokenizer {
            Tokenizer::Custom(_) => notice.with_id(DEAREST_ID),
            _ => notice.line(),
        };
        let nothing = Selection { lines: Some(self.total_lines()), ..Selection::default() };
        let fits = |(wording, share): &(Wording, f64)| {
            room.scaled(*share).fits(&priced(&self.notice(&nothing, &saved, by, *wording)))
        };
        let wording =
            [(Wording::Full, FULL_NOTICE_SHARE), (Wording::Short, SHORT_NOTICE_SHARE)].into_iter().find(fits);
        let notice = |selection: &Selection| match wording {
            Some((wording, _)) => self.notice(selection, &saved, by, wording),
            None => Notice::new().saved(&saved),
        };
        let draw = |inner: &Room| {
            let selection = self.shape().draw(inner, want);
            let page = Page::part(notice(&selection), selection.body);
            let text = page.notice.iter().map(priced).collect::<String>() + page.body.text();
            (page, room.excess([&*text]))
        };
        room.less(&priced(&notice(&nothing))).shrink_to_fit(draw).unwrap_or_else(|| {
            let alone = self.notice(&Selection::default(), &saved, by, Wording::Short);
            Page::part(if room.fits(&priced(&alone)) { alone } else { alone.shortest() }, Body::default())
        })
    }

    fn notice(&self, selection: &Selection, saved: &Saved, by: &RecallBy, wording: Wording) -> Notice {
        let (lines, bytes) =
            (Grouped(self.total_lines()).of("line"), Grouped(self.total_bytes().0).of("byte"));
        let totals = match (wording, selection.lines) {
            (Wording::Full, Some(shown)) => format!("{} of {lines}, {bytes} in all", Grouped(shown)),
            _ => format!("{lines}, {bytes} in all"),
        };
        let selectors = match [&self.selectors, &selection.selectors].into_iter().find(|own| !own.is_empty())
        {
            _ if wording == Wording::Short => Vec::new(),
            Some(own) => own.iter().map(|(name, value)| (*name, value.as_str())).collect(),
            None => vec![("grep", "RE"), ("lines", "A:B")],
        };
        let facts = selection.remarks.iter().chain(self.facts.iter().filter(|_| wording == Wording::Full));
        facts.fold(Notice::new().fact(totals), Notice::fact).recall(saved, by, &selectors)
    }
}
