//! The task, the file and the scripted models of the incident.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::json;
use tidegate::Tokens;
use tidegate_agent::scripted::{Request, Step};

pub const BUDGET: Tokens = Tokens(638_000);
pub const TASK: &str = "In engine.rs, make retry_limit return 5.";
const FILE_BYTES: usize = 542_000;
/// About as many lines as fit in a result of the default size.
const PAGE: usize = 700;

/// Writes the 542 KB source file, with the function to change near its end.
pub fn write_source(folder: &Path) -> std::io::Result<()> {
    let mut source = String::new();
    for n in 0.. {
        if source.len() >= FILE_BYTES {
            break;
        }
        if n == 2200 {
            source += "pub fn retry_limit() -> u32 {\n    3 // attempts\n}\n\n";
        }
        let _ = write!(
            source,
            "/// Moves the state through stage {n}.\npub fn stage_{n}(state: &mut State) -> Result<u64, Error> {{\n    \
             let weight = state.weights.get({n}).ok_or(Error::Missing)?;\n    \
             state.total += weight * {} + state.offset;\n    Ok(state.total)\n}}\n\n",
            n % 97
        );
    }
    fs::write(folder.join("engine.rs"), source)
}

pub fn changed(folder: &Path) -> bool {
    fs::read_to_string(folder.join("engine.rs")).is_ok_and(|source| source.contains("5 // attempts"))
}

/// The arguments that read one page.
fn page(turn: usize) -> serde_json::Value {
    json!({"path": "engine.rs", "lines": format!("{}:{}", turn * PAGE + 1, (turn + 1) * PAGE)})
}

/// Pages through the file, whatever it is told.
pub fn stubborn(request: &Request) -> Step {
    if request.may_call {
        return Step::call("read", page(request.turn));
    }
    Step::say(format!("I read {} pages of engine.rs and changed nothing.", request.turn))
}

/// Pages until it is warned, and then does as `frugal` does in its last turns.
pub fn heedful(request: &Request) -> Step {
    match request.results.iter().position(|result| result.contains("[tidegate budget:")) {
        Some(warning) => act(request, request.turn - warning - 1),
        None => stubborn(request),
    }
}

/// Reads the outline, then the one function, and changes it.
pub fn frugal(request: &Request) -> Step {
    match request.turn {
        0 => Step::call("read", json!({"path": "engine.rs", "outline": true})),
        turn => act(request, turn - 1),
    }
}

fn act(request: &Request, step: usize) -> Step {
    match step {
        0 => Step::call("read", json!({"path": "engine.rs", "symbol": "retry_limit"})),
        1 if request.last().contains("3 // attempts") => {
            Step::call("edit", json!({"path": "engine.rs", "old": "3 // attempts", "new": "5 // attempts"}))
        }
        1 => Step::say("I could not see the function."),
        _ => Step::say("retry_limit now returns 5."),
    }
}
