//! How tools are offered to a client, by the server and the proxy alike.

use rmcp::model::{Tool, ToolAnnotations};
use tidegate::Tokenizer;
use tidegate::tools::Definition;

/// The tokenizer that suits the client of this name.
pub(crate) fn tokenizer_for(client: &str) -> Tokenizer {
    match client.to_lowercase() {
        name if name.contains("claude") => Tokenizer::Claude,
        name if name.contains("gemini") => Tokenizer::Gemini,
        _ => Tokenizer::O200k,
    }
}

pub(crate) fn listed(Definition { name, description, schema, annotations, .. }: Definition) -> Tool {
    let mut hints =
        ToolAnnotations::new().read_only(annotations.read_only).open_world(annotations.open_world);
    // The protocol gives these two a meaning only for a tool that changes things.
    if !annotations.read_only {
        hints = hints.destructive(annotations.destructive).idempotent(annotations.idempotent);
    }
    Tool::new(name, description, schema).with_annotations(hints)
}
