//! Choosing the lines of a log that explain it.

mod choose;
mod features;
mod lines;
mod log;
mod marks;
mod model;
mod pool;
mod stamps;
mod tally;
mod words;

pub(crate) use features::columns;
pub(crate) use lines::{Entry, Lines};
pub(crate) use log::Log;
pub(crate) use marks::{Marks, Reading};
pub(crate) use model::FITTED;
pub use model::{Model, Table};
pub(crate) use pool::Pool;
