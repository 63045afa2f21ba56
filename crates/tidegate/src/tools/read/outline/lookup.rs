//! Looking a symbol up by its name.

use super::Symbol;

/// A symbol with the names of those that hold it.
pub(crate) struct Found<'a> {
    pub symbol: &'a Symbol,
    pub within: Vec<&'a str>,
}

fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', ':', '#']).map(str::trim).filter(|part| !part.is_empty())
}

/// In lower case and without brackets, which a heading has or lacks as it is a link.
fn loose(name: &str) -> String {
    name.to_lowercase().replace(['[', ']'], "")
}

/// A name that is asked for, to be tried on each symbol alone as it is found.
pub(super) struct Sought<'a> {
    asked: &'a str,
    /// Its loose form, and that of its last part.
    whole: String,
    own: String,
}

impl<'a> Sought<'a> {
    pub fn new(asked: &'a str) -> Self {
        let asked = asked.trim().trim_end_matches("()");
        Self { asked, whole: loose(asked), own: loose(parts(asked).last().unwrap_or(asked)) }
    }

    /// Whether [`named`] may give `symbol`, which those `within` hold.
    pub fn may_name(&self, symbol: &Symbol, within: &[&str]) -> bool {
        names(self.asked, symbol, within, |a, b| loose(a) == loose(b))
    }

    pub fn resembles(&self, symbol: &Symbol) -> bool {
        loose(&symbol.title) == self.whole || loose(&symbol.name).contains(&self.own)
    }
}

fn names(asked: &str, symbol: &Symbol, within: &[&str], same: fn(&str, &str) -> bool) -> bool {
    if same(&symbol.name, asked) || same(&symbol.title, asked) {
        return true;
    }
    let mut wanted: Vec<_> = parts(asked).collect();
    let mut path: Vec<_> = within.iter().copied().chain([&*symbol.name]).flat_map(parts).collect();
    let is_own = wanted.pop().zip(path.pop()).is_some_and(|(wanted, own)| same(own, wanted));
    let mut path = path.into_iter();
    is_own && wanted.iter().all(|name| path.any(|part| same(part, name)))
}

/// The symbols that `asked` names: `close`, `Server.close`, `Server::close` or `fn close`.
pub(crate) fn named<'a>(symbols: &'a [Symbol], asked: &str) -> Vec<Found<'a>> {
    let Sought { asked, .. } = Sought::new(asked);
    let by = |same| select(symbols, |symbol, within| names(asked, symbol, within, same));
    let mut found = by(|a, b| a == b);
    if found.is_empty() {
        found = by(|a, b| loose(a) == loose(b));
    }
    // As in `var send = exports.send = function () {}`.
    found.dedup_by_key(|found| (found.symbol.first, found.symbol.last));
    if found.iter().any(|found| !found.symbol.declares) {
        found.retain(|found| !found.symbol.declares);
    }
    found
}

/// The symbols whose names hold the last part of `asked`.
pub(crate) fn similar<'a>(symbols: &'a [Symbol], asked: &str) -> Vec<Found<'a>> {
    let sought = Sought::new(asked);
    select(symbols, |symbol, _| sought.resembles(symbol))
}

fn select<'a>(symbols: &'a [Symbol], wanted: impl Fn(&Symbol, &[&str]) -> bool) -> Vec<Found<'a>> {
    let (mut within, mut ends, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for (index, symbol) in symbols.iter().enumerate() {
        while ends.pop_if(|end| *end < index).is_some() {
            within.pop();
        }
        if wanted(symbol, &within) {
            found.push(Found { symbol, within: within.clone() });
        }
        within.push(symbol.name.as_str());
        ends.push(index + symbol.inside);
    }
    found
}
