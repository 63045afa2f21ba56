//! A scripted model, a scratch folder and a scratch store, with an agent on them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;
use tidegate::tools::{Allow, Roots};
use tidegate::{Gate, LedgerError, Limits, Store, Tokens};
use tidegate_agent::scripted::{Request, Scripted, Step};
use tidegate_agent::{Agent, Api, Model, Outcome, Record};

pub const KEY: &str = "made-up-key-0123456789";

pub struct Rig {
    pub server: Scripted,
    agent: Agent,
    folder: PathBuf,
    records: Arc<Mutex<Vec<Record>>>,
    _scratch: TempDir,
}

impl Rig {
    pub fn new(api: Api, limits: Limits, script: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        let scratch = TempDir::new().unwrap();
        let folder = scratch.path().canonicalize().unwrap().join("work");
        std::fs::create_dir(&folder).unwrap();
        let server = Scripted::serve(script).unwrap();
        let model = Model::with_key(api, "scripted", Some(&server.url()), Some(KEY.to_owned())).unwrap();
        let gate = Gate::new(Limits { tokenizer: api.tokenizer(), ..limits })
            .with_store(Store::at(scratch.path().join("store")));
        let records = Arc::<Mutex<Vec<Record>>>::default();
        let kept = records.clone();
        let agent = Agent::new(model, gate, Roots::new(&folder).unwrap())
            .allow(Allow::ALL)
            .watch(move |record| kept.lock().unwrap().push(record));
        Self { server, agent, folder, records, _scratch: scratch }
    }

    /// With a model that takes one step and is done.
    pub fn once(api: Api, limits: Limits, step: Step) -> Self {
        Self::new(
            api,
            limits,
            move |request| if request.turn == 0 { step.clone() } else { Step::say("Done.") },
        )
    }

    pub fn configured(self, change: impl FnOnce(Agent) -> Agent) -> Self {
        Self { agent: change(self.agent), ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    pub fn try_run(&self, task: &str) -> Result<Outcome, LedgerError> {
        block_on(self.agent.run(task))
    }

    pub fn run(&self, task: &str) -> Outcome {
        self.try_run(task).unwrap()
    }

    pub fn records(&self) -> Vec<Record> {
        self.records.lock().unwrap().clone()
    }

    pub fn requests_of(&self, task: &str) -> Vec<Request> {
        self.server.requests().into_iter().filter(|request| request.task == task).collect()
    }

    /// The results in the run's last request, which is the first worker's.
    pub fn results(&self) -> Vec<String> {
        self.server.requests().pop().unwrap().results
    }
}

pub fn budget(tokens: u64) -> Limits {
    Limits { budget: Some(Tokens(tokens)), ..Limits::default() }
}

/// The working turns that one worker had once it had seen a warning. Its last request must be for the report.
pub fn turns_after_warning(requests: &[Request]) -> usize {
    assert!(!requests.last().unwrap().may_call);
    requests.iter().filter(|request| request.warned() && request.may_call).count()
}

pub fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Plays `steps` in order, whatever the history, and then says "Done."
pub fn in_order(api: Api, limits: Limits, steps: Vec<Step>) -> Rig {
    let next = AtomicUsize::new(0);
    Rig::new(api, limits, move |_| {
        steps.get(next.fetch_add(1, Ordering::SeqCst)).cloned().unwrap_or(Step::say("Done."))
    })
}

/// A body with the status 200.
pub fn answer(body: Value) -> Step {
    Step::Raw { status: 200, headers: String::new(), body: body.to_string() }
}
