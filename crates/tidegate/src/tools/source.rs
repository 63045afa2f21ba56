//! What a call reads, named so that pages of one thing agree and different questions do not.

use serde_json::{Map, Value};

/// Commands that page through a file as `read` does.
const PAGERS: [&str; 5] = ["cat ", "head ", "tail ", "nl ", "sed -n "];

pub(super) fn of(tool: &str, arguments: &Map<String, Value>) -> Option<String> {
    match tool {
        "read" | "recall" | "search" | "list" => {
            let mut arguments = arguments.clone();
            arguments.retain(|name, _| !matches!(name.as_str(), "lines" | "bytes"));
            arguments.sort_keys();
            Some(format!("{tool} {}", Value::Object(arguments)))
        }
        "exec" => {
            let command = arguments.get("cmd")?.as_str()?;
            let is_range = |word: &&str| word.chars().all(|c| c.is_ascii_digit() || "'\",+-p".contains(c));
            let pages = PAGERS.iter().any(|pager| command.starts_with(pager));
            pages.then(|| command.split(' ').filter(|word| !is_range(word)).collect())
        }
        _ => None,
    }
}
