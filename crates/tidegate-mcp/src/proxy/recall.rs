//! The one tool that the proxy adds, and its place among the server's.

use serde_json::Value;
use tidegate::tools::{Roots, Toolbox};
use tidegate::{Cancel, Gate};

use crate::listing::listed;
use crate::wire::json::{Object, list, quote};

/// The tool's name in a [`Toolbox`].
pub(super) const RECALL: &str = "recall";

pub(super) struct RecallTool {
    pub name: String,
    roots: Roots,
}

impl RecallTool {
    /// Some hosts put the tools of all their servers under one roof, and keep permissions by name. So the name
    /// differs from one `server` to the next, and never from one run to the next (the hash is FNV-1a).
    pub fn new(server: &[u8], roots: Roots) -> Self {
        let hash = server
            .iter()
            .fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        Self { name: format!("tidegate_{:06x}_recall", hash >> 8), roots }
    }

    fn toolbox(&self, gate: &Gate) -> Toolbox {
        Toolbox::new(gate.clone(), self.roots.clone()).recall_by(gate.recalls_by().clone())
    }

    /// Its entry in a tool list.
    pub fn entry(&self, gate: &Gate) -> String {
        let definition = self.toolbox(gate).definitions().into_iter().find(|tool| tool.name == RECALL);
        let mut tool = listed(definition.expect("every toolbox has recall"));
        tool.name = self.name.clone().into();
        serde_json::to_string(&tool).expect("a tool is JSON")
    }

    /// The result of a call.
    pub fn call(&self, gate: &Gate, arguments: Option<&str>, cancel: &Cancel) -> Object<'static> {
        // What cannot be parsed is refused as any other value that is no object.
        let arguments =
            arguments.map_or(Value::Null, |json| serde_json::from_str(json).unwrap_or(false.into()));
        let answer = self.toolbox(gate).call(RECALL, arguments, cancel);
        let block = Object::of([("type", quote("text")), ("text", quote(answer.render().text()))]);
        Object::of([("content", list(&[block.to_string()])), ("isError", answer.is_error.to_string())])
    }

    /// Whether a name is ours, or ours followed by underscores. A server's tool of such a name is listed with
    /// one more underscore, so no two names ever meet.
    fn shadows(&self, name: &str) -> bool {
        name.trim_end_matches('_') == self.name
    }

    /// The name under which the host sees a server's tool, if that is not its own.
    pub fn outer_name(&self, name: &str) -> Option<String> {
        self.shadows(name).then(|| format!("{name}_"))
    }

    /// The server's name for a tool that the host calls, if that is another.
    pub fn inner_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_suffix('_').filter(|name| self.shadows(name))
    }
}
