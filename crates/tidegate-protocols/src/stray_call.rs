//! Recognising a tool call that a server has left in a reply's text, because it could not parse it.

use crate::ToolSchema;

/// How the chat templates of open models begin a call, and how they end it.
const MARKUP: [(&str, &str); 10] = [
    ("<tool_call>", "</tool_call>"),
    ("<tool_calls>", "</tool_calls>"),
    ("<function_call>", "</function_call>"),
    ("<function_calls>", "</function_calls>"),
    ("<function=", "</function>"),
    ("<invoke name=", "</invoke>"),
    ("<|tool_call", "_end|>"),
    ("<｜tool▁call", "▁end｜>"),
    ("<|python_tag|>", "<|eom_id|>"),
    ("[TOOL_CALLS]", "</s>"),
];
/// How far into a text the name of a call in bare JSON can lie.
const JSON_START: usize = 200;

/// Whether `text` ends in a call, closed or not. A report that quotes such markup, or speaks of it, does not.
pub(crate) fn ends_in_call(text: &str, tools: &[ToolSchema]) -> bool {
    let text = text.trim();
    MARKUP.iter().any(|markup| ends_in_markup(text, *markup)) || is_bare_call(text, tools)
}

fn ends_in_markup(text: &str, (open, close): (&str, &str)) -> bool {
    let Some((before, after)) = text.rsplit_once(open) else { return false };
    let is_quoted = before.matches('`').count() % 2 == 1;
    let starts_line =
        before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|last| last == '\n');
    let holds_call = after.trim_start().starts_with(['{', '[', '<']) || !after.starts_with([' ', '.', ',']);
    let is_last = after.rsplit_once(close).is_none_or(|(_, rest)| rest.is_empty());
    !is_quoted && is_last && (holds_call || (starts_line && after.contains('{')))
}

fn is_bare_call(text: &str, tools: &[ToolSchema]) -> bool {
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(JSON_START).collect();
    let named =
        start.trim_start_matches('[').strip_prefix(r#"{"name":""#).and_then(|rest| rest.split_once('"'));
    named.is_some_and(|(name, rest)| {
        tools.iter().any(|tool| tool.name == name)
            && [r#","arguments":"#, r#","parameters":"#].iter().any(|key| rest.starts_with(key))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_from_reports_that_speak_of_them() {
        let tools = [ToolSchema::new("list", "", &()).unwrap()];
        for call in [
            r#"<tool_call>{"name": "list", "arguments": {"path": "."}"#,
            "Let me look.\n<tool_call>\n<function=list>\n</function>\n</tool_call>\n",
            r#"I will look. <tool_call> {"name": "list""#,
            r#"[TOOL_CALLS]list[ARGS]{"path""#,
            r#"<function_calls><invoke name="list">"#,
            r#"{"name": "list", "parameters": {}}"#,
        ] {
            assert!(ends_in_call(call, &tools), "{call}");
        }
        for report in [
            "The parser now accepts <tool_call> tags.",
            "It fails on `<tool_call>{`.",
            "For example:\n```\n<tool_call>{}\n```",
            "<tool_call>{}</tool_call> is now parsed.",
            r#"{"name": "Ada", "arguments": 2}"#,
        ] {
            assert!(!ends_in_call(report, &tools), "{report}");
        }
    }
}
