//! `read`: numbered lines, one definition, or the outline of a file.

mod notebook;
mod outline;
mod passage;
mod view;

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::recall::line_range;
use crate::tools::builtin::{Builtin, given};
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::{Filtered, Fingerprint, Kind, TextReader, secrets, without_keys};
use crate::tools::{Context, Fact, Reply};
use crate::{Grouped, Limits};
use notebook::Notebook;
use outline::{Found, Outline, Outliner};
use passage::{Passage, Wanted};
use view::{Overview, View};

/// The most that is read of a file whose size is given as 0.
const UNSIZED_BYTES: u64 = 64 << 20;
/// What is asked for is compared with every definition. Names are cut at 200 bytes, and a path has a few.
const LONGEST_SYMBOL: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Read {
    path: String,
    /// A range such as 10:80, from 1 and inclusive.
    lines: Option<String>,
    /// Give just this definition or heading, such as parse or Server.close.
    symbol: Option<String>,
    /// Give the definitions with their ranges, within lines if given.
    outline: Option<bool>,
    /// Start at this byte of the first line, to page through a huge line.
    column: Option<u64>,
}

impl Builtin for Read {
    const NAME: &str = "read";

    fn describe(limits: &Limits) -> String {
        format!(
            "Read a file as numbered lines. Source in any language, or Markdown, that does not fit gives its outline, \
             in at most {} tokens: then ask for a symbol or lines, which is far cheaper than paging.",
            limits.max_outline_tokens
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let limits = context.gate.limits();
        let range = given(&self.lines)
            .map(line_range)
            .transpose()
            .map_err(|error| ToolError::new(error.to_string()))?;
        let (first, last) = range.clone().map_or((1, u64::MAX), RangeInclusive::into_inner);
        let mut wanted = Wanted { first, last, skip: self.column.unwrap_or(1).saturating_sub(1) };
        let place = context.roots.place(&self.path)?;
        let (path, failed) = (quoted(&place.shown), |error| place.error(error));
        let (file, metadata) = place.open()?;
        let size = metadata.len();
        // Taken first, so that a change during the read counts as unseen.
        let fingerprint = context.allow.write.then(|| Fingerprint::of(&file, &metadata));
        let (kind, mut notebook) = (Cell::new(Kind::Text), Notebook::default());
        // A file that grows must not keep us reading. One that claims no size, as in /proc, may still hold text.
        let (end, capacity) =
            (if size == 0 { UNSIZED_BYTES } else { size }, size.clamp(8 << 10, 128 << 10) as usize);
        let mut reader = TextReader::new(&file, end, |found| {
            kind.set(found);
            true
        });
        let mut text = without_keys(&mut reader, context.gate);
        if place.real.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb")) {
            text =
                Box::new(Filtered::new(text, |piece: &[u8], out: &mut Vec<u8>| notebook.filter(piece, out)));
        }
        let mut text = BufReader::with_capacity(capacity, text);
        text.fill_buf().map_err(failed)?;
        secrets::check(context, &place, kind.get())?;
        if range.is_none() {
            refuse_binary(kind.get(), &path, size)?;
        }
        if let Some(fingerprint) = fingerprint {
            context.history.read(&place, fingerprint.map_err(failed)?);
        }

        let (symbol, only_outline) = (given(&self.symbol), self.outline == Some(true));
        if let Some(asked) = symbol.filter(|asked| asked.len() > LONGEST_SYMBOL) {
            return Err(ToolError::new(format!("symbol {} is too long; give only its name", quoted(asked))));
        }
        let outliner = Outliner::new(&place.real, size, limits, context.cancel);
        let reopen = || {
            BufReader::with_capacity(
                capacity,
                without_keys(TextReader::new(&file, end, |_| true), context.gate),
            )
        };
        let outline = |lines, name: Option<&str>| {
            let found = outliner.outline(reopen, &outline::Wanted { lines, name: name.map(str::to_owned) });
            if context.cancel.is_cancelled() { Err(ToolError::cancelled()) } else { found.map_err(failed) }
        };
        if let Some(asked) = symbol {
            let outline = outline(first..=last, symbol)?;
            match &outline::named(&outline.symbols, asked)[..] {
                [] => return Err(unknown(&outline, asked, &path)),
                [only] => wanted = Wanted { first: only.symbol.first, last: only.symbol.last, skip: 0 },
                several => {
                    let (count, asked) = (Grouped(several.len() as u64).of("definition"), quoted(asked));
                    let (over, rows) = (if outline.overflowed { "Over " } else { "" }, candidates(several));
                    return Ok(
                        context.say(format!("{over}{count} match {asked}; read one by its lines:\n{rows}"))
                    );
                }
            }
        }

        let most = if only_outline { 0 } else { limits.max_output_bytes.as_usize() };
        let passage = Passage::take(&mut text, wanted, most, context.cancel).map_err(failed)?;
        drop(text);
        let passage = passage.omitting(notebook.omitted);
        if context.cancel.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        let (total_lines, lines) = (passage.total, passage.wanted.first..=passage.wanted.last);
        let fact = Fact::Read { path: place.real.clone(), lines, total_lines };
        if total_lines == 0 {
            return Ok(context.say("[empty file]\n").with(fact));
        }
        if wanted.first > total_lines {
            let total = Grouped(total_lines).of("line");
            return Err(ToolError::new(format!("{path} has {total}; ask for lines within 1:{total_lines}")));
        }
        let overview = match range.is_none() && wanted.skip == 0 && symbol.is_none() {
            _ if only_outline => Overview::Only(outline(wanted.first..=wanted.last, None)?),
            false => Overview::None,
            true if passage.is_whole() => Overview::Later(outliner, OnceLock::new()),
            true => outliner
                .overview(passage.text(), reopen)
                .map_err(failed)?
                .map_or(Overview::None, Overview::Made),
        };
        if context.cancel.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        let view = View {
            passage,
            size,
            by: context.gate.recalls_by().clone(),
            outline_tokens: limits.max_outline_tokens,
            is_symbol: symbol.is_some(),
            overview,
        };
        let mut reply = context.draw(view).with(fact);
        if reader.charset.is_legacy() {
            reply.pending.note(format!("[encoding: {}, by its bytes]", reader.charset.name()));
        }
        Ok(reply)
    }
}

fn refuse_binary(kind: Kind, path: &str, size: u64) -> Result<(), ToolError> {
    let size = Grouped(size).of("byte");
    Err(ToolError::new(match kind {
        Kind::Binary => format!("{path} is binary, {size}; give lines to see it as text anyway"),
        Kind::Pdf => format!("{path} is a PDF, {size}; get its text with a command such as pdftotext"),
        Kind::Text | Kind::Credentials => return Ok(()),
    }))
}

fn candidates(found: &[Found]) -> String {
    let row = |Found { symbol, within }: &Found| {
        let within = if within.is_empty() { String::new() } else { format!(" in {}", within.join(".")) };
        format!("{}-{} {}{within}\n", symbol.first, symbol.last, symbol.title)
    };
    found.iter().map(row).collect()
}

fn unknown(outline: &Outline, asked: &str, path: &str) -> ToolError {
    let similar = outline::similar(&outline.symbols, asked);
    let advice = match candidates(&similar[..similar.len().min(10)]) {
        rows if rows.is_empty() => "find it with search, or ask for the outline".to_owned(),
        rows => format!("use search, or one of these:\n{}", rows.trim_end()),
    };
    let how = if outline.by_indentation { " that its indentation shows" } else { "" };
    ToolError::new(format!("{path} has no definition {}{how}; {advice}", quoted(asked)))
}
