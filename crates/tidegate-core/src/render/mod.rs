//! The one cutter: excerpts and notes go in, and a result within its caps comes out.

mod bounded;
mod notice;
mod room;
mod sheet;

pub use bounded::{Bounded, Cut, Stream};
pub(crate) use notice::Offer;
pub use notice::{RecallBy, Saved};
use notice::{Wording, notice};
pub use room::Room;
pub(crate) use room::largest;
pub(crate) use sheet::{Body, GAP_MARKER, Place, Sheet};

use crate::{Bytes, Capture, Excerpt, Limits, Tokens, clean};

/// How every cut result starts.
pub const NOTICE_START: &str = "[tidegate truncated: true";
/// How every gap marker and every summary line of ours starts.
pub const MARKER_START: &str = "[... ";

/// What a [`Draw`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The text, with its own notice if it has one.
    pub text: String,
    /// Whether it leaves out part of what was asked for.
    pub truncated: bool,
    /// What the source itself has saved for recall.
    pub cut: Option<Cut>,
}

impl Page {
    /// A page that leaves something out, and starts with a notice that says so.
    pub fn part(text: String) -> Self {
        Self { truncated: true, ..text.into() }
    }
}

impl From<String> for Page {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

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

impl Excerpt {
    /// The whole text if it fits; else a notice and the best part. `save` is called only in that case.
    pub fn draw(&self, room: &Room, by: &RecallBy, save: impl FnOnce() -> Saved) -> Page {
        if let Some(whole) = self.whole().filter(|whole| room.fits(whole)) {
            return whole.to_owned().into();
        }
        let saved = save();
        let head = |body: &Body, wording| notice(self, body, &saved, by, wording);
        let empty = Body { lines: Some(self.total_lines()), ..Body::default() };
        let wording = match () {
            () if room.scaled(0.55).fits(&head(&empty, Wording::Full)) => Wording::Full,
            () if room.scaled(0.9).fits(&head(&empty, Wording::Short)) => Wording::Short,
            () => Wording::Bare,
        };
        let mut inner = room.less(&head(&empty, wording));
        // Lines are priced one by one and markers by a sample, so the sum can be a little off.
        for attempt in 0..8 {
            let body = self.shape().draw(&inner);
            let text = head(&body, wording) + &body.text;
            if room.fits(&text) {
                return Page::part(text);
            }
            let over = |used: u64, cap: u64| used.saturating_sub(cap) << attempt;
            inner.tokens -= Tokens(over(room.tokenizer.count(&text).0, room.tokens.0));
            inner.bytes -= Bytes(over(text.len() as u64, room.bytes.0));
        }
        let alone = head(&Body::default(), wording.min(Wording::Short));
        Page::part(room.clip(&alone).to_owned())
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

    /// Its notes, each on a line.
    pub fn notes(&self) -> &str {
        &self.notes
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
            let whole = Bounded::new(stdout, stderr, &self.notes, &room.tokenizer);
            if within(&whole, &room, stream_bytes) {
                return whole;
            }
        }

        let (notes, shared) = self.notes_and_rest(&room, stream_bytes);
        let mut cuts: [Option<Cut>; 2] = [None, None];
        let mut draw = |at: usize, room: Room| {
            let (stream, excerpt) = ([Stream::Stdout, Stream::Stderr][at], &excerpts[at]);
            let own_bytes =
                stream_bytes - Bytes(if at == 1 && !notes.is_empty() { notes.len() as u64 + 1 } else { 0 });
            cuts[at] = None;
            excerpt.draw(&Room { bytes: room.bytes.min(own_bytes), ..room }, by, || {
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
                pages[loud] = draw(loud, shared.less(&pages[quiet].text));
                if pages[quiet].truncated && shared.scaled(0.45).fits(&pages[loud].text) {
                    pages[quiet] = draw(quiet, shared.less(&pages[loud].text));
                }
            }
        }
        seal(&pages, cuts.into_iter().flatten().collect(), &notes, &room, stream_bytes)
    }

    fn render_drawn(&self, source: &dyn Draw, room: &Room, limits: &Limits, by: &RecallBy) -> Bounded {
        let (notes, rest) = self.notes_and_rest(room, Bytes(u64::MAX));
        let mut page = source.draw(&rest);
        if clean(page.text.as_bytes()) != page.text || !rest.fits(&page.text) {
            let mut capture = Capture::new(limits);
            capture.push(page.text.as_bytes());
            let cut = capture.finish(None).draw(&rest, by, || Saved::Nothing);
            page = Page { text: cut.text, truncated: cut.truncated || page.truncated, ..page };
        }
        let cuts = page.cut.take().into_iter().collect();
        seal(&[page, Page::default()], cuts, &notes, room, Bytes(u64::MAX))
    }

    /// The notes, and the room beside them. They come first, but leave room for the barest notice.
    fn notes_and_rest(&self, room: &Room, stream_bytes: Bytes) -> (String, Room) {
        if self.notes.is_empty() {
            return (String::new(), room.clone());
        }
        let most = Room { bytes: room.bytes.min(stream_bytes), ..room.clone() };
        let notes = most
            .less("[tidegate truncated: true | only partly saved | recall k3f9x2m7qa4dz]\n")
            .clip(&self.notes);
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
fn seal(pages: &[Page; 2], cuts: Vec<Cut>, notes: &str, room: &Room, stream_bytes: Bytes) -> Bounded {
    let mut result = Bounded::new(&pages[0].text, &pages[1].text, notes, &room.tokenizer);
    result.truncated = pages.iter().any(|page| page.truncated);
    if !within(&result, room, stream_bytes) {
        result = Bounded::new(room.clip(&format!("{NOTICE_START}]\n")), "", "", &room.tokenizer);
        result.truncated = true;
    }
    result.cuts = cuts;
    result
}
