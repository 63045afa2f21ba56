//! `search` and `list`: a walk finds the files, and their rows are shared out among folders to fit the result.

mod filter;
mod list;
mod listing;
mod matches;
mod scanner;
mod search;
mod skipped;
mod spread;
mod tree;
mod walk;

pub(crate) use list::List;
pub(crate) use search::Search;
