//! A contiguous part of a saved output, and where the next page starts.

use super::{Call, RecallError, Request, Selector};
use crate::store::Window;
use crate::{Draw, Grouped, Notice, Page, Room, clean, safe_cut, sizing};

/// Pages are sized in steps of this many bytes, which saves most of the token counts.
const STEP: usize = 16;

pub(super) struct Pager {
    /// The first bytes of the span, or its last ones for `tail`.
    raw: Vec<u8>,
    /// The place of `raw`, and of the span's first byte.
    at: Window<'static>,
    first: Window<'static>,
    /// Where the span goes on after a gap in the save that `raw` stops at.
    after_gap: Option<Window<'static>>,
    end: u64,
    from_end: bool,
    span: super::Span,
    lines: Option<u64>,
    numbered: bool,
    call: Call,
}

impl Pager {
    pub(super) fn gather(request: &Request, selector: &Selector) -> Result<Self, RecallError> {
        let (from_end, numbered) = (selector.tail.is_some(), selector.line_numbers);
        let (mut raw, mut at, mut first, mut after_gap, mut end) = (Vec::new(), Window::START, None, None, 0);
        let (most, gap) = (request.most as u64 + 1, request.output.stored.gap());
        let (lead, trail) = if from_end { (1, most) } else { (most, 1) };
        request.scan_ends(lead, trail, |window| {
            let place = Window { bytes: &[], ..window };
            let jumped = first.is_some() && window.offset != end;
            if first.is_none() || (from_end && jumped) {
                (at, raw) = (place, Vec::new());
            } else if jumped && window.offset >= gap.start && at.offset + raw.len() as u64 == end {
                after_gap = Some(place);
            }
            first.get_or_insert(place);
            if from_end && raw.len() > 2 * request.most {
                let old = safe_cut(&raw[..raw.len() - request.most]);
                at = at.after(&raw[..old]);
                raw.drain(..old);
            }
            if from_end || (raw.len() <= request.most && at.offset + raw.len() as u64 == window.offset) {
                raw.extend_from_slice(window.bytes);
            }
            end = window.offset + window.bytes.len() as u64;
        })?;
        Ok(Self {
            raw,
            at,
            first: first.unwrap_or(at),
            after_gap,
            end,
            from_end,
            span: request.span.clone(),
            lines: request.lines,
            numbered,
            call: if numbered { request.call().numbered() } else { request.call() },
        })
    }

    /// `raw`, which starts in line `first`, as it is shown.
    fn text(&self, raw: &[u8], first: u64) -> String {
        if !self.numbered {
            return clean(raw).into_owned();
        }
        let lines = raw.split_inclusive(|&byte| byte == b'\n').zip(first..);
        lines.map(|(line, number)| format!("{number}:{}", clean(line))).collect()
    }

    fn page(&self, from: usize, to: usize, terse: bool) -> Page {
        let (start, shown) = (self.at.after(&self.raw[..from]), &self.raw[from..to]);
        let next = start.after(shown);
        let (word, (selector, range)) = if !self.from_end {
            (
                "next",
                self.span.rest(
                    self.after_gap.as_ref().filter(|_| to == self.raw.len()).unwrap_or(&next),
                    self.end,
                ),
            )
        } else if start.starts_line && start.line > self.first.line {
            ("before it", ("lines", format!("{}:{}", self.first.line, start.line - 1)))
        } else {
            ("before it", ("bytes", format!("{}:{}", self.first.offset, start.offset)))
        };
        let of = self.lines.map(|lines| format!(" of {}", Grouped(lines))).unwrap_or_default();
        let notice = Notice::new().way_on(format!("{word}: {}", self.call.with(selector, range)));
        let notice = match start.starts_line && next.starts_line {
            _ if terse => notice,
            true => notice.fact(format!("lines {}-{}{of}", start.line, next.line - 1)),
            false => {
                notice.fact(format!("bytes {}:{}, from line {}{of}", start.offset, next.offset, start.line))
            }
        };
        Page::part(notice, self.text(shown, start.line))
    }

    /// The page with about `steps` steps of text.
    fn sized(&self, steps: usize, terse: bool) -> Page {
        let (len, most) = (self.raw.len(), steps * STEP);
        if most >= len {
            self.page(0, len, terse)
        } else if self.from_end {
            let next_line =
                memchr::memchr(b'\n', &self.raw[len - most..len.saturating_sub(1).max(len - most)]);
            let in_line = || (len - most..len).find(|&at| self.raw[at] & 0xc0 != 0x80).unwrap_or(len);
            self.page(next_line.map_or_else(in_line, |lf| len - most + lf + 1), len, terse)
        } else {
            self.page(0, safe_cut(&self.raw[..most]), terse)
        }
    }
}

impl Draw for Pager {
    fn draw(&self, room: &Room) -> Page {
        if self.at.offset == self.first.offset && self.at.offset + self.raw.len() as u64 == self.end {
            let whole = self.text(&self.raw, self.at.line);
            if room.fits(&whole) {
                return Page::whole(whole);
            }
        }
        let terse = !room.scaled(0.6).fits(&self.sized(1, false).to_string());
        let steps =
            sizing::most(room, self.raw.len().div_ceil(STEP), |steps| self.sized(steps, terse).to_string());
        self.sized(steps.max(1), terse)
    }
}
