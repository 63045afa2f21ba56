//! The list in a result: content blocks, a resource's contents, or an error's message as a list of one.

use std::borrow::Cow;
use std::io::{BufWriter, Write};
use std::rc::Rc;

use tidegate::{Gate, Marker, Notice, Pending, Room};

use super::media::{Allowance, Refused};
use super::source::Source;
use super::{Losses, Shown, left_by, less_tokens};
use crate::wire::json::{Json, Object, quote, unquote};

/// Blocks are cut one by one only if so few need it. Each costs a notice and a save.
const MOST_CUT_APART: usize = 8;
/// ... and if each block can have this many tokens, or bytes at four a token.
const LEAST_SHARE: u64 = 150;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Content,
    Resource,
    Message,
}

struct Block<'a> {
    json: &'a Json<'a>,
    /// The block, and the resource in it, if that is where its text stands.
    outer: Object<'a>,
    inner: Option<Object<'a>>,
    body: Body<'a>,
}

enum Body<'a> {
    /// The `text` member, and its JSON.
    Text(Rc<Source<'a>>, &'a str),
    /// An image, audio or a page that passes.
    Media,
    /// Other base64, which costs tokens as any text does.
    Blob(&'a str, Refused<'a>),
    Refused(Refused<'a>),
    /// A link, or a block that we do not know: it costs its JSON, and is cut as that.
    Other(Rc<Source<'a>>),
}

impl<'a> Block<'a> {
    fn read(gate: &'a Gate, kind: Kind, json: &'a Json<'a>, allowance: &mut Allowance) -> Self {
        let outer = json.object().unwrap_or_default();
        let block_type = outer.text("type").unwrap_or_default();
        let inner = outer.object("resource").filter(|_| block_type == "resource");
        let is_resource = kind == Kind::Resource || inner.is_some();
        let holder = inner.as_ref().unwrap_or(&outer);
        let mime = holder.text("mimeType").unwrap_or_default();
        let (text, data) = match &*block_type {
            _ if kind == Kind::Message => (json.parsed(), None),
            _ if is_resource => (holder.get("text"), holder.get("blob")),
            "text" => (holder.get("text"), None),
            "image" | "audio" => (None, holder.get("data")),
            _ => (None, None),
        };
        let body = match (text.and_then(|json| Some((unquote(json)?, json))), data) {
            _ if is_resource && is_page(holder) => Body::Media,
            (Some((text, json)), None) => Body::Text(Source::new(gate, text), json),
            (None, Some(data))
                if is_resource && !mime.starts_with("image/") && !mime.starts_with("audio/") =>
            {
                Body::Blob(data, Refused::new(data, mime, "too large for the result".to_owned()))
            }
            (None, Some(data)) => allowance.admit(data, mime).map_or_else(Body::Refused, |()| Body::Media),
            _ => Body::Other(Source::new(gate, json.written())),
        };
        Self { json, outer, inner, body }
    }

    /// What it costs as it is. `None` if it cannot stay so.
    fn whole(&self) -> Option<&str> {
        match &self.body {
            Body::Text(source, _) | Body::Other(source) => source.whole(),
            Body::Media => Some(""),
            Body::Blob(data, _) => Some(data),
            Body::Refused(_) => None,
        }
    }

    /// The bytes that it would like to show.
    fn len(&self) -> usize {
        match &self.body {
            Body::Text(source, _) | Body::Other(source) => source.text.len(),
            _ => self.whole().map_or(0, str::len),
        }
    }

    fn uri(&self) -> Option<&'a str> {
        self.inner.as_ref().unwrap_or(&self.outer).get("uri")
    }

    /// Adds it to the text that many blocks are joined in, unless it stays among the `media`.
    fn join(self, lines: &mut impl Write, media: &mut Vec<Self>) {
        match &self.body {
            Body::Media => media.push(self),
            Body::Text(source, _) => {
                self.uri()
                    .inspect(|uri| write_line(lines, &Marker(format_args!("resource {uri}")).to_string()));
                write_line(lines, &source.text);
            }
            _ => write_line(lines, &self.json.written()),
        }
    }

    /// The block with `text` in place of its own, or a block of text in its place.
    fn holding(&self, kind: Kind, text: &str) -> String {
        match (&self.body, &self.inner) {
            _ if kind == Kind::Message => text.to_owned(),
            (Body::Text(..), None) => self.outer.clone().with("text", quote(text)).to_string(),
            (Body::Text(..), Some(inner)) => self
                .outer
                .clone()
                .with("resource", inner.clone().with("text", quote(text)).to_string())
                .to_string(),
            _ => plain(kind, self.uri(), text),
        }
    }
}

/// Whether a resource is a page of MCP Apps, which the host shows to a person and no model reads.
pub(super) fn is_page(resource: &Object) -> bool {
    resource
        .text("uri")
        .is_some_and(|uri| uri.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ui://")))
        || resource.text("mimeType").is_some_and(|mime| mime.replace(' ', "").contains("profile=mcp-app"))
}

fn write_line(lines: &mut impl Write, text: &str) {
    let _ = lines
        .write_all(text.strip_suffix('\n').unwrap_or(text).as_bytes())
        .and_then(|()| lines.write_all(b"\n"));
}

/// The text of a block as the SDKs write it. A list may come as a block for each item, too many to parse again.
fn bare_text<'a>(block: &Json<'a>) -> Option<Cow<'a, str>> {
    let rest = block.parsed()?.strip_prefix(r#"{"type":"text","text":"#)?.strip_suffix('}')?;
    // A third quote that no backslash stands before would belong to a further member.
    let bare = memchr::memchr_iter(b'"', rest.as_bytes())
        .filter(|&at| rest.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0);
    (bare.count() == 2).then(|| unquote(rest))?
}

fn plain(kind: Kind, uri: Option<&str>, text: &str) -> String {
    match kind {
        Kind::Content => Object::of([("type", quote("text")), ("text", quote(text))]).to_string(),
        Kind::Resource => {
            let uri = uri.unwrap_or("\"tidegate:cut\"").to_owned();
            Object::of([("uri", uri), ("mimeType", quote("text/plain")), ("text", quote(text))]).to_string()
        }
        Kind::Message => text.to_owned(),
    }
}

pub(super) struct Blocks<'a> {
    gate: &'a Gate,
    kind: Kind,
    blocks: Vec<Block<'a>>,
    /// Each block costs a token, so those past the cap's number cannot pass, and are not opened all at once.
    unread: &'a [Json<'a>],
    allowance: Allowance<'a>,
    /// All but the media as one text, with the first block's URI.
    joined: Option<(Pending, Option<&'a str>)>,
}

impl<'a> Blocks<'a> {
    pub fn read(gate: &'a Gate, kind: Kind, json: &'a [Json<'a>]) -> Self {
        let (json, unread) = json.split_at(json.len().min(gate.limits().max_output_tokens.as_usize()));
        let mut allowance = Allowance::new(gate.limits());
        let blocks = json.iter().map(|json| Block::read(gate, kind, json, &mut allowance)).collect();
        Self { gate, kind, blocks, unread, allowance, joined: None }
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    /// What the blocks cost as they are. `None` if they cannot stay so.
    pub fn whole(&self) -> Option<impl Iterator<Item = &str>> {
        let may_stay = self.unread.is_empty() && self.blocks.iter().all(|block| block.whole().is_some());
        may_stay.then(|| self.blocks.iter().filter_map(Block::whole))
    }

    /// The text of each block that costs tokens, where it has one.
    pub fn texts(&self) -> impl Iterator<Item = Option<&Rc<Source<'a>>>> {
        let costly = self.blocks.iter().filter(|block| !matches!(block.body, Body::Media));
        let texts =
            costly.map(|block| if let Body::Text(source, _) = &block.body { Some(source) } else { None });
        texts.chain((!self.unread.is_empty()).then_some(None))
    }

    /// The longest text, and its JSON.
    pub fn main_text(&self) -> Option<(&Rc<Source<'a>>, &'a str)> {
        let texts = self.blocks.iter().filter_map(|block| match &block.body {
            Body::Text(source, json) => Some((source, *json)),
            _ => None,
        });
        texts.max_by_key(|(_, json)| json.len())
    }

    /// Makes one text of blocks that are too many to have a share each.
    pub fn join_if_crowded(&mut self, room: &Room) {
        let costly = || self.blocks.iter().filter(|block| !matches!(block.body, Body::Media));
        let share = room.scaled(1.0 / costly().count().max(1) as f64);
        let mut over = costly().filter(|block| !block.whole().is_some_and(|text| share.fits(text)));
        let crowded = share.tokens.0 < LEAST_SHARE
            || share.bytes.0 < 4 * LEAST_SHARE
            || over.nth(MOST_CUT_APART).is_some();
        let fits = || self.whole().is_some_and(|texts| left_by(room, texts).is_some());
        if self.unread.is_empty() && (costly().count() < 2 || !crowded || fits()) {
            return;
        }

        let uri = self.blocks.first().and_then(Block::uri);
        let mut recorder = self.gate.record();
        // A recorder that saves writes each piece to the disk, and never fails.
        let mut lines = BufWriter::with_capacity(64 << 10, &mut recorder);
        let mut media = Vec::new();
        for block in std::mem::take(&mut self.blocks) {
            block.join(&mut lines, &mut media);
        }
        for json in self.unread {
            match bare_text(json).filter(|_| self.kind == Kind::Content) {
                Some(text) => write_line(&mut lines, &text),
                None => {
                    Block::read(self.gate, self.kind, json, &mut self.allowance).join(&mut lines, &mut media)
                }
            }
        }
        self.blocks = media;
        drop(lines);
        self.joined = Some((recorder.finish(), uri));
    }

    /// Small blocks stay whole, and large ones share the rest.
    pub fn draw(&self, room: &Room, losses: &mut Losses) -> Drawn<'_> {
        let mut drawn: Vec<_> =
            self.blocks.iter().map(|block| (block.json.clone(), Shown::default())).collect();
        let mut order: Vec<_> =
            (0..self.len()).filter(|&at| !matches!(self.blocks[at].body, Body::Media)).collect();
        order.sort_by_key(|&at| self.blocks[at].len());
        let mut room = less_tokens(room, self.len().saturating_sub(1) as u64);
        let all_fit = self.whole().is_some_and(|texts| left_by(&room, texts).is_some());
        for (served, &at) in order.iter().enumerate() {
            let share = if all_fit { room.clone() } else { room.scaled(1.0 / (order.len() - served) as f64) };
            let block = &self.blocks[at];
            let shown = match &block.body {
                Body::Text(source, _) | Body::Other(source) => source.draw(&share, losses),
                Body::Blob(data, _) if share.fits(data) => Shown::whole(data),
                Body::Blob(_, refused) | Body::Refused(refused) => {
                    refused.reference(self.gate, &share, losses)
                }
                Body::Media => continue,
            };
            room = room.less(&shown.text);
            match &shown.text {
                Cow::Borrowed(_) if self.kind != Kind::Message => (),
                _ => drawn[at].0 = Json::Written(block.holding(self.kind, &shown.text)),
            }
            drawn[at].1 = shown;
        }
        if let Some((joined, uri)) = &self.joined {
            let shown = losses.record(joined.render_within(&room));
            drawn.insert(0, (Json::Written(plain(self.kind, *uri, &shown.text)), shown));
        }
        let first_is_text = self.joined.is_some()
            || self
                .blocks
                .first()
                .is_some_and(|block| block.inner.is_none() || !matches!(block.body, Body::Text(..)));
        Drawn { kind: self.kind, blocks: drawn, first_is_text }
    }
}

/// Blocks at some size: the JSON of each, and the text that it costs.
pub(super) struct Drawn<'a> {
    kind: Kind,
    blocks: Vec<(Json<'a>, Shown<'a>)>,
    first_is_text: bool,
}

impl Drawn<'_> {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().map(|(_, shown)| &*shown.text)
    }

    /// Makes the result start with a notice. A resource's contents each stand alone, and have their own.
    pub fn lead_with(&mut self, notice: &Notice) {
        let has_one =
            self.first_is_text && self.blocks.first().is_some_and(|(_, shown)| shown.body_start > 0);
        if !has_one && self.kind != Kind::Resource {
            let shown = Shown::of_notice(notice);
            self.blocks.insert(0, (Json::Written(plain(self.kind, None, &shown.text)), shown));
        }
    }

    pub fn into_json(self) -> Vec<String> {
        self.blocks.into_iter().map(|(json, _)| json.to_string()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_block_with_nothing_but_its_text_is_bare() {
        let bare = |rest: &str| {
            bare_text(&Json::Parsed(&format!(r#"{{"type":"text","text":{rest}}}"#))).map(Cow::into_owned)
        };
        assert_eq!(bare(r#""say \"hi\" \\""#).as_deref(), Some(r#"say "hi" \"#));
        assert_eq!([r#""a\\","text":"b""#, r#"["a"]"#, "7"].map(bare), [None, None, None]);
    }
}
