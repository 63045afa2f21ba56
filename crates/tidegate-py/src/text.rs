//! Python's `str` and `bytes` as a stream of bytes.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice, PyString};

/// Work on less than this is over sooner than the GIL could be won back from another thread.
pub const BRIEF: usize = 2048;
/// Bytes between two looks for Ctrl-C.
const PIECE: usize = 16 << 20;
/// Characters that are encoded at a time, so that a large `str` is never copied whole.
const ENCODED_PIECE: usize = 256 << 10;

/// The bytes of a brief `str` or `bytes`, where they can be borrowed.
pub fn brief<'a>(data: &'a Bound<'_, PyAny>) -> Option<&'a [u8]> {
    match data.cast::<PyString>() {
        Ok(text) if text.len().ok()? < BRIEF => text.to_str().ok().map(str::as_bytes),
        Ok(_) => None,
        Err(_) => Some(data.cast::<PyBytes>().ok()?.as_bytes()).filter(|bytes| bytes.len() < BRIEF),
    }
}

/// Hands all of `data` to `take`, which runs detached.
pub fn feed(data: &Bound<'_, PyAny>, mut take: impl FnMut(&[u8]) + Send) -> PyResult<()> {
    let py = data.py();
    let mut pass = |bytes: &[u8]| {
        bytes.chunks(PIECE).try_for_each(|piece| {
            py.detach(|| take(piece));
            py.check_signals()
        })
    };
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return pass(bytes.as_bytes());
    }
    let Ok(text) = data.cast::<PyString>() else {
        return Err(PyTypeError::new_err(format!("expected str or bytes, not {}", data.get_type().name()?)));
    };
    // An ASCII string is its own UTF-8.
    if text.call_method0(intern!(py, "isascii"))?.is_truthy()? {
        return pass(text.to_str()?.as_bytes());
    }
    (0..text.len()?).step_by(ENCODED_PIECE).try_for_each(|start| {
        let piece = text.get_item(PySlice::new(py, start as isize, (start + ENCODED_PIECE) as isize, 1))?;
        // A lone surrogate becomes invalid UTF-8, which a result replaces and a save keeps.
        let encoded = piece.call_method1(intern!(py, "encode"), ("utf-8", "surrogatepass"))?;
        pass(encoded.cast::<PyBytes>()?.as_bytes())
    })
}
