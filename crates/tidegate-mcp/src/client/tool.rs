//! One tool of a server, as a [`Tool`].

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use serde_json::{Value, json};
use tidegate::tools::{Context, Definition, Effect, Reply, Tool, ToolError};
use tidegate::{Gate, Grouped, Limits};

use super::session::Session;

/// The longest name of a tool that every provider takes.
const LONGEST_NAME: usize = 64;

/// A tool of an MCP server, named `mcp__SERVER__TOOL`.
pub struct ServerTool {
    definition: Definition,
    /// As the server knows it.
    own_name: String,
    session: Arc<Session>,
}

impl ServerTool {
    /// Nothing if the `listing` has no name. Its name differs from those of the `others`.
    pub(super) fn new(
        server: &str,
        listing: &Value,
        session: &Arc<Session>,
        others: &[Self],
    ) -> Option<Self> {
        let own_name = listing["name"].as_str()?.to_owned();
        let plain = format!("mcp__{server}__{own_name}")
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let numbered = |number: usize| {
            let suffix = if number == 1 { String::new() } else { format!("_{number}") };
            format!("{}{suffix}", &plain[..plain.len().min(LONGEST_NAME - suffix.len())])
        };
        let name = (1..).map(numbered).find(|name| others.iter().all(|other| other.name() != name))?;
        let description = listing["description"].as_str().unwrap_or_default();
        let definition = Definition::new(name, description, listing["inputSchema"].clone());
        let definition =
            if listing["annotations"]["readOnlyHint"] == true { definition.read_only() } else { definition };
        Some(Self { definition, own_name, session: session.clone() })
    }
}

impl Tool for ServerTool {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self, _: &Limits) -> Definition {
        self.definition.clone()
    }

    fn effect(&self, arguments: &Value) -> Effect {
        match self.definition.annotations.read_only {
            true => Effect::Reads(format!("{} {arguments}", self.name())),
            false => Effect::Other,
        }
    }

    fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError> {
        let (params, gate) = (json!({"name": self.own_name, "arguments": arguments}), context.gate());
        let answer = self.session.request("tools/call", params, gate.limits().timeout, context.cancel());
        let result = answer.map_err(|failure| ToolError::new(failure.to_string()))?;
        if result["resultType"] == "input_required" {
            return Err(ToolError::new("the server asks for a person's input, which cannot be given here"));
        }
        let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
        let mut texts: Vec<_> = blocks.iter().map(|block| text_of(block, gate)).collect();
        // The protocol asks a server to repeat its structured content as text, but some give only a summary there.
        let structured =
            result.get("structuredContent").filter(|value| !value.is_null() && !is_repeated(value, &texts));
        texts.extend(structured.map(|value| value.to_string().into()));
        let mut recorder = gate.record();
        for (at, text) in texts.iter().enumerate() {
            recorder.push(if at == 0 || texts[at - 1].ends_with('\n') { b"" } else { b"\n" });
            recorder.push(text.as_bytes());
        }
        let reply = Reply::from(recorder.finish());
        Ok(if result["isError"] == true { reply.failed() } else { reply })
    }
}

/// Whether the `texts` say what `value` does: as its JSON, as the one string in it, or as a text for each of its items.
fn is_repeated(value: &Value, texts: &[Cow<str>]) -> bool {
    let spells = |text: &Cow<str>, value: &Value| {
        value.as_str() == Some(text)
            || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let wrapped =
        value.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    [value].into_iter().chain(wrapped).any(|value| {
        let itemised = value.as_array().filter(|items| items.len() == texts.len() && !items.is_empty());
        itemised.is_some_and(|items| texts.iter().zip(items).all(|(text, item)| spells(text, item)))
            || texts.iter().any(|text| spells(text, value))
    })
}

/// A worker's model reads text only, so an image or other data is saved and named.
fn text_of<'a>(block: &'a Value, gate: &Gate) -> Cow<'a, str> {
    let inner = block.get("resource").unwrap_or(block);
    if let Some(text) = inner["text"].as_str() {
        return text.into();
    }
    let Some(data) = inner["data"].as_str().or(inner["blob"].as_str()) else {
        return block.to_string().into();
    };
    let bytes = BASE64.decode(data).unwrap_or_else(|_| data.into());
    let (kind, size) = (inner["mimeType"].as_str().unwrap_or("data"), Grouped(bytes.len() as u64));
    let saved = gate.save(bytes);
    let saved = saved.id().map(|id| format!("; saved as {id}{}", saved.remark())).unwrap_or_default();
    format!("[{kind:.80} of {size} bytes, not shown{saved}]").into()
}
