//! The one cutter: excerpts and notes go in, and a result within its caps comes out.

mod bounded;
mod excerpt;
mod gaps;
mod notice;
mod page;
mod room;

pub use bounded::{Bounded, Cut, Stream};
pub(crate) use excerpt::{Selection, Selectors, Want};
pub(crate) use gaps::{GAP_MARKER, GapWriter, Place};
pub use notice::{NOTICE_START, Notice, RecallBy, Saved};
pub use page::{Body, MARKER_START, Marker, Page, Part};
pub use room::Room;
pub(crate) use room::largest;

use crate::{Bytes, Capture, Excerpt, Limits, Tokens, clean};

/// A source that pages or folds for itself, such as a file or a search.
///
/// It is not trusted: a page that is too large or not clean is cut like any other text.
pub trait Draw: Send + Sync {
    /// The best page that fits `room`.
    fn draw(&self, room: &Room) -> Page;
}

impl<F: Fn(&Room) -> Page + Send + Sync> Draw for F {
    fn draw(&self, room: &Room) -> Page {
        self(room)
    }
}

enum Source {
    Text(Excerpt),
    Command([Excerpt; 2]),
    Drawn(Box<dyn Draw>),
}

/// A result whose size is not settled yet.
pub struct Draft {
    source: Source,
    notes: String,
}

/// Kept free where texts are joined, for the line break and for tokens that merge across it.
const JOINT: &str = "\n.\n";

/// The quieter stream is drawn again if the louder one took no more than this share, and so left it more than half.
const WORTH_REDRAWING: f64 = 0.45;

impl Draft {
    /// One text.
    pub fn text(excerpt: Excerpt) -> Self {
        Self { source: Source::Text(excerpt), notes: String::new() }
    }

    /// A command's two streams. They share the cap, and each is held to `max_stream_bytes`.
    pub fn command(stdout: Excerpt, stderr: Excerpt) -> Self {
        Self { source: Source::Command([stdout, stderr]), notes: String::new() }
    }

    /// A source that draws itself.
    pub fn drawn(source: impl Draw + 'static) -> Self {
        Self { source: Source::Drawn(Box::new(source)), notes: String::new() }
    }

    /// Adds a line of ours to the end of the result, inside its cap.
    pub fn note(&mut self, note: &str) {
        self.notes.extend([clean(note.as_bytes()).trim_end(), "\n"]);
    }

    /// If the tool's own text in `shown`, a rendering of this draft, imitates a note of the ledger's, adds a note that says
    /// so, before all others. Returns whether it did.
    pub fn expose_imitation(&mut self, shown: &Bounded) -> bool {
        use crate::ledger::{IMITATION, imitates};
        let is_new = !self.notes.starts_with(IMITATION) && imitates(shown.without_notes());
        if is_new {
            self.notes = format!("{IMITATION}\n{}", self.notes);
        }
        is_new
    }

    /// Adds a fact to the notice of [one text](Draft::text), where there is room for more than the totals.
    pub fn fact(&mut self, fact: String) {
        if let Source::Text(excerpt) = &mut self.source {
            excerpt.facts.push(fact);
        }
    }

    /// The fewest tokens in which it can still be truthful: its notes, and a notice with an id for each stream.
    pub fn least(&self, limits: &Limits) -> Tokens {
        let streams = match &self.source {
            Source::Command(streams) => {
                streams.iter().filter(|stream| stream.total_bytes().0 > 0).count().max(1)
            }
            _ => 1,
        };
        // The longest of the shortest notices, since what will be saved is not known yet.
        let local = [Saved::typical(), Saved::typical_partial()].map(Saved::local);
        let notice = [Saved::Nothing, Saved::typical_partial()]
            .into_iter()
            .chain(local.into_iter().filter(|_| limits.store.is_shared()))
            .map(|saved| limits.tokenizer.count(&Notice::new().saved(&saved).line()).0)
            .fold(0, u64::max);
        let joints =
            (streams - 1 + usize::from(!self.notes.is_empty())) as u64 * limits.tokenizer.count(JOINT).0;
        Tokens(notice * streams as u64 + joints) + limits.tokenizer.count(&self.notes)
    }

    /// Makes the result, at most `tokens` large. `save` is asked about each stream that loses something, and
    /// may be asked twice.
    pub fn render(
        &self,
        tokens: Tokens,
        limits: &Limits,
        by: &RecallBy,
        mut save: impl FnMut(Stream) -> Saved,
    ) -> Bounded {
        let room = Room { tokens, ..Room::of(limits) };
        let (excerpts, stream_bytes) = match &self.source {
            Source::Text(excerpt) => (std::slice::from_ref(excerpt), Bytes(u64::MAX)),
            Source::Command(streams) => (&streams[..], limits.max_stream_bytes),
            Source::Drawn(source) => return self.render_drawn(&**source, &room, limits, by),
        };
        let text = |at: usize| excerpts.get(at).map_or(Some(""), Excerpt::whole);
        if let (Some(stdout), Some(stderr)) = (text(0), text(1)) {
            let whole = Bounded::new(
                [stdout, stderr].map(|text| Page::whole(text.to_owned())),
                &self.notes,
                &room.tokenizer,
            );
            if within(&whole, &room, stream_bytes) {
                return whole;
            }
        }

        let (notes, shared) = self.notes_and_rest(&room, stream_bytes);
        let want = Want::of(&room);
        let mut cuts: [Option<Cut>; 2] = [None, None];
        let mut draw = |at: usize, room: Room| {
            let (stream, excerpt) = ([Stream::Stdout, Stream::Stderr][at], &excerpts[at]);
            let own_bytes =
                stream_bytes - Bytes(if at == 1 && !notes.is_empty() { notes.len() as u64 + 1 } else { 0 });
            cuts[at] = None;
            excerpt.draw_part(&Room { bytes: room.bytes.min(own_bytes), ..room }, want, by, || {
                let (total_bytes, total_lines) = (excerpt.total_bytes(), excerpt.total_lines());
                cuts[at].insert(Cut { stream, total_bytes, total_lines, saved: save(stream) }).saved.clone()
            })
        };
        let mut pages = [Page::default(), Page::default()];
        match [0, 1].map(|at| excerpts.get(at).map_or(0, |excerpt| excerpt.total_bytes().0)) {
            [_, 0] => pages[0] = draw(0, shared),
            [0, _] => pages[1] = draw(1, shared),
            [stdout, stderr] => {
                // The quieter stream may take half. What either leaves goes to the other.
                let (quiet, loud) = if stdout < stderr { (0, 1) } else { (1, 0) };
                let shared = shared.less(JOINT);
                pages[quiet] = draw(quiet, shared.scaled(0.5));
                pages[loud] = draw(loud, shared.less(&pages[quiet].to_string()));
                let loud_text = pages[loud].to_string();
                if pages[quiet].notice.is_some() && shared.scaled(WORTH_REDRAWING).fits(&loud_text) {
                    pages[quiet] = draw(quiet, shared.less(&loud_text));
                }
            }
        }
        seal(pages, cuts.into_iter().flatten().collect(), &notes, &room, stream_bytes)
    }

    fn render_drawn(&self, source: &dyn Draw, room: &Room, limits: &Limits, by: &RecallBy) -> Bounded {
        let (notes, rest) = self.notes_and_rest(room, Bytes(u64::MAX));
        let mut page = source.draw(&rest);
        let text = page.to_string();
        if clean(text.as_bytes()) != text || !rest.fits(&text) {
            let mut capture = Capture::new(limits);
            capture.push(page.body.text().as_bytes());
            let saved = page.cut.as_ref().map_or(Saved::Nothing, |cut| cut.saved.clone());
            let own = page.notice.as_ref().map(Notice::shortest);
            let rest = own.as_ref().map_or(rest.clone(), |notice| rest.less(&notice.line()));
            let cut = capture.finish(None).draw(&rest, by, || saved);
            page = Page { notice: cut.notice.or(own), body: cut.body, cut: page.cut };
        }
        let cuts = page.cut.take().into_iter().collect();
        seal([page, Page::default()], cuts, &notes, room, Bytes(u64::MAX))
    }

    /// The notes, and the room beside them. They come first, but leave room for the barest notice.
    fn notes_and_rest(&self, room: &Room, stream_bytes: Bytes) -> (String, Room) {
        if self.notes.is_empty() {
            return (String::new(), room.clone());
        }
        let most = Room { bytes: room.bytes.min(stream_bytes), ..room.clone() };
        let notes = most.less(&Notice::new().saved(&Saved::typical_partial()).line()).clip(&self.notes);
        (notes.to_owned(), room.less(notes).less(JOINT))
    }
}

/// Whether the result is within its caps, as one text and as two.
fn within(result: &Bounded, room: &Room, stream_bytes: Bytes) -> bool {
    let (stdout, stderr) = (result.stdout(), result.stderr());
    let apart = || {
        stdout.is_empty()
            || stderr.is_empty()
            || room.scaled(0.5).fits(result.text())
            || room.less(stdout).fits(stderr)
    };
    stdout.len().max(stderr.len()) <= stream_bytes.as_usize() && room.fits(result.text()) && apart()
}

/// Joins the parts. They were drawn to fit, but the cap must hold under any tokenizer, so it is checked.
fn seal(pages: [Page; 2], cuts: Vec<Cut>, notes: &str, room: &Room, stream_bytes: Bytes) -> Bounded {
    let shortest = pages.each_ref().map(|page| page.notice.as_ref().map(Notice::shortest));
    let mut result = Bounded::new(pages, notes, &room.tokenizer);
    let [stdout, stderr] = shortest;
    for notice in [stdout.or(stderr), Some(Notice::new()), None] {
        if within(&result, room, stream_bytes) {
            break;
        }
        result = Bounded::new([Page { notice, ..Page::default() }, Page::default()], "", &room.tokenizer);
        result.truncated = true;
    }
    result.cuts = cuts;
    result
}
