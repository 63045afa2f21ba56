//! The ids of saved outputs.
//!
//! A notice holds a random id, and its tokens count against the cap. If ids differed in cost, the same input would
//! keep different lines from run to run. So only those are used that cost the same: about 2^61 of them.

use crate::Tokenizer;

const LENGTH: usize = 13;
/// Without the letters that look like digits.
const LETTERS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// Every id costs what this one does. Its counts of tokens and of digits are common: one id in 18 has them.
pub(crate) const TYPICAL_ID: &str = "kf3xm9qa2dz7w";

/// Whether `text` has the form of an id.
pub fn is_id(text: &str) -> bool {
    text.len() == LENGTH && text.bytes().all(|byte| LETTERS.contains(&byte))
}

/// The first id that `random` bytes spell. About one in 200 bytes completes one.
pub fn id_from(random: &[u8]) -> Option<String> {
    // Gemini counts digits one by one. In a notice a space stands before the id.
    let digits = |id: &str| id.bytes().filter(u8::is_ascii_digit).count();
    let tokens = |id: &str| Tokenizer::O200k.count(&[" ", id].concat());
    let spelled =
        |bytes: &[u8]| bytes.iter().map(|byte| char::from(LETTERS[usize::from(byte % 32)])).collect();
    let (wanted_digits, wanted_tokens) = (digits(TYPICAL_ID), tokens(TYPICAL_ID));
    random
        .chunks_exact(LENGTH)
        .map(spelled)
        .find(|id: &String| digits(id) == wanted_digits && tokens(id) == wanted_tokens)
}
