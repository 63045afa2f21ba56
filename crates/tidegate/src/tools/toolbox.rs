//! The tools that one agent has, called by name.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::builtin::{self, Access};
use super::definition::{Allow, CAP, Definition};
use super::error::{ToolError, quoted};
use super::exec::Jobs;
use super::files::ReadHistory;
use super::{Context, Effect, Fact, Reply, Roots, Tool};
use crate::{
    Activity, Admit, Bounded, Cancel, Gate, KEY_VARIABLES, Limits, Pending, RecallBy, Settings, Tokens,
};

#[derive(Clone)]
struct Registered {
    tool: Arc<dyn Tool>,
    /// What must be allowed for it to be offered.
    needs: Access,
    /// It has an argument of its own with the name of ours for the cap.
    names_cap: bool,
}

/// The tools that one agent has.
///
/// Calls block, and may run side by side on any threads. Clones are cheap and share their jobs, which end when
/// the last clone is dropped.
#[derive(Clone)]
pub struct Toolbox {
    tools: Arc<Vec<Registered>>,
    gate: Gate,
    roots: Roots,
    allow: Allow,
    allow_secrets: bool,
    hidden: Arc<Vec<OsString>>,
    tool_limits: Arc<Vec<(String, Limits)>>,
    settings: Option<Arc<Settings>>,
    jobs: Arc<Jobs>,
    history: Arc<ReadHistory>,
}

/// What a call gave. Its size is not settled yet, so that a ledger can grant it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The result. Its cap is the default, or what the model asked for within the ceiling.
    pub pending: Pending,
    /// The call was refused, or its command failed.
    pub is_error: bool,
    /// What it did, if that is worth keeping track of.
    pub fact: Option<Fact>,
    /// What it read or changed, by which a ledger notices an agent that only pages.
    pub activity: Activity,
}

impl Admit for Answer {
    type Admitted = Bounded;

    fn wanted(&self) -> Tokens {
        self.pending.wanted()
    }

    fn note(&mut self, note: &str) {
        self.pending.note(note);
    }

    fn admit(self, allowance: Tokens) -> (Bounded, Tokens) {
        self.pending.admit(allowance)
    }

    fn expose_imitations(&mut self) {
        self.pending.expose_imitations();
    }

    fn activity(&self) -> Activity {
        self.activity.clone()
    }
}

impl Answer {
    /// The result at the call's full cap.
    pub fn render(&self) -> Bounded {
        self.pending.bounded()
    }
}

impl Toolbox {
    /// The tools that only read. Their notices name the `recall` tool as the way to get what was cut, and the keys
    /// in the providers' usual variables are struck from their results.
    pub fn new(gate: Gate, roots: Roots) -> Self {
        let gate = gate.store().key_variables().iter().fold(gate, hiding_value_of);
        let gate = KEY_VARIABLES.iter().fold(gate, hiding_value_of);
        let gate = gate.limits().accounts.secrets().fold(gate.clone(), |gate, secret| gate.hide_key(secret));
        Self {
            gate: gate.recall_by(RecallBy::Tool("recall".to_owned())),
            roots,
            allow: Allow::default(),
            allow_secrets: false,
            hidden: Arc::default(),
            tool_limits: Arc::default(),
            settings: None,
            tools: Arc::new(
                builtin::all().map(|(tool, needs)| Registered { tool, needs, names_cap: false }).into(),
            ),
            jobs: Arc::default(),
            history: Arc::default(),
        }
    }

    /// Offers the tools that run commands or change files too.
    pub fn allow(self, allow: Allow) -> Self {
        Self { allow, ..self }
    }

    /// Offers a tool of yours too, whatever is allowed. It replaces any other of its name.
    pub fn with(self, tool: impl Tool) -> Self {
        self.with_shared(Arc::new(tool))
    }

    /// The same, for a tool that several toolboxes share.
    pub fn with_shared(mut self, tool: Arc<dyn Tool>) -> Self {
        let names_cap = tool.definition(self.gate.limits()).has_argument(CAP);
        let tools = Arc::make_mut(&mut self.tools);
        tools.retain(|other| other.tool.name() != tool.name());
        tools.push(Registered { tool, needs: Access::Read, names_cap });
        self
    }

    /// Lets the file tools open files of secrets, such as `.env` and private keys, which they otherwise skip.
    pub fn allow_secrets(self, allow_secrets: bool) -> Self {
        Self { allow_secrets, ..self }
    }

    /// Keeps these environment variables, such as provider keys, from commands, and strikes their values from
    /// every result.
    pub fn hide_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Arc::make_mut(&mut self.hidden).extend(names.into_iter().map(Into::into));
        self.gate = self.hidden.iter().fold(self.gate, hiding_value_of);
        self
    }

    /// Holds one tool to `limits` instead of the gate's.
    pub fn limit(mut self, tool: &str, limits: Limits) -> Self {
        Arc::make_mut(&mut self.tool_limits).push((tool.to_owned(), limits));
        self
    }

    /// Holds each tool to the gate's limits with the user's `settings` for that tool on top.
    pub fn settings(self, settings: &Settings) -> Self {
        Self { settings: Some(Arc::new(settings.clone())), ..self }
    }

    /// Names another way of recall in notices, for a reader who has a shell instead of these tools.
    pub fn recall_by(self, by: RecallBy) -> Self {
        Self { gate: self.gate.recall_by(by), ..self }
    }

    /// The names of all its tools, allowed or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|registered| registered.tool.name())
    }

    /// The gate that the tools answer through.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Where the file tools may go.
    pub fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The tools on offer, always in the same order and words, which keeps a provider's prompt cache warm.
    pub fn definitions(&self) -> Vec<Definition> {
        let define = |Registered { tool, .. }: &Registered| {
            let limits = self.limits(tool.name());
            tool.definition(&limits).with_cap(&limits)
        };
        self.offered().map(define).collect()
    }

    /// Whether a tool of this name is on offer.
    pub fn offers(&self, name: &str) -> bool {
        self.tool(name).is_ok()
    }

    /// What a call would do, as its tool says before it runs.
    pub fn effect(&self, name: &str, arguments: &Value) -> Effect {
        self.tool(name).map_or(Effect::Other, |registered| registered.tool.effect(arguments))
    }

    /// What a call is about, as its tool says.
    pub fn subject(&self, name: &str, arguments: &Value) -> String {
        self.tool(name).map(|registered| registered.tool.subject(arguments)).unwrap_or_default()
    }

    /// The canonical file that this call would change, so that it can be claimed first. Commands have none.
    /// [`Toolbox::effect`] gives all, for a tool that changes several.
    pub fn writes(&self, name: &str, arguments: &Value) -> Option<PathBuf> {
        let Effect::Writes(paths) = self.effect(name, arguments) else { return None };
        self.roots.resolve(paths.first()?)
    }

    /// Runs a tool. Whatever goes wrong is an answer too, which tells the model what to do instead.
    pub fn call(&self, name: &str, arguments: Value, cancel: &Cancel) -> Answer {
        self.answer(name, Ok(arguments), cancel)
    }

    /// The same, for arguments that a provider sends as JSON text.
    pub fn call_json(&self, name: &str, arguments: &str, cancel: &Cancel) -> Answer {
        let parsed =
            if arguments.trim().is_empty() { Ok(Value::Null) } else { serde_json::from_str(arguments) };
        let invalid = |error| ToolError::new(format!("the arguments are not valid JSON: {error}"));
        self.answer(name, parsed.map_err(invalid), cancel)
    }

    fn answer(&self, name: &str, arguments: Result<Value, ToolError>, cancel: &Cancel) -> Answer {
        let request = self.tool(name).and_then(|registered| {
            let (arguments, asked) = split(arguments?, registered.names_cap)?;
            Ok((&registered.tool, arguments, asked))
        });
        let mut limits = self.limits(name);
        let asked = request.as_ref().ok().and_then(|(.., asked)| *asked);
        limits.max_output_tokens = limits.granted(asked);
        let effect = request.as_ref().map_or(Effect::Other, |(tool, arguments, _)| tool.effect(arguments));
        let context = Context {
            gate: &self.gate.with_limits(limits),
            roots: &self.roots,
            cancel,
            allow: self.allow,
            allow_secrets: self.allow_secrets,
            history: &self.history,
            hidden: &self.hidden,
            jobs: &self.jobs,
        };
        // A name that is no tool's is the model's own text.
        let logged = if request.is_ok() { name } else { "?" };
        let reply = request.and_then(|(tool, arguments, _)| match cancel.is_cancelled() {
            true => Err(ToolError::cancelled()),
            false => self.permit(&effect).and_then(|()| tool.call(arguments, &context)),
        });
        let Reply { pending, is_error, fact } =
            reply.unwrap_or_else(|error| context.say(format!("error: {error}\n")).failed());
        tracing::debug!(tool = logged, is_error, "a tool answered");
        let activity = match effect {
            Effect::Writes(_) if !is_error => Activity::Changed,
            // A model that has asked for a size has seen that it needs it.
            _ if is_error && asked.is_none() => Activity::Failed,
            Effect::Reads(source) => Activity::Read(source),
            _ => Activity::Other,
        };
        Answer { pending, is_error, fact, activity }
    }

    /// Refuses a write in a root that is read-only.
    fn permit(&self, effect: &Effect) -> Result<(), ToolError> {
        let Effect::Writes(paths) = effect else { return Ok(()) };
        let is_barred =
            |path: &&String| self.roots.resolve(path).is_some_and(|real| !self.roots.may_write(&real));
        let refusal =
            |path: &String| ToolError::new(format!("{} is in a folder that is read-only", quoted(path)));
        paths.iter().find(is_barred).map(refusal).map_or(Ok(()), Err)
    }

    /// Stops every command that these tools started and that still runs, and waits until they have ended.
    pub fn end_jobs(&self) {
        self.jobs.end();
    }

    fn offered(&self) -> impl Iterator<Item = &Registered> {
        self.tools.iter().filter(|registered| registered.needs.is_within(self.allow))
    }

    fn tool(&self, name: &str) -> Result<&Registered, ToolError> {
        self.offered().find(|registered| registered.tool.name() == name).ok_or_else(|| {
            let why =
                if self.names().any(|known| known == name) { "is not allowed here" } else { "is no tool" };
            let offered: Vec<_> = self.offered().map(|registered| registered.tool.name()).collect();
            ToolError::new(format!("{} {why}; use one of {}", quoted(name), offered.join(", ")))
        })
    }

    /// The limits of one tool.
    pub fn limits(&self, tool: &str) -> Limits {
        match (self.tool_limits.iter().rfind(|(name, _)| name == tool), &self.settings) {
            (Some((_, own)), _) => own.clone(),
            (None, Some(settings)) => settings.limits(self.gate.limits().clone(), Some(tool)),
            (None, None) => self.gate.limits().clone(),
        }
    }
}

fn hiding_value_of(gate: Gate, variable: impl AsRef<OsStr>) -> Gate {
    std::env::var(variable).map_or(gate.clone(), |key| gate.hide_key(key.trim()))
}

/// A tool's own arguments, and the cap that the model asked for.
fn split(arguments: Value, names_cap: bool) -> Result<(Value, Option<Tokens>), ToolError> {
    let mut arguments = match arguments {
        Value::Object(arguments) => arguments,
        Value::Null => Map::new(),
        _ => return Err(ToolError::new("the arguments must be a JSON object")),
    };
    let asked = if names_cap { None } else { arguments.remove(CAP).filter(|asked| !asked.is_null()) };
    let wrong =
        || ToolError::new(format!("{CAP} must be a whole number of tokens; correct it or leave it out"));
    let asked = asked.map(|asked| builtin::whole_number(&asked).map(Tokens).ok_or_else(wrong)).transpose()?;
    Ok((arguments.into(), asked))
}
