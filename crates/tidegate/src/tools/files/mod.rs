//! What the file tools share: where they may go, and how a file's bytes become text for a model.

pub(crate) mod display;
mod encoding;
mod history;
pub(crate) mod lookalike;
mod reader;
mod roots;
pub(crate) mod secrets;

pub(crate) use encoding::Charset;
pub(crate) use history::{Fingerprint, ReadHistory};
pub(crate) use reader::{Filtered, Kind, TextReader, without_keys};
pub(crate) use roots::Place;
pub use roots::{RootError, Roots};
