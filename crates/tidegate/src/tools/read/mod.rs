//! `read`: numbered lines, one definition, or the outline of a file.

mod notebook;
mod outline;
mod passage;
mod view;

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read as _};
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::recall::line_range;
use crate::tools::builtin::{Builtin, given};
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::{Filtered, Fingerprint, Kind, TextReader, secrets, without_keys};
use crate::tools::{Context, Fact, Reply};
use crate::{Grouped, Limits};
use notebook::Notebook;
use outline::{Found, Language, Source, Symbol};
use passage::{Passage, Wanted};
use view::View;

/// The most that is read of a file whose size is given as 0.
const UNSIZED_BYTES: u64 = 64 << 20;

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
            "Read a file as numbered lines. A source or Markdown file that does not fit gives its outline, in at \
             most {} tokens: then ask for a symbol or lines, which is far cheaper than paging. Files over {} have \
             no outline.",
            limits.max_outline_tokens, limits.max_outline_bytes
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
        let mut reader = TextReader::new(&file, if size == 0 { UNSIZED_BYTES } else { size }, |found| {
            kind.set(found);
            true
        });
        let mut text = without_keys(&mut reader, context.gate);
        if place.real.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb")) {
            text =
                Box::new(Filtered::new(text, |piece: &[u8], out: &mut Vec<u8>| notebook.filter(piece, out)));
        }
        let mut text = BufReader::with_capacity(size.clamp(8 << 10, 128 << 10) as usize, text);
        text.fill_buf().map_err(failed)?;
        secrets::check(context, &place, kind.get())?;
        if range.is_none() {
            refuse_binary(kind.get(), &path, size)?;
        }
        if let Some(fingerprint) = fingerprint {
            context.history.read(&place, fingerprint.map_err(failed)?);
        }

        let (symbol, outline) = (given(&self.symbol), self.outline == Some(true));
        let plain = range.is_none() && wanted.skip == 0;
        let language = match Language::of(&place.real) {
            Some(_) if size > limits.max_outline_bytes.0 => {
                Err(format!("is over {} (max_outline_bytes)", limits.max_outline_bytes))
            }
            language => language.ok_or_else(|| format!("is not {}", Language::NAMES)),
        };
        let no_outline =
            |why: &str| ToolError::new(format!("{path} {why}, so it has no outline; use search or lines"));
        let source = match language {
            Ok(language) if plain || outline || symbol.is_some() => {
                let mut bytes = Vec::with_capacity(size as usize);
                text.read_to_end(&mut bytes).map_err(failed)?;
                Some(Source::new(bytes, language, limits.parse_time, context.cancel))
            }
            Err(why) if outline || symbol.is_some() => return Err(no_outline(&why)),
            _ => None,
        };
        if let Some(source) = source.as_ref().filter(|_| outline || symbol.is_some()) {
            let symbols = source
                .symbols()
                .ok_or_else(|| no_outline("takes too much memory or time (parse_time) to parse"))?;
            if let Some(asked) = symbol {
                match &outline::named(symbols, asked, first..=last)[..] {
                    [] => return Err(unknown(symbols, asked, &path)),
                    [only] => wanted = Wanted { first: only.symbol.first, last: only.symbol.last, skip: 0 },
                    several => {
                        let (count, asked) = (Grouped(several.len() as u64).of("definition"), quoted(asked));
                        let rows = candidates(several);
                        return Ok(
                            context.say(format!("{count} match {asked}; read one by its lines:\n{rows}"))
                        );
                    }
                }
            }
        }

        let most = limits.max_output_bytes.as_usize();
        let passage = match &source {
            Some(source) => Passage::take(&source.bytes[..], wanted, most, context.cancel),
            None => Passage::take(&mut text, wanted, most, context.cancel),
        };
        let passage = passage.map_err(failed)?;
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
        let view = View {
            passage,
            size,
            by: context.gate.recalls_by().clone(),
            outline_tokens: limits.max_outline_tokens,
            only_outline: outline,
            is_symbol: symbol.is_some(),
            source,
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

fn unknown(symbols: &[Symbol], asked: &str, path: &str) -> ToolError {
    let similar = outline::similar(symbols, asked);
    let advice = match candidates(&similar[..similar.len().min(10)]) {
        rows if rows.is_empty() => "find it with search, or ask for the outline".to_owned(),
        rows => format!("use search, or one of these:\n{}", rows.trim_end()),
    };
    ToolError::new(format!("{path} has no definition {}; {advice}", quoted(asked)))
}
