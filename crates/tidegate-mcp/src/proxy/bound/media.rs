//! Images, audio and other binary data, which pass whole or not at all.

use std::borrow::Cow;
use std::cell::OnceCell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use tidegate::{Bytes, Cut, Gate, Grouped, Limits, Notice, Room, Stream, count_newlines};

use super::{Losses, Shown};
use crate::wire::json::unquote;

/// The media that one result may still hold.
pub(super) struct Allowance<'a> {
    limits: &'a Limits,
    bytes: Bytes,
    blocks: usize,
}

impl<'a> Allowance<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, bytes: limits.max_media_bytes, blocks: limits.max_media_blocks }
    }

    /// Counts in the data in a JSON string, or says why it cannot pass.
    pub fn admit<'d>(&mut self, json: &'d str, mime: Cow<'d, str>) -> Result<(), Refused<'d>> {
        let Limits { max_media_bytes, max_media_blocks, max_image_side, .. } = self.limits;
        let text = unquote(json).unwrap_or(json.into());
        let size = Bytes((text.trim_end_matches('=').len() * 3 / 4) as u64);
        let why = if self.blocks == 0 {
            format!("past the first {max_media_blocks} (max_media_blocks)")
        } else if size > self.bytes {
            format!("over {max_media_bytes} in one result (max_media_bytes)")
        } else if let Some(image) = imagesize::blob_size(&decode(json))
            .ok()
            .filter(|image| image.width.max(image.height) > *max_image_side)
        {
            format!("{}x{} pixels, over {max_image_side} a side (max_image_side)", image.width, image.height)
        } else {
            self.bytes -= size;
            self.blocks -= 1;
            return Ok(());
        };
        Err(Refused::new(json, mime, why))
    }
}

/// The bytes in a JSON string of base64. What is not base64 stays as it is.
fn decode(json: &str) -> Vec<u8> {
    let mut text = unquote(json).unwrap_or(json.into());
    if text.contains('\n') {
        text.to_mut().retain(|c| c != '\n' && c != '\r');
    }
    BASE64.decode(&*text).unwrap_or_else(|_| unquote(json).unwrap_or(json.into()).into_owned().into_bytes())
}

/// Data that is saved, and replaced by a reference.
pub(super) struct Refused<'a> {
    json: &'a str,
    mime: Cow<'a, str>,
    why: String,
    saved: OnceCell<Cut>,
}

impl<'a> Refused<'a> {
    pub fn new(json: &'a str, mime: Cow<'a, str>, why: String) -> Self {
        Self { json, mime, why, saved: OnceCell::new() }
    }

    pub fn reference(&self, gate: &Gate, room: &Room, losses: &mut Losses) -> Shown<'static> {
        let cut = self.saved.get_or_init(|| {
            let bytes = decode(self.json);
            let total_lines =
                count_newlines(&bytes) + u64::from(bytes.last().is_some_and(|last| *last != b'\n'));
            Cut {
                stream: Stream::Stdout,
                total_bytes: Bytes(bytes.len() as u64),
                total_lines,
                saved: gate.save(bytes),
            }
        });
        // The type is the server's word, and the notice is ours.
        let plain = |c: char| c.is_ascii_alphanumeric() || "/+-.".contains(c);
        let mime = Some(&*self.mime).filter(|mime| (1..80).contains(&mime.len()) && mime.chars().all(plain));
        let what = format!("{} of {} bytes not shown", mime.unwrap_or("data"), Grouped(cut.total_bytes.0));
        let full = Notice::new().fact(format!("{what}: {}", self.why)).recall(
            &cut.saved,
            gate.recalls_by(),
            &[("bytes", "A:B")],
        );
        let notice = if room.fits(&full.line()) { full } else { full.shortest() };
        losses.add(Some(&notice), std::slice::from_ref(cut));
        Shown::of_notice(&notice)
    }
}
