//! Tools of a user's own, in a worker.

use serde_json::{Value, json};
use tidegate::tools::{Context, Definition, Delegation, Effect, Fact, Reply, Tool, ToolError};
use tidegate::{Limits, Tokens};
use tidegate_agent::Api;
use tidegate_agent::scripted::Step;

use crate::rig::Rig;

/// Copies a file, or with no `to` has a child review it.
struct Filer(String);

impl Tool for Filer {
    fn name(&self) -> &str {
        &self.0
    }

    fn definition(&self, _: &Limits) -> Definition {
        Definition::new(self.name(), "Files things.", json!({"properties": {"to": {"type": "string"}}}))
    }

    fn effect(&self, arguments: &Value) -> Effect {
        arguments["to"].as_str().map_or(Effect::Delegates, |to| Effect::Writes(vec![to.to_owned()]))
    }

    fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError> {
        let Some(to) = arguments["to"].as_str() else {
            let mut child = Delegation::new("Review.");
            child.write_paths = Some(vec!["notes".to_owned()]);
            return Ok(context.say("").with(Fact::Delegated(child)));
        };
        std::fs::write(context.roots().resolve(to).ok_or_else(|| ToolError::new("outside"))?, "filed")?;
        Ok(context.say((0..50_000).map(|n| format!("filed {n}\n")).collect::<String>()))
    }
}

#[test]
fn it_is_bounded_claims_what_it_writes_and_can_start_a_child() {
    let rig = Rig::new(Api::Anthropic, Limits::default(), |request| match (&*request.task, request.turn) {
        ("Review.", 0) => Step::call("filer_7", json!({"to": "b"})),
        ("Review.", _) => Step::say(request.last()),
        (_, 0) => Step::calls("filer_7", [json!({"to": "a", "max_output_tokens": 300}), json!({})]),
        _ => Step::say("word ".repeat(8000)),
    })
    .configured(|agent| agent.with(Filer(format!("filer_{}", 3 + 4))));
    let (outcome, results) = (rig.run("File."), rig.results());
    assert_eq!(outcome.files_changed, ["a"]);
    assert!(results[0].starts_with("[tidegate truncated: true") && results[0].len() < 1200, "{}", results[0]);
    assert!(
        results[1].contains("b is not yours to write") && !rig.folder().join("b").exists(),
        "{}",
        results[1]
    );
    assert!(Api::Anthropic.tokenizer().count(&outcome.report) <= Tokens(10_000));
}
