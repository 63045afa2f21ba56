//! A hand-written agent loop with the gate and the ledger. The model is scripted, so it needs no key.
//!
//! `cargo run -p tidegate --features tools --example agent_loop`

mod scripted;

use std::error::Error;
use std::path::Path;

use tidegate::tools::{Allow, Roots, Toolbox};
use tidegate::{Cancel, Gate, Ledger, Limits, Tokens};

const TASK: &str = "Find out why the build in build.log failed, and write the cause to cause.txt.";

fn work(gate: Gate, folder: &Path) -> Result<(String, Tokens), Box<dyn Error>> {
    let tools = Toolbox::new(gate.clone(), Roots::new(folder)?).allow(Allow { write: true, exec: false });
    let definitions = serde_json::to_string(&tools.definitions())?;
    let mut ledger = Ledger::new(gate.limits(), &format!("{definitions}\n{TASK}"))?;
    let mut history = vec![TASK.to_owned()];

    while let Some(turn) = ledger.reserve() {
        history.extend(turn.report_prompt().map(str::to_owned));
        let offered = turn.report_prompt().is_none().then_some(definitions.as_str());
        let reply = scripted::ask(&history, offered, turn.max_reply());
        ledger.settle(turn, Some(reply.usage), &reply.text);
        if reply.calls.is_empty() {
            return Ok((reply.text, ledger.spent()));
        }
        history.push(reply.text);
        let answers = reply.calls.into_iter().map(|(tool, input)| tools.call(tool, input, &Cancel::new()));
        history.extend(ledger.admit(answers).into_iter().map(|result| result.into_text()));
    }
    Err("the model gave no report".into())
}

fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::new(Limits { budget: Some(Tokens(200_000)), ..Limits::default() });
    let (report, spent) = work(gate, scripted::project()?.path())?;
    println!("{report}\nSpent {spent} tokens.");
    Ok(())
}
