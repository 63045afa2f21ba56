//! A client's request as a relay sees it: read in place, and changed only where it must be.
//!
//! ```
//! use tidegate_protocols::Api;
//! use tidegate_protocols::request::{Body, Request};
//!
//! let json = br#"{"messages": [{"role": "tool", "tool_call_id": "1", "content": "a flood"}], "x": 1.50}"#;
//! let body = Body::parse(json).expect("it is JSON");
//! let request = Request::read(Api::OpenAiChat, &body).expect("it has messages");
//! let mut edit = request.edit();
//! edit.replace(&request.results[0], "less");
//! assert_eq!(edit.finish().unwrap().apply(json), br#"{"messages": [{"role": "tool", "tool_call_id": "1", "content": "less"}], "x": 1.50}"#);
//! ```

mod edit;
mod index;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tidegate::Tokens;

use crate::{Api, wire};
pub use edit::{Edit, Splices};
pub use index::Body;
pub(crate) use index::Node;

/// What a piece of a request belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// System and developer messages.
    Instructions,
    /// Tool definitions.
    Tools,
    /// What the user wrote.
    User,
    /// The model's text, reasoning and calls.
    Reply,
    /// A tool's result.
    Result,
}

/// How a model reads a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// A JSON string that somebody said.
    Text,
    /// Any other value that is read as it stands, such as reasoning, arguments or a schema.
    Data,
    /// An image, which is not billed by the length of its data.
    Image,
    /// Audio or a document, likewise.
    File,
    /// Encrypted reasoning, or a signature.
    Sealed,
    /// The text of the result at this place in [`Request::results`].
    Result(usize),
}

/// A piece of what the model reads. Cache marks are in none, and a string is the same piece as a list of one block.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// What it belongs to.
    pub part: Part,
    /// How it is read.
    pub form: Form,
    /// The place of its message in the request's list.
    pub message: Option<usize>,
    /// As it is written.
    pub json: &'a str,
}

/// A tool that is offered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tool<'a> {
    /// The name that a model knows it by.
    pub name: Cow<'a, str>,
    /// Its definition, as it is written.
    pub json: &'a str,
}

/// A turn of the model's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Turn {
    /// Its places in [`Request::pieces`].
    pub pieces: Range<usize>,
    /// Whether it calls a tool.
    pub calls: bool,
    /// Where the message that it answers ends.
    follows: Option<usize>,
}

/// A tool's result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolResult<'a> {
    /// The id of its call. Gemini may give none.
    pub call_id: Cow<'a, str>,
    /// The tool's name, if the request shows it.
    pub tool: Cow<'a, str>,
    /// The call's arguments as they are written, likewise.
    pub arguments: &'a str,
    /// It comes after the model's last turn.
    pub is_newest: bool,
    pub(crate) content: Content<'a>,
}

/// Where the text of a result stands.
#[derive(Clone, Debug)]
pub(crate) enum Content<'a> {
    /// In one or more strings.
    Strings(Vec<Node<'a>>),
    /// In the blocks of a list, of which those of the type `kind` are text.
    Blocks { list: Node<'a>, kind: &'static str },
    /// It is all of an object.
    Object(Node<'a>),
    /// Nowhere, but the member `key` of `parent` could hold it.
    Missing { parent: Node<'a>, key: &'static str },
}

impl<'a> Content<'a> {
    /// The member `key` of `parent`: a string, or a list of blocks.
    pub fn of(parent: Node<'a>, key: &'static str, kind: &'static str) -> Option<Self> {
        match parent.get(key) {
            string if string.is_string() => Some(Self::Strings(vec![string])),
            list if list.is_list() => Some(Self::Blocks { list, kind }),
            other => (!other.is_set()).then_some(Self::Missing { parent, key }),
        }
    }

    fn texts(&self) -> Vec<Node<'a>> {
        match self {
            Self::Strings(strings) => strings.clone(),
            Self::Blocks { list, .. } => list.items().filter_map(text_in).collect(),
            Self::Object(object) => vec![*object],
            Self::Missing { .. } => Vec::new(),
        }
    }
}

/// The string of a block of text, in any protocol.
fn text_in(block: Node) -> Option<Node> {
    Some(block.get("text")).filter(|text| text.is_string())
}

impl<'a> ToolResult<'a> {
    /// The values that hold its text, as they are written.
    pub fn written(&self) -> impl Iterator<Item = &'a str> {
        self.content.texts().into_iter().map(Node::json)
    }

    /// Its text. That of several blocks is joined by line breaks.
    pub fn text(&self) -> Cow<'a, str> {
        match (&self.content, &self.content.texts()[..]) {
            (Content::Object(object), _) => tidegate_core::json::compact(object.json()).into(),
            (_, [only]) => only.text(),
            (_, several) => several.iter().map(|text| text.text()).collect::<Vec<_>>().join("\n").into(),
        }
    }
}

/// A history that the provider keeps, to which a request only adds.
#[derive(Clone, Debug)]
pub enum Stored<'a> {
    /// It ends with the reply that has this id.
    After(Cow<'a, str>),
    /// It is the conversation that has this id.
    Conversation(Cow<'a, str>),
}

/// A request for a reply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// Its protocol.
    pub api: Api,
    /// The model, unless the path names it.
    pub model: Cow<'a, str>,
    /// All that the model reads, in the order in which a provider caches it.
    pub pieces: Vec<Piece<'a>>,
    /// The model's turns so far.
    pub turns: Vec<Turn>,
    /// The results, oldest first.
    pub results: Vec<ToolResult<'a>>,
    /// The tools that its client runs. Those that the provider runs are not among them.
    pub tools: Vec<Tool<'a>>,
    /// It demands a call of one given tool, which is how many clients ask for structured output.
    pub forces_tool: bool,
    /// Its bound on each reply.
    pub max_reply: Option<Tokens>,
    /// How many replies it asks for.
    pub replies: u64,
    /// The history that it adds to.
    pub stored: Option<Stored<'a>>,
    /// A later request may name its reply as [`Stored::After`].
    pub is_kept: bool,
    /// It asks the provider to compact the history.
    pub compacts: bool,
    /// The object that holds its fields.
    pub(crate) root: Node<'a>,
    /// While it is read, the place of the current message.
    message: Option<usize>,
    /// Where the latest message that is the user's or a tool's ends.
    end: Option<usize>,
    /// The tool and the arguments of each call so far, by its id.
    calls: HashMap<Cow<'a, str>, (Cow<'a, str>, &'a str)>,
}

impl<'a> Request<'a> {
    /// Nothing if `body` is not shaped like a request in this protocol.
    pub fn read(api: Api, body: &'a Body<'a>) -> Option<Self> {
        let (pieces, turns, results, tools, calls) = Default::default();
        let root = body.root();
        let mut request = Self {
            api,
            model: root.get("model").text(),
            pieces,
            turns,
            results,
            tools,
            forces_tool: false,
            max_reply: None,
            replies: 1,
            stored: None,
            is_kept: false,
            compacts: false,
            root,
            message: None,
            end: None,
            calls,
        };
        wire::read(&mut request)?;
        let newest = request.turns.last().map_or(0, |turn| turn.pieces.end);
        for piece in &request.pieces[newest..] {
            if let Form::Result(at) = piece.form {
                request.results[at].is_newest = true;
            }
        }
        Some(request)
    }

    /// Starts to change it.
    pub fn edit(&self) -> Edit<'_, 'a> {
        Edit::of(self)
    }

    /// The pieces before the model's first turn.
    pub fn opening(&self) -> &[Piece<'a>] {
        &self.pieces[..self.turns.first().map_or(self.pieces.len(), |turn| turn.pieces.start)]
    }

    /// Calls `read` on each message of `list`, which gives the part that the message belongs to.
    pub(crate) fn messages(
        &mut self,
        list: Node<'a>,
        read: impl Fn(&mut Self, Node<'a>) -> Part,
    ) -> Option<()> {
        for (at, message) in list.items().enumerate() {
            self.message = Some(at);
            if matches!(read(self, message), Part::User | Part::Result) {
                self.end = Some(message.range().end);
            }
        }
        list.is_list().then_some(())
    }

    pub(crate) fn add(&mut self, part: Part, form: Form, value: Node<'a>) {
        if value.is_set() {
            self.push(part, form, value.json());
        }
    }

    fn push(&mut self, part: Part, form: Form, json: &'a str) {
        let at = self.pieces.len();
        self.pieces.push(Piece { part, form, message: self.message, json });
        match self.turns.last_mut() {
            _ if part != Part::Reply => (),
            Some(turn) if turn.follows == self.end => turn.pieces.end = at + 1,
            _ => self.turns.push(Turn { pieces: at..at + 1, calls: false, follows: self.end }),
        }
    }

    /// Adds a string, or a list of blocks.
    pub(crate) fn content(&mut self, part: Part, content: Node<'a>) {
        match content.is_list() {
            true => content.items().for_each(|block| self.block(part, block)),
            false => self.block(part, content),
        }
    }

    /// Adds a string, or a block that is no call or result.
    pub(crate) fn block(&mut self, part: Part, block: Node<'a>) {
        if let Some(text) = text_in(block).or(block.is_string().then_some(block)) {
            return self.add(part, Form::Text, text);
        }
        let (kind, source) = (block.get("type").text(), block.get("source"));
        let form = match source.get("type").text() == "text" {
            false if kind.contains("image") || kind.contains("screenshot") => Form::Image,
            false if ["audio", "file", "document", "video"].iter().any(|word| kind.contains(word)) => {
                Form::File
            }
            _ => Form::Data,
        };
        self.add(part, form, source.or(block));
    }

    pub(crate) fn offer(&mut self, name: Cow<'a, str>, definition: Node<'a>) {
        self.tools.push(Tool { name, json: definition.json() });
    }

    pub(crate) fn call(&mut self, id: Cow<'a, str>, tool: Cow<'a, str>, arguments: Node<'a>) {
        self.push(Part::Reply, Form::Data, arguments.json());
        self.turns.last_mut().expect("the call is in one").calls = true;
        self.calls.insert(id, (tool, arguments.json()));
    }

    /// `tool` stands in where the call is not in the request.
    pub(crate) fn result(&mut self, call_id: Cow<'a, str>, tool: Cow<'a, str>, content: Content<'a>) {
        let known = self.calls.get(&call_id).filter(|(name, _)| tool.is_empty() || *name == tool);
        let (tool, arguments) = known.cloned().unwrap_or((tool, ""));
        let first = content.texts().first().map_or("", |text| text.json());
        self.push(Part::Result, Form::Result(self.results.len()), first);
        if let Content::Blocks { list, .. } = content {
            list.items()
                .filter(|block| text_in(*block).is_none())
                .for_each(|block| self.block(Part::Result, block));
        }
        self.results.push(ToolResult { call_id, tool, arguments, is_newest: false, content });
    }
}

/// The part that a message with this role belongs to.
pub(crate) fn part_of(role: Node) -> Part {
    match &*role.text() {
        "system" | "developer" => Part::Instructions,
        "assistant" | "model" => Part::Reply,
        "tool" | "function" => Part::Result,
        _ => Part::User,
    }
}
