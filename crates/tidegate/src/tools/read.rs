//! `read`: numbered lines, one definition, or the outline of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::time::Instant;

use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Tool, given};
use super::error::{ToolError, quoted};
use super::outline::{self, Found, Language, Symbol};
use super::passage::{Passage, Wanted};
use super::view::{Syntax, View};
use super::{Context, Fact, Reply};
use crate::{Cancel, Grouped, Limits, line_range};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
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

impl Tool for Read {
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
        let range = given(&self.lines).map(line_range).transpose().map_err(ToolError::new)?;
        let (first, last) = range.clone().map_or((1, u64::MAX), RangeInclusive::into_inner);
        let mut wanted = Wanted { first, last, skip: self.column.unwrap_or(1).saturating_sub(1) };
        let place = context.roots.place(&self.path)?;
        let (path, failed) = (quoted(&place.shown), |error| place.error(error));
        let (file, metadata) = place.open()?;
        let size = metadata.len();
        let mut text = decoded(file, size);
        if range.is_none() && text.fill_buf().map_err(failed)?.iter().take(8192).any(|byte| *byte == 0) {
            let size = Grouped(size).of("byte");
            return Err(ToolError::new(format!(
                "{path} is binary, {size}; give lines to see it as text anyway"
            )));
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
                let (limits, cancel) = (limits.clone(), context.cancel.clone());
                Some(Source { bytes, language, limits, cancel, symbols: OnceLock::new() })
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
            None => Passage::take(text, wanted, most, context.cancel),
        };
        let passage = passage.map_err(failed)?;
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
            syntax: Syntax::of(context.gate),
            outline_tokens: limits.max_outline_tokens,
            only_outline: outline,
            is_symbol: symbol.is_some(),
            source,
        };
        Ok(context.draw(view).with(fact))
    }
}

/// The file as UTF-8 if it has a byte-order mark, and otherwise as it is.
fn decoded(file: File, size: u64) -> impl BufRead {
    // A file that grows must not keep us reading. One that claims no size, as in /proc, may still hold text.
    let file = file.take(if size == 0 { 64 << 20 } else { size });
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    BufReader::with_capacity(size.clamp(8 << 10, 128 << 10) as usize, Filling(decoder))
}

/// The decoder's first read gives only the bytes in which it looked for a mark: too few to tell binary by.
struct Filling<R>(R);

impl<R: io::Read> io::Read for Filling<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        Ok(if (1..4).contains(&length) { length + self.0.read(&mut buffer[length..])? } else { length })
    }
}

/// A file that may have an outline, which is made only when it is needed.
pub(super) struct Source {
    bytes: Vec<u8>,
    language: Language,
    limits: Limits,
    cancel: Cancel,
    symbols: OnceLock<Option<Vec<Symbol>>>,
}

impl Source {
    pub fn symbols(&self) -> Option<&[Symbol]> {
        let parse = || {
            let start = Instant::now();
            let give_up = || self.cancel.is_cancelled() || start.elapsed() > self.limits.parse_time;
            self.language.symbols(&String::from_utf8_lossy(&self.bytes), &give_up)
        };
        self.symbols.get_or_init(parse).as_deref()
    }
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
