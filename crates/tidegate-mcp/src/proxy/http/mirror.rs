//! The headers that repeat parts of a request's body, from revision 2026-07-28 on.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::json::{Object, items, unquote};

/// Properties that are nested deeper are not looked at.
const DEEPEST: usize = 32;

/// For each tool, the arguments that its schema marks with `x-mcp-header`: a header and a path.
#[derive(Default)]
pub(super) struct Mirror(HashMap<String, Vec<(HeaderName, Vec<String>)>>);

impl Mirror {
    /// Takes in a page of the tool list.
    pub fn learn(&mut self, result: &Object) {
        for tool in result.get("tools").and_then(items).into_iter().flatten().filter_map(Object::parse) {
            let (Some(name), Some(schema)) = (tool.text("name"), tool.object("inputSchema")) else {
                continue;
            };
            let mut marked = Vec::new();
            find_marked(&schema, &[], &mut marked);
            self.0.insert(name.into_owned(), marked);
        }
    }

    pub fn headers(&self, method: &str, params: &Object) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert("mcp-method", encode(method));
        let name = match method {
            "tools/call" | "prompts/get" => params.text("name"),
            "resources/read" => params.text("uri"),
            _ if method.starts_with("tasks/") => params.text("taskId"),
            _ => None,
        };
        let Some(name) = name else { return headers };
        headers.insert("mcp-name", encode(&name));
        for (header, path) in self.0.get(&*name).filter(|_| method == "tools/call").into_iter().flatten() {
            let value = path.iter().fold(params.get("arguments"), |json, key| Object::parse(json?)?.get(key));
            if let Some(json) = value.filter(|json| !json.starts_with(['{', '['])) {
                headers.insert(header, encode(&unquote(json).unwrap_or(json.into())));
            }
        }
        headers
    }
}

fn find_marked(schema: &Object, path: &[String], marked: &mut Vec<(HeaderName, Vec<String>)>) {
    let header =
        schema.text("x-mcp-header").and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    marked.extend(header.map(|header| (header, path.to_vec())));
    let properties = schema.object("properties").filter(|_| path.len() < DEEPEST).unwrap_or_default();
    for (key, json) in properties.members() {
        json.object().inspect(|schema| find_marked(schema, &[path, &[key.to_owned()]].concat(), marked));
    }
}

/// Any text as a header value: as it is where that is safe, else in the protocol's base64 form.
pub(super) fn encode(text: &str) -> HeaderValue {
    let safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if safe { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    HeaderValue::try_from(value).expect("it is printable ASCII")
}
