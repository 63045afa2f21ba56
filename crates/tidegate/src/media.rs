//! What an image or another attachment adds to a request.

use crate::Tokens;

/// Claude's rate, which is the dearest of the large providers.
const PIXELS_PER_TOKEN: u64 = 750;
/// Providers charge a least amount for an image, and scale a large one down.
const SMALLEST: u64 = 85;
const LARGEST: u64 = 4800;
/// A screenshot, or one page of a document.
const UNKNOWN: Tokens = Tokens(1600);

/// An upper estimate of the tokens of an image, from the size in its header. Anything else, such as a document or no
/// bytes at all for a link, is taken for one screenshot until the provider's usage says better.
///
/// ```
/// use tidegate::{Tokens, media_tokens};
///
/// let gif = b"GIF89a\xe8\x03\xee\x02\x00\x00\x00"; // 1,000 by 750 pixels
/// assert_eq!([media_tokens(gif), media_tokens(b"")], [Tokens(1000), Tokens(1600)]);
/// ```
pub fn media_tokens(bytes: &[u8]) -> Tokens {
    imagesize::blob_size(bytes).map_or(UNKNOWN, |image| {
        let pixels = (image.width as u64).saturating_mul(image.height as u64);
        Tokens(pixels.div_ceil(PIXELS_PER_TOKEN).clamp(SMALLEST, LARGEST))
    })
}
