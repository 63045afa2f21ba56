//! One run of an agent, new or resumed.

use std::future::pending;
use std::pin::pin;

use tidegate::{Amount, Ledger, LedgerError};
use tidegate_accounts::{JoinError, Member, SharedRun};

use crate::history::{Shown, longest_stub};
use crate::transcript::{self, Entry, Progress, RunStart};
use crate::tree::Tree;
use crate::worker::{FIRST_WORKER, Rights, Seat, Worker, WorkerConfig};
use crate::{Agent, Event, Outcome, SavedRun, TranscriptFile, log};

const INTERRUPTED: &str = "The run was stopped during this call, and its result is lost. It may have had its effect: check before you repeat it.";
const RESUMED: &str = "[tidegate: the run was stopped, and goes on now. Earlier budget warnings and limits no longer \
                       hold, and you may call tools again. Jobs have ended, and files may have changed.]";

/// A run cannot be resumed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResumeError {
    /// Its replies are kept in the form of another protocol.
    #[error("the run spoke {saved}, and cannot go on in another protocol")]
    OtherApi {
        /// The name of that one.
        saved: String,
    },
    /// The new budget or window is too small for its history.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// A run that is funded, and has not yet sent a request. From here on it cannot fail: an [`Outcome`] says what went wrong.
#[must_use = "nothing happens until it is finished"]
pub struct Run<'a> {
    agent: &'a Agent,
    config: WorkerConfig,
    ledger: Ledger,
    member: Option<Member>,
    progress: Progress,
    /// What the first worker adds to its history before its first request.
    first_entries: Vec<Entry>,
    transcript: Option<TranscriptFile>,
    lost_tools: Vec<String>,
}

impl Agent {
    /// Prepares a run on `task`. The budget or the context window may be too small for it.
    pub fn start(&self, task: &str) -> Result<Run<'_>, LedgerError> {
        let config = self.first_config(self.instructions.clone());
        let ledger = Ledger::resumed(self.gate.limits(), &config.opening(task), Some(&longest_stub()), &[])?;
        let (progress, first_entries) =
            (Progress::new(self.model.api()), vec![Entry::User { text: task.to_owned() }]);
        Ok(Run {
            agent: self,
            config,
            ledger,
            member: None,
            progress,
            first_entries,
            transcript: None,
            lost_tools: Vec::new(),
        })
    }

    /// Prepares to go on with a saved run, under this agent's budget, tools and rights, and to add to its transcript.
    /// `more` is said to the model in place of "go on". The run keeps its instructions, unless this agent has its own.
    pub fn resume(&self, mut saved: SavedRun, more: Option<&str>) -> Result<Run<'_>, ResumeError> {
        if saved.start().api != self.model.api().name() {
            return Err(ResumeError::OtherApi { saved: saved.start().api.clone() });
        }
        let has_own = self.instructions != Default::default();
        let config =
            self.first_config(if has_own { &self.instructions } else { &saved.start().instructions }.clone());
        let is_lost = |name: &&String| config.definitions.iter().all(|tool| tool.name() != *name);
        let lost_tools: Vec<_> = saved.start().tools.iter().filter(is_lost).cloned().collect();
        let Progress { history, files, unseen_reports, .. } = &mut saved.progress;
        let (tokenizer, mut first_entries) = (&self.gate.limits().tokenizer, Vec::new());
        let (opening, mut past) = history.recount(tokenizer);

        let mut message = vec![RESUMED.to_owned()];
        if let (open @ 1.., Some(last)) = (history.open_calls().len(), past.last_mut()) {
            let lost = config.gate.cap(INTERRUPTED);
            last.results = vec![(lost.tokens(), Default::default()); open];
            let results = (0..open).map(|_| Shown::new(lost.clone(), true, None, None)).collect();
            first_entries.push(Entry::Results { results });
            let changed = (!files.is_empty())
                .then(|| format!("Changed so far: {}", Vec::from_iter(files.clone()).join(", ")));
            let news: Vec<_> = changed.into_iter().chain(unseen_reports.drain(..)).collect();
            message.extend((!news.is_empty()).then(|| config.gate.cap(news.join("\n")).into_text()));
        }
        if !lost_tools.is_empty() {
            message.push(format!("These tools are no longer available: {}.", lost_tools.join(", ")));
        }
        message.push(more.unwrap_or("Go on with the task.").to_owned());
        let text = message.join("\n");
        let opening = config.opening(&(opening + &text));
        first_entries.push(Entry::User { text });
        let ledger = Ledger::resumed(self.gate.limits(), &opening, Some(&longest_stub()), &past)?;
        let transcript = Some(saved.reopen());
        Ok(Run {
            agent: self,
            config,
            ledger,
            member: None,
            progress: saved.progress,
            first_entries,
            transcript,
            lost_tools,
        })
    }

    fn first_config(&self, instructions: crate::instructions::Instructions) -> WorkerConfig {
        let rights = Rights { allow: self.allow, ..Rights::default() };
        WorkerConfig::new(self, FIRST_WORKER.to_owned(), rights, instructions)
    }
}

impl Run<'_> {
    /// Writes all that its workers see and do to `transcript`, unless it is resumed and so has one.
    pub fn record(self, transcript: TranscriptFile) -> Self {
        Self { transcript: self.transcript.or(Some(transcript)), ..self }
    }

    /// Makes its budget that of `run`, on which other workers draw too. This blocks until the accounts hold its last turns
    /// and its report. If the run has begun, the agent needs no budget of its own.
    pub fn share(mut self, run: &SharedRun) -> Result<Self, JoinError> {
        self.member = Some(run.join(Amount::budget_of(self.agent.gate.limits()), &mut self.ledger)?);
        Ok(self)
    }

    /// The tools that a resumed run had before, and has not now.
    pub fn lost_tools(&self) -> &[String] {
        &self.lost_tools
    }

    /// Its transcript.
    pub fn transcript(&self) -> Option<&TranscriptFile> {
        self.transcript.as_ref()
    }

    /// Works to the end.
    pub async fn finish(self) -> Outcome {
        self.until(pending()).await
    }

    /// The same, but when `cancel` is ready the whole tree stops and reports what it has done.
    pub async fn until(self, cancel: impl Future<Output = ()>) -> Outcome {
        let Self { agent, config, ledger, member, progress, first_entries, transcript, .. } = self;
        let (limits, model) = (agent.gate.limits(), agent.model.name().to_owned());
        let path = transcript.as_ref().map(|file| file.path().to_string_lossy().into_owned());
        let tree = Tree::new(agent, transcript, member.as_ref().map(|member| member.journal().clone()));
        let start = RunStart {
            version: transcript::VERSION,
            api: agent.model.api().name().to_owned(),
            model: model.clone(),
            other_server: !agent.model.is_at_home(),
            root: agent.roots.base().to_string_lossy().into_owned(),
            budget: Amount::budget_of(limits),
            shared_run: member.as_ref().map(|member| member.run().name().to_owned()),
            price: limits.price,
            check: agent.check_command.clone(),
            tools: config.definitions.iter().map(|tool| tool.name().to_owned()).collect(),
            instructions: config.instructions.clone(),
        };
        tree.write(&config.name, &Entry::Run(start));
        tree.tell(
            &config.name,
            Event::Run { version: log::VERSION, model, warn_at: limits.warn_at.0, transcript: path },
        );

        let mut work =
            pin!(Worker::new(&tree, config, (ledger, member.map(Seat::new)), progress, first_entries).run());
        let deadline = async {
            if let Some(time) = limits.max_time.filter(|time| !time.is_zero()) {
                tokio::time::sleep(time).await;
                tree.end_work();
            }
            pending().await
        };
        let ended = tokio::select! {
            ended = &mut work => ended,
            () = deadline => work.await,
            () = cancel => {
                tree.cancel();
                work.await
            }
        };
        // The report's reader may be another agent.
        let gate = agent.gate.recall_by(agent.reader_recalls_by.clone());
        Outcome { report: gate.cap(&ended.outcome.report).into_text(), ..ended.outcome }
    }
}
