//! The size and the digest of each piece of a request. A history is sent again and again, so each piece is decoded and
//! counted once, and known afterwards by a hash of its bytes.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use tidegate::{Tokens, media_tokens};
use tidegate_core::json::unquote;
use tidegate_protocols::request::{Form, Part, Piece, Request, ToolResult};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128, xxh3_128_with_seed};

use super::memory::{Memory, key};
use super::naming::{Credentials, Names};
use crate::{Change, Gateway, Shares};

/// What a provider wraps round a block or a message.
const FRAMING: Tokens = Tokens(4);
/// The base64 in which an image's size is looked for. A photograph may have 64 KB of metadata before it.
const IMAGE_HEADER: usize = 96 << 10;
/// Rough rates for what cannot be counted. The provider's usage replaces them after one request.
const FILE_BYTES_A_TOKEN: u64 = 50;
const SEALED_BYTES_A_TOKEN: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Measure {
    /// Of the text, however it is escaped.
    pub digest: u128,
    /// Nothing for a result, whose size is remembered with it.
    tokens: Tokens,
}

/// An agent's latest request, in short.
pub(super) struct Sent {
    pieces: Vec<u32>,
    results: Vec<u32>,
}

pub(super) struct Survey {
    pub pieces: Vec<Measure>,
    /// For each result, a digest of its call and its text. Equal ones in one history are told apart by their order.
    pub results: Vec<u128>,
}

impl Survey {
    pub fn of(request: &Request, gateway: &Gateway) -> Self {
        let (mut results, mut repeats) = (Vec::with_capacity(request.results.len()), HashMap::new());
        let measure = |piece: &Piece| {
            let Form::Result(at) = piece.form else { return measure(piece, gateway) };
            let (result, text) = (&request.results[at], digest_of(&request.results[at], gateway));
            let call = if result.call_id.is_empty() { &result.tool } else { &result.call_id };
            let digest = text ^ xxh3_128_with_seed(call.as_bytes(), 1);
            let earlier: &mut u128 = repeats.entry(digest).or_default();
            results.push(digest.wrapping_add(std::mem::replace(earlier, *earlier + 1)));
            Measure { digest, tokens: Tokens(0) }
        };
        Self { pieces: request.pieces.iter().map(measure).collect(), results }
    }

    /// A digest of the opening's pieces that belong to `part`, from the last `most` on.
    pub fn opening(&self, request: &Request, part: Part, most: usize) -> u128 {
        let own = request.opening().iter().zip(&self.pieces).filter(|(piece, _)| piece.part == part);
        xxh3_128(
            &own.rev().take(most).flat_map(|(_, measure)| measure.digest.to_le_bytes()).collect::<Vec<_>>(),
        )
    }

    /// The size of each piece as it is sent on. A result that is not admitted yet has none.
    fn sizes(&self, request: &Request, memory: &Memory) -> impl Iterator<Item = (Part, Tokens)> {
        request.pieces.iter().zip(&self.pieces).map(|(piece, measure)| match piece.form {
            Form::Result(at) => (piece.part, memory.tokens(at).map_or(Tokens(0), |tokens| tokens + FRAMING)),
            _ => (piece.part, measure.tokens + FRAMING),
        })
    }

    pub fn shares(&self, request: &Request, memory: &Memory) -> Shares {
        let mut shares = Shares::default();
        self.sizes(request, memory).for_each(|(part, tokens)| shares.add(part, tokens));
        shares
    }

    /// Where `request` departs from the last that this process has seen of its agent.
    pub fn compare(
        &self,
        request: &Request,
        memory: &Memory,
        names: &Names,
        gateway: &Gateway,
        credentials: &Credentials,
    ) -> Option<Change> {
        let key = key("sent", &[names.run.as_bytes(), names.agent.as_bytes()]);
        let now = Arc::new(Sent {
            pieces: self.pieces.iter().map(|measure| measure.digest as u32).collect(),
            results: self.results.iter().map(|digest| *digest as u32).collect(),
        });
        let (before, size) =
            (gateway.caches.sent.get(&key), |sent: &Sent| sent.pieces.len() + sent.results.len());
        let growth = size(&now).saturating_sub(before.as_deref().map_or(0, size));
        gateway.caches.sent.put(key, now.clone(), growth * size_of::<u32>());
        // A shorter history that is otherwise the same is still in the provider's cache.
        let before = before.filter(|_| request.stored.is_none())?;
        let at = before.pieces.iter().zip(&now.pieces).position(|(old, new)| old != new)?;
        let piece = request.pieces[at];
        Some(Change {
            part: piece.part,
            message: piece.message,
            text: credentials.excerpt_of_json(piece.json),
            tokens: self.sizes(request, memory).skip(at).map(|(_, tokens)| tokens).sum(),
            dropped: before.results.iter().copied().filter(|old| !now.results.contains(old)).collect(),
        })
    }
}

fn cached(hash: u128, gateway: &Gateway, work_out: impl FnOnce() -> Measure) -> Measure {
    gateway.caches.measures.get(&hash).unwrap_or_else(|| {
        let measure = work_out();
        gateway.caches.measures.put(hash, measure, 0);
        measure
    })
}

fn measure(piece: &Piece, gateway: &Gateway) -> Measure {
    let (hash, size) = (xxh3_128(piece.json.as_bytes()), piece.json.len() as u64);
    match piece.form {
        Form::Image => cached(hash, gateway, || Measure { digest: hash, tokens: image_tokens(piece.json) }),
        Form::File => {
            Measure { digest: hash, tokens: Tokens(size / FILE_BYTES_A_TOKEN).max(media_tokens(&[])) }
        }
        Form::Sealed => Measure { digest: hash, tokens: Tokens(size / SEALED_BYTES_A_TOKEN) },
        _ => cached(hash, gateway, || {
            let text = unquote(piece.json).unwrap_or(piece.json.into());
            Measure { digest: xxh3_128(text.as_bytes()), tokens: gateway.limits().tokenizer.count(&text) }
        }),
    }
}

/// In every protocol an image's data is the longest string in its block, or the end of that if it is a `data:` URL.
fn image_tokens(block: &str) -> Tokens {
    let data = block.split(['"', ',']).max_by_key(|text| text.len()).unwrap_or_default();
    let start: Vec<_> = data.bytes().filter(|byte| *byte != b'\\').take(IMAGE_HEADER).collect();
    media_tokens(&BASE64_STANDARD.decode(start).unwrap_or_default())
}

/// A hash of a result's text as it is written. Each `purpose` has its own, apart from that of any other piece.
fn hash_of(result: &ToolResult, purpose: u64) -> u128 {
    let seed = |hash: u128| xxh3_64_with_seed(&hash.to_le_bytes(), purpose);
    result.written().fold(purpose.into(), |hash, json| xxh3_128_with_seed(json.as_bytes(), seed(hash)))
}

/// It is not counted yet, since it may be a flood.
fn digest_of(result: &ToolResult, gateway: &Gateway) -> u128 {
    let measure = || Measure { digest: xxh3_128(result.text().as_bytes()), tokens: Tokens(0) };
    cached(hash_of(result, 1), gateway, measure).digest
}

/// The size of a result that passes unchanged. Runs that branch from one history all bring the same.
pub(super) fn size_of_whole(result: &ToolResult, gateway: &Gateway) -> Tokens {
    let measure = || Measure { digest: 0, tokens: gateway.limits().tokenizer.count(&result.text()) };
    cached(hash_of(result, 2), gateway, measure).tokens
}

/// The start of what the user last said before the model's first turn.
pub(super) fn task(request: &Request, credentials: &Credentials) -> String {
    let said = request.opening().iter().rfind(|piece| (piece.part, piece.form) == (Part::User, Form::Text));
    said.map(|piece| credentials.excerpt_of_json(piece.json)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_priced_by_its_pixels_in_any_protocol() {
        let data = BASE64_STANDARD
            .encode([&b"GIF89a\xe8\x03\xee\x02"[..], &[0xff; 99]].concat())
            .replace('/', "\\/");
        let blocks = [
            format!(r#"{{"data":"{data}"}}"#),
            format!(r#"{{"url":"data:image/gif;base64,{data}"}}"#),
            r#"{"url":"https://a/b"}"#.into(),
        ];
        assert_eq!(blocks.map(|block| image_tokens(&block).0), [1000, 1000, 1600]);
    }
}
