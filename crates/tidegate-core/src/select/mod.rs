//! Choosing among the lines of a stream. docs/selection.md describes the method.

mod census;
mod choose;
mod diagnostics;
mod features;
mod headings;
mod lines;
mod log;
mod marks;
mod model;
mod ordered;
mod pool;
mod rarity;
mod reading;
mod stamps;
mod syntax;
mod tally;
mod thinning;
mod words;
mod worth;
mod writing;

pub(crate) use diagnostics::find as find_diagnostics;
pub(crate) use features::columns;
pub(crate) use headings::Headings;
pub(crate) use lines::{Entry, Lines};
pub(crate) use log::Log;
pub(crate) use marks::Marks;
pub(crate) use model::FITTED;
pub use model::{Model, START, TABLES, TESTS};
pub(crate) use ordered::{Data, Ordered};
pub(crate) use pool::Pool;
pub(crate) use rarity::{Rare, Rarity, kind_of};
pub(crate) use reading::{Reading, ends_in_duration, mix, starts_as_error};
pub(crate) use syntax::Syntax;
pub(crate) use worth::Run;
