//! Choosing the lines of a log that explain it.

mod choose;
mod lines;
mod log;
mod marks;
mod pool;
mod tally;
mod words;

pub(crate) use lines::Lines;
pub(crate) use log::Log;
pub(crate) use marks::Reading;
pub(crate) use pool::Pool;
