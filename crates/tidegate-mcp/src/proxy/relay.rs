//! What becomes of each message, whatever carries it.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use tidegate::{Bytes, Gate, Limits, RecallBy, Tokenizer};

use super::backlog::Backlog;
use super::host::Host;
use super::recall::{RECALL, RecallTool};
use super::salvage::Salvage;
use super::{Proxy, bound, lock};
use crate::listing::tokenizer_for;
use crate::wire::framing::{Frame, Skimmer, Subject};
use crate::wire::json::{Object, items, list, quote};
use crate::wire::{Id, Message};

/// The tasks whose tool is remembered; an older one's result gets the general limits.
const KNOWN_TASKS: usize = 4096;
/// An answer of this size takes milliseconds to cut, which other calls must not wait for.
const LARGE: usize = 64 << 10;
/// The recalls that may wait before the host's next message does.
const WAITING_RECALLS: usize = 1024;
const METHOD_NOT_FOUND: &str = "-32601";

/// What the answer to an open request will be.
#[derive(Clone, Default)]
enum Call {
    /// The server's capabilities.
    Hello,
    Tools {
        first_page: bool,
        stateless: bool,
    },
    /// The result of this tool, where we know which.
    Tool(Option<String>),
    /// A task's state, with its result once it has one.
    Task,
    Resource,
    Prompt,
    Other,
    /// It was cancelled, or the server changed its id. The shape must tell.
    #[default]
    Unknown,
}

#[derive(Default)]
struct Calls {
    /// Each with its serial number.
    open: BTreeMap<Id, (Call, u64)>,
    made: u64,
    /// Ids of tasks, with their tools.
    tasks: VecDeque<(String, String)>,
    /// Why no call can be answered any more.
    ended: Option<String>,
}

pub(super) struct Relay {
    pub host: Arc<dyn Host>,
    proxy: Proxy,
    recall: RecallTool,
    tokenizer: OnceLock<Tokenizer>,
    calls: Mutex<Calls>,
    recalls: Backlog,
    large_answers: Backlog,
}

/// The revision that a request names, as each does from 2026-07-28 on.
pub(super) fn stated_revision<'a>(params: &Object<'a>) -> Option<Cow<'a, str>> {
    params.object("_meta")?.text("io.modelcontextprotocol/protocolVersion")
}

impl Relay {
    pub fn new(proxy: Proxy, recall: RecallTool, host: Arc<dyn Host>) -> Arc<Self> {
        let (tokenizer, calls, recalls, large_answers) = Default::default();
        Arc::new(Self { host, proxy, recall, tokenizer, calls, recalls, large_answers })
    }

    pub fn limits(&self) -> Limits {
        self.gate(None).limits().clone()
    }

    fn gate(&self, tool: Option<&str>) -> Gate {
        let mut base = self.proxy.gate.limits().clone();
        if let (Tokenizer::O200k, Some(hosts)) = (&base.tokenizer, self.tokenizer.get()) {
            base.tokenizer = hosts.clone();
        }
        let gate = self.proxy.gate.with_limits(self.proxy.settings.limits(base, tool));
        if self.proxy.bounds { gate.recall_by(RecallBy::Tool(self.recall.name.clone())) } else { gate }
    }

    /// The gate for a tool's results, unless it is exempt.
    fn gate_unless_exempt(&self, tool: Option<&str>) -> Option<Gate> {
        (!tool.is_some_and(|tool| self.proxy.exempts(tool))).then(|| self.gate(tool))
    }

    /// Takes what the host sent, and gives what is to go to the server.
    pub fn host_sent<'a>(self: &Arc<Self>, frame: Frame<'a>) -> Option<Cow<'a, str>> {
        let line = match frame {
            Frame::Whole(line) => line,
            Frame::TooLarge(subject) => {
                let problem = self.too_large("the host's message");
                match subject {
                    Some(Subject::Request(id)) => self.host.send(&id.error(&problem)),
                    Some(Subject::Response(id)) => return Some(id.error(&problem).into()),
                    None => self.host.log(&problem),
                }
                return None;
            }
        };
        // What we cannot read is the server's to refuse.
        let Ok(message) = Message::parse(&line) else { return Some(line) };
        let (Some(method), params) = (message.method(), message.params()) else { return Some(line) };
        let Some(id) = message.id() else {
            if let Some(cancelled) = cancelled_id(&method, &params) {
                lock(&self.calls).open.remove(&cancelled);
            }
            return Some(line);
        };
        self.learn_tokenizer(&params);

        let stateless = stated_revision(&params).is_some();
        let mut renamed = None;
        let call = match &*method {
            "initialize" | "server/discover" => Call::Hello,
            "tools/list" => {
                Call::Tools { first_page: params.text("cursor").is_none_or(|at| at.is_empty()), stateless }
            }
            "tools/call" => {
                let name = params.text("name").unwrap_or_default();
                if name == self.recall.name {
                    let (relay, arguments) = (self.clone(), params.get("arguments").map(str::to_owned));
                    self.recalls.push(1, WAITING_RECALLS, move || {
                        let result = relay.recall.call(
                            &relay.gate(Some(RECALL)),
                            arguments.as_deref(),
                            relay.host.cancel(),
                        );
                        relay
                            .host
                            .send(&id.response("result", &if stateless { complete(result) } else { result }));
                    });
                    return None;
                }
                let inner = self.recall.inner_name(&name);
                if let Some(inner) = inner {
                    renamed = Some(
                        message
                            .members
                            .with("params", params.with("name", quote(inner)).to_string())
                            .to_string(),
                    );
                }
                Call::Tool(Some(inner.unwrap_or(&name).to_owned()))
            }
            "tasks/result" => Call::Tool(self.tool_of(&params)),
            "tasks/get" => Call::Task,
            "resources/read" => Call::Resource,
            "prompts/get" => Call::Prompt,
            _ => Call::Other,
        };
        tracing::debug!(method = &*method, bytes = line.len(), "the host sent a request");
        let mut calls = lock(&self.calls);
        if let Some(why) = calls.ended.clone() {
            drop(calls);
            self.host.send(&id.error(&why));
            return None;
        }
        calls.made += 1;
        let serial = calls.made;
        calls.open.insert(id, (call, serial));
        Some(renamed.map_or(line, Cow::Owned))
    }

    fn learn_tokenizer(&self, params: &Object) {
        if self.tokenizer.get().is_none() {
            let stated = || params.object("_meta")?.object("io.modelcontextprotocol/clientInfo");
            if let Some(name) =
                params.object("clientInfo").or_else(stated).and_then(|client| client.text("name"))
            {
                self.tokenizer.get_or_init(|| tokenizer_for(&name));
            }
        }
    }

    /// Passes on what the server sent. If it is a request that cannot be passed on, gives the refusal.
    pub fn server_sent(self: &Arc<Self>, frame: Frame) -> Option<String> {
        let line = match frame {
            Frame::Whole(line) => line,
            Frame::TooLarge(subject) => {
                let problem = self.too_large("the server's message");
                match subject {
                    Some(Subject::Request(id)) => return Some(id.error(&problem)),
                    Some(Subject::Response(id)) => self.fail(&id, &problem),
                    None => self.host.log(&problem),
                }
                return None;
            }
        };
        if let Err(line) = self.try_pass(line) {
            self.refuse(&line);
        }
        None
    }

    /// Passes on a line of the server's, or gives it back if it is no message.
    pub fn try_pass<'a>(self: &Arc<Self>, line: Cow<'a, str>) -> Result<(), Cow<'a, str>> {
        let is_large = line.len() >= LARGE && line.starts_with('{') && line.trim_end().ends_with('}');
        let Some((id, call)) = is_large.then(|| self.take_call(&line)).flatten() else {
            return if self.deliver(&line, None) { Ok(()) } else { Err(line) };
        };
        let (relay, line) = (self.clone(), line.into_owned());
        self.large_answers.push(line.len(), self.limits().max_message_bytes.as_usize() / 4, move || {
            if relay.deliver(&line, Some(call.clone())) {
                return;
            }
            // It is glued to another message after all, or broken.
            lock(&relay.calls).open.insert(id, (call, 0));
            Salvage::new(Bytes(0)).take(&line, &mut |piece| relay.pass_here(piece));
        });
        Ok(())
    }

    fn pass_here(&self, piece: Frame) {
        if let Frame::Whole(line) = piece
            && !self.deliver(&line, None)
        {
            self.refuse(&line);
        }
    }

    /// Closes the call that `line` answers.
    fn take_call(&self, line: &str) -> Option<(Id, Call)> {
        let Subject::Response(id) = Skimmer::default().push(line.as_bytes())? else { return None };
        lock(&self.calls).open.remove_entry(&id).map(|(id, (call, _))| (id, call))
    }

    /// Sends the host a line, bounded, if it is a message. `call` is the one that it answers, if that is closed already.
    fn deliver(&self, line: &str, call: Option<Call>) -> bool {
        self.bounded(line, call).map(|bounded| self.host.send(&bounded)).is_some()
    }

    /// Deals with text that is no message: the call that it was meant to answer gets an error.
    fn refuse(&self, text: &str) {
        let json = &text[text.find("{\"").filter(|_| !text.starts_with('{')).unwrap_or(0)..];
        match Skimmer::default().push(json.as_bytes()) {
            Some(Subject::Response(id)) if self.open_call(&id).is_some() => {
                let (gate, cause) =
                    (self.gate(None), Message::parse(json).err().map(|error| error.to_string()));
                let saved = gate.save(text);
                let place = saved
                    .id()
                    .map(|id| format!("; to read it: {}{}", gate.recalls_by().call(id, &[]), saved.remark()));
                let (cause, place) = (cause.unwrap_or_default(), place.unwrap_or_default());
                self.fail(&id, &format!("the server's answer is not JSON ({cause:.100}){place}"));
            }
            _ => {
                self.host.log(&format!("the server wrote what is no MCP message: {}", self.proxy.hide(text)))
            }
        }
    }

    pub fn too_large(&self, what: &str) -> String {
        let most = self.limits().max_message_bytes;
        format!("{what} is over {most} (max_message_bytes) and was dropped; ask for less at a time")
    }

    /// A server's line as the host is to get it, if it is a message.
    fn bounded<'a>(&self, line: &'a str, call: Option<Call>) -> Option<Cow<'a, str>> {
        if !line.trim_start().starts_with('[') {
            return self.bounded_message(line, call);
        }
        // Revision 2025-03-26 allows a list of messages, which must not be a way around the cap.
        let batch = items(line).filter(|batch| !batch.is_empty())?;
        let batch: Option<Vec<_>> =
            batch.into_iter().map(|message| self.bounded_message(message, None)).collect();
        Some(list(&batch?).into())
    }

    fn bounded_message<'a>(&self, line: &'a str, call: Option<Call>) -> Option<Cow<'a, str>> {
        let message = Message::parse(line).ok()?;
        let changed =
            if message.is_response() && (message.members.has("id") || message.members.has("jsonrpc")) {
                let call = call.or_else(|| Some(lock(&self.calls).open.remove(&message.id()?)?.0));
                self.response(message, call.unwrap_or_default())
            } else if !message.members.has("jsonrpc") {
                return None;
            } else if message.method().is_some_and(|method| method.starts_with("notifications/tasks")) {
                self.task(message.params()).map(|task| message.members.with("params", task.to_string()))
            } else {
                None
            };
        tracing::debug!(bytes = line.len(), changed = changed.is_some(), "the server sent a message");
        Some(changed.map_or(line.into(), |message| message.to_string().into()))
    }

    /// The response, if it must change.
    fn response<'a>(&self, Message { members, result }: Message<'a>, call: Call) -> Option<Object<'a>> {
        if !self.proxy.bounds {
            return None;
        }
        let Some(result) = result else {
            let error = members.object("error")?;
            return match call {
                Call::Tools { first_page: true, stateless }
                    if error.get("code") == Some(METHOD_NOT_FOUND) =>
                {
                    let mut only =
                        Object::of([("tools", list(&[self.recall.entry(&self.gate(Some(RECALL)))]))]);
                    if stateless {
                        only = complete(only).with("ttlMs", "0").with("cacheScope", quote("private"));
                    }
                    Some(members.without("error").with("result", only.to_string()))
                }
                _ => {
                    // Hosts log errors, and a server may quote the key that it refuses.
                    let sent = members.get("error")?;
                    let hidden = Some(self.proxy.hide(sent)).filter(|hidden| hidden != sent);
                    let hidden = hidden.filter(|hidden| Object::parse(hidden).is_some());
                    let error = hidden.as_deref().and_then(Object::parse).unwrap_or(error);
                    let tool = if let Call::Tool(tool) = call { tool } else { None };
                    let bounded =
                        self.gate_unless_exempt(tool.as_deref()).and_then(|gate| bound::error(&gate, error));
                    Some(members.with("error", bounded.or(hidden.map(Cow::into_owned))?))
                }
            };
        };
        let result = match call {
            Call::Hello => {
                // A server without tools now has one.
                let capabilities = result.object("capabilities").filter(|has| has.get("tools").is_none())?;
                result.with("capabilities", capabilities.with("tools", "{}").to_string()).to_string()
            }
            Call::Tools { first_page, .. } => self.tool_list(result, first_page)?,
            Call::Tool(tool) => {
                self.learn_task(&result, tool.as_deref());
                bound::tool_result(&self.gate_unless_exempt(tool.as_deref())?, result.clone())
                    .or_else(|| Some(self.task(result)?.to_string()))?
            }
            Call::Task => self.task(result)?.to_string(),
            Call::Resource => bound::resource(&self.gate(None), result)?,
            Call::Unknown if result.has("contents") => bound::resource(&self.gate(None), result)?,
            Call::Unknown => bound::tool_result(&self.gate(None), result)?,
            Call::Prompt => bound::scrubbed(result, &["messages"])?,
            Call::Other => return None,
        };
        Some(members.with("result", result))
    }

    fn tool_list(&self, result: Object, first_page: bool) -> Option<String> {
        let listed = |json: &str| {
            let mut tool = Object::parse(json)?;
            let name = tool.text("name")?;
            if !self.proxy.exempts(&name) {
                tool = tool.without("outputSchema");
            }
            if let Some(outer) = self.recall.outer_name(&name) {
                tool = tool.with("name", quote(&outer));
            }
            Some(tool.to_string())
        };
        let tools = items(result.get("tools")?)?.into_iter();
        let mut tools: Vec<_> = tools.map(|tool| listed(tool).unwrap_or_else(|| tool.to_owned())).collect();
        // On the first page, as some hosts read no other.
        tools.extend(first_page.then(|| self.recall.entry(&self.gate(Some(RECALL)))));
        Some(result.with("tools", list(&tools)).to_string())
    }

    /// A task's state, if its result or error must change.
    fn task<'a>(&self, task: Object<'a>) -> Option<Object<'a>> {
        task.get("taskId")?;
        let gate = self.gate_unless_exempt(self.tool_of(&task).as_deref())?;
        match task.object("result") {
            Some(result) => Some(task.with("result", bound::tool_result(&gate, result)?)),
            None => bound::error(&gate, task.object("error")?).map(|error| task.with("error", error)),
        }
    }

    fn learn_task(&self, result: &Object, tool: Option<&str>) {
        let task = result.text("taskId").or_else(|| result.object("task")?.text("taskId"));
        if let (Some(task), Some(tool)) = (task, tool) {
            let tasks = &mut lock(&self.calls).tasks;
            tasks.truncate(KNOWN_TASKS - 1);
            tasks.push_front((task.into_owned(), tool.to_owned()));
        }
    }

    fn tool_of(&self, task: &Object) -> Option<String> {
        let task = task.text("taskId")?;
        lock(&self.calls).tasks.iter().find(|(id, _)| *id == task).map(|(_, tool)| tool.clone())
    }

    /// The serial number of the open call with this id. A host may use an id again once it has its answer.
    pub fn open_call(&self, id: &Id) -> Option<u64> {
        lock(&self.calls).open.get(id).map(|(_, serial)| *serial)
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.calls).open.is_empty() && self.recalls.is_empty() && self.large_answers.is_empty()
    }

    /// Answers a call with an error of ours, if it is still open.
    pub fn fail(&self, id: &Id, problem: &str) {
        if self.open_call(id).is_some() {
            let _ = self.deliver(&id.error(&self.proxy.hide(problem)), None);
        }
    }

    /// Fails every open call, and every later one.
    pub fn end(&self, why: &str) {
        let open = {
            let mut calls = lock(&self.calls);
            calls.ended = Some(why.to_owned());
            std::mem::take(&mut calls.open)
        };
        self.recalls.finish();
        self.large_answers.finish();
        open.keys().for_each(|id| self.host.send(&id.error(why)));
    }

    /// `text` without the values of our headers.
    pub fn hide(&self, text: &str) -> String {
        self.proxy.hide(text).into_owned()
    }
}

/// The request that a notification cancels.
pub(super) fn cancelled_id(method: &str, params: &Object) -> Option<Id> {
    Id::parse(params.get("requestId").filter(|_| method == "notifications/cancelled")?)
}

fn complete(result: Object) -> Object {
    result.with("resultType", quote("complete"))
}
