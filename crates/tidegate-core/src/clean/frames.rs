//! Text that ends in a bare CR: a progress bar's frames, or pieces of text in their own right.

use super::{Loss, Sink};

/// This many alike frames in a row are taken for a redraw.
const LONG_RUN: u64 = 8;

#[derive(Default)]
pub(super) struct Frames {
    /// The current run while it is short, and then only its last frame.
    held: Vec<String>,
    run: u64,
    /// Whether the sink's last piece is still open.
    open: bool,
}

/// Frames are alike if only digits, bar and spinner differ.
fn alike(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        // Frames mostly start alike, to the byte.
        let same = a.as_bytes().as_chunks::<8>().0.iter().zip(b.as_bytes().as_chunks::<8>().0);
        let same = 8 * same.take_while(|(a, b)| a == b).count();
        let [a, b] =
            [a, b].map(|frame| frame.as_bytes()[same..].iter().filter(|byte| byte.is_ascii_alphabetic()));
        return a.eq(b);
    }
    a.chars().filter(|c| c.is_alphabetic()).eq(b.chars().filter(|c| c.is_alphabetic()))
}

impl Frames {
    pub(super) fn feed(&mut self, text: &str, reduce: bool, sink: &mut impl Sink) {
        let mut from = 0;
        for cr in memchr::memchr_iter(b'\r', text.as_bytes()) {
            if text.as_bytes().get(cr + 1) == Some(&b'\n') {
                continue;
            }
            let before = &text[from..cr];
            let (lines, frame) =
                before.split_at(memchr::memrchr(b'\n', before.as_bytes()).map_or(0, |lf| lf + 1));
            self.settle(lines, sink);
            self.frame(frame, reduce, sink);
            from = cr + 1;
        }
        self.settle(&text[from..], sink);
    }

    fn frame(&mut self, frame: &str, reduce: bool, sink: &mut impl Sink) {
        if std::mem::take(&mut self.open) {
            sink.text(frame);
            return sink.end_piece();
        }
        // Blanks between two frames only wipe the first.
        if frame.is_empty() || (self.run > 0 && frame.trim_ascii().is_empty()) {
            return;
        }
        if self.held.last().is_some_and(|last| !reduce || !alike(last, frame)) {
            self.flush(sink);
        }
        self.run += 1;
        if self.run >= LONG_RUN {
            self.held.clear();
        }
        self.held.push(frame.to_owned());
    }

    /// Passes on text without a bare CR. Its first line may be the last frame of the run.
    fn settle(&mut self, text: &str, sink: &mut impl Sink) {
        let Some(first) = text.lines().next() else { return };
        match self.held.last() {
            Some(_) if first.is_empty() => self.release(sink),
            Some(last) if self.run + 1 >= LONG_RUN && alike(last, first) => {
                self.held.clear();
                sink.loss(Loss::Frames(std::mem::take(&mut self.run)));
            }
            _ => self.flush(sink),
        }
        sink.text(text);
        self.open = !text.ends_with('\n');
    }

    /// Passes on what is held, leaving the last piece open.
    fn release(&mut self, sink: &mut impl Sink) {
        if self.run >= LONG_RUN {
            sink.loss(Loss::Frames(self.run - 1));
        }
        for (nth, frame) in self.held.drain(..).enumerate() {
            if nth > 0 {
                sink.end_piece();
            }
            sink.text(&frame);
        }
        self.run = 0;
    }

    pub(super) fn flush(&mut self, sink: &mut impl Sink) {
        if self.run > 0 {
            self.release(sink);
            sink.end_piece();
        }
        self.open = false;
    }
}
