//! Commands that may outlast the call that started them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use regex::Regex;

use crate::locking::lock;
use crate::tools::error::{ToolError, quoted};
use crate::{
    Cancel, Command, Gate, Keyboard, Limits, Outcome, Pending, RunError, Stream, Transcript, Watcher, clean,
    finished_len,
};

/// How often a waiting call looks for its cancel.
const TICK: Duration = Duration::from_millis(25);
/// How much of the output that came before a `wait` its pattern sees.
const LOOK_BACK: usize = 256 << 10;
/// How far back a line is followed when more of it arrives.
const LONGEST_LINE: usize = 4 << 10;

/// The commands of one toolbox that run, or whose end no call has told of yet.
#[derive(Default)]
pub(crate) struct Jobs {
    all: Mutex<Vec<Arc<Job>>>,
    named: AtomicU64,
}

impl Jobs {
    pub fn start(&self, command: Command, gate: &Gate) -> Result<Arc<Job>, ToolError> {
        let job = Arc::new(Job::new(gate));
        let (mut all, most) = (lock(&self.all), gate.limits().max_jobs);
        if all.len() >= most {
            let jobs = open_jobs(&all);
            return Err(ToolError::new(format!(
                "{most} commands are open (max_jobs); wait for one or kill it{jobs}"
            )));
        }
        all.push(job.clone());
        drop(all);
        job.spawn(&command, gate.limits()).map_err(|error| {
            self.forget(&job);
            job.end(Outcome::exited(error.exit_code()));
            match error {
                RunError::NotExecutable(_, cause)
                    if cause.kind() == std::io::ErrorKind::ArgumentListTooLong =>
                {
                    ToolError::new("cmd is longer than the system allows; put it in a file and run that")
                }
                other => ToolError::new(other.to_string()),
            }
        })?;
        Ok(job)
    }

    /// The id of a command that has become a job.
    pub fn name<'a>(&self, job: &'a Job) -> &'a str {
        job.id.get_or_init(|| (self.named.fetch_add(1, Relaxed) + 1).to_string())
    }

    pub fn find(&self, id: &str) -> Result<Arc<Job>, ToolError> {
        let all = lock(&self.all);
        all.iter().find(|job| job.id.get().is_some_and(|own| own == id)).cloned().ok_or_else(|| {
            ToolError::new(format!(
                "there is no job {}, or its end was already told; do not retry{}",
                quoted(id),
                open_jobs(&all)
            ))
        })
    }

    pub fn forget(&self, job: &Arc<Job>) {
        lock(&self.all).retain(|other| !Arc::ptr_eq(other, job));
    }

    pub fn end(&self) {
        let all = std::mem::take(&mut *lock(&self.all));
        all.iter().for_each(|job| job.stop.cancel());
        all.iter().for_each(|job| job.kill());
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.end();
    }
}

/// The open jobs, as the end of an error.
fn open_jobs(jobs: &[Arc<Job>]) -> String {
    let named = |job: &Arc<Job>| {
        Some(format!("{}{}", job.id.get()?, if lock(&job.state).outcome.is_some() { " (ended)" } else { "" }))
    };
    let ids: Vec<_> = jobs.iter().filter_map(named).collect();
    if ids.is_empty() { String::new() } else { format!(". Jobs: {}", ids.join(", ")) }
}

pub(crate) struct Job {
    id: OnceLock<String>,
    /// Output is captured before the call that will take it has named its cap, so this gate has the largest.
    gate: Gate,
    stop: Cancel,
    state: Mutex<Progress>,
    changed: Condvar,
    keyboard: OnceLock<Keyboard>,
    started: Instant,
}

struct Progress {
    /// What no call has taken yet.
    transcript: Transcript,
    /// Of each stream, the start of a character or an escape sequence whose end has not come.
    unfinished: [Vec<u8>; 2],
    /// Of each stream, the end of what no call has taken.
    recent: [Vec<u8>; 2],
    awaited: Vec<Arc<Awaited>>,
    outcome: Option<Outcome>,
}

struct Awaited {
    pattern: Regex,
    seen: AtomicBool,
}

/// Whether a line of `output` matches. No empty line follows its last line end.
fn has_line(output: &[u8], pattern: &Regex) -> bool {
    let text = clean(output);
    let lines = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
    // A pattern may spell out the line end.
    !text.is_empty() && pattern.find(&text).is_some_and(|found| found.start() <= lines.len())
}

/// What a job has done since the last call.
pub(crate) struct News {
    pub output: Pending,
    pub silent: bool,
    pub outcome: Option<Outcome>,
    pub age: Duration,
}

impl Job {
    fn new(gate: &Gate) -> Self {
        let limits = gate.limits();
        let max_output_tokens = limits.max_output_tokens.max(limits.token_ceiling);
        let state = Progress {
            transcript: Transcript::new(gate),
            unfinished: Default::default(),
            recent: Default::default(),
            awaited: Vec::new(),
            outcome: None,
        };
        Self {
            id: OnceLock::new(),
            gate: gate.with_limits(Limits { max_output_tokens, ..limits.clone() }),
            stop: Cancel::new(),
            state: Mutex::new(state),
            changed: Condvar::new(),
            keyboard: OnceLock::new(),
            started: Instant::now(),
        }
    }

    fn spawn(self: &Arc<Self>, command: &Command, limits: &Limits) -> Result<(), RunError> {
        let (job, mut running) = (self.clone(), command.spawn(limits)?);
        running.take_keyboard().map(|keyboard| self.keyboard.set(keyboard));
        let supervise = move || job.end(running.supervise(&job.stop, &mut &*job));
        std::thread::Builder::new().name("tidegate-job".into()).spawn(supervise)?;
        Ok(())
    }

    fn end(&self, outcome: Outcome) {
        let mut state = lock(&self.state);
        for stream in [Stream::Stdout, Stream::Stderr] {
            let rest = std::mem::take(&mut state.unfinished[stream as usize]);
            state.transcript.output(stream, &rest);
        }
        state.outcome = Some(outcome);
        self.changed.notify_all();
    }

    pub fn keyboard(&self) -> Option<&Keyboard> {
        self.keyboard.get()
    }

    /// Stops the command and waits until it has ended.
    pub fn kill(&self) {
        self.stop.cancel();
        drop(self.changed.wait_while(lock(&self.state), |state| state.outcome.is_none()));
    }

    /// Blocks until the command ends, `most` has passed, `cancel` fires or `until` matches, which it tells.
    pub fn wait(&self, most: Duration, until: Option<Regex>, cancel: &Cancel) -> bool {
        let start = Instant::now();
        let mut state = lock(&self.state);
        let awaited = until.map(|pattern| {
            let seen = state.recent.iter().any(|recent| has_line(recent, &pattern));
            Arc::new(Awaited { pattern, seen: seen.into() })
        });
        state.awaited.extend(awaited.clone());
        let seen = || awaited.as_ref().is_some_and(|awaited| awaited.seen.load(Relaxed));
        while state.outcome.is_none() && !seen() && !cancel.is_cancelled() && start.elapsed() < most {
            state = self.nap(state, most.saturating_sub(start.elapsed()).min(TICK));
        }
        state.awaited.retain(|other| !awaited.as_ref().is_some_and(|own| Arc::ptr_eq(own, other)));
        seen()
    }

    fn nap<'a>(&self, state: MutexGuard<'a, Progress>, most: Duration) -> MutexGuard<'a, Progress> {
        self.changed.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Takes the news, as a result under the limits of `gate`.
    pub fn take(&self, gate: &Gate) -> News {
        let mut state = lock(&self.state);
        let mut transcript = std::mem::replace(&mut state.transcript, Transcript::new(&self.gate));
        state.recent = Default::default();
        let outcome = state.outcome.clone();
        drop(state);
        let silent =
            [Stream::Stdout, Stream::Stderr].iter().all(|stream| transcript.stream(*stream).total().0 == 0);
        let output = transcript.finish(outcome.as_ref()).under(gate);
        News { output, silent, outcome, age: self.started.elapsed() }
    }
}

impl Watcher for &Job {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        let state = &mut *lock(&self.state);
        let (unfinished, recent) =
            (&mut state.unfinished[stream as usize], &mut state.recent[stream as usize]);
        let joined;
        let bytes = if unfinished.is_empty() {
            bytes
        } else {
            joined = [unfinished, bytes].concat();
            &joined
        };
        let (bytes, rest) = bytes.split_at(finished_len(bytes));
        *unfinished = rest.to_vec();
        state.transcript.output(stream, bytes);

        if recent.len() > 2 * LOOK_BACK {
            recent.drain(..recent.len() - LOOK_BACK);
        }
        let earliest = recent.len().saturating_sub(LONGEST_LINE);
        let line = earliest + memchr::memrchr(b'\n', &recent[earliest..]).map_or(0, |lf| lf + 1);
        recent.extend_from_slice(bytes);
        for awaited in state.awaited.iter().filter(|awaited| !awaited.seen.load(Relaxed)) {
            if has_line(&recent[line..], &awaited.pattern) {
                awaited.seen.store(true, Relaxed);
                self.changed.notify_all();
            }
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        lock(&self.state).transcript.tick(elapsed);
    }
}
