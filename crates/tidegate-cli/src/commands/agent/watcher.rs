//! Where the events of a run go: to its log, to the summary on the screen, and as lines to stdout and stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use tidegate_agent::{LogFile, Record, Summary};

use super::flags::{Format, OutputFlags};
use super::view;
use crate::output;

pub struct Watcher {
    summary: Mutex<Summary>,
    log: OnceLock<LogFile>,
    complained: Once,
    streams_events: bool,
    /// Writing an event to stdout has failed.
    is_unread: AtomicBool,
    is_quiet: bool,
    prints_progress: bool,
}

impl Watcher {
    pub fn new(flags: &OutputFlags) -> Self {
        Self {
            summary: Mutex::default(),
            log: OnceLock::new(),
            complained: Once::new(),
            streams_events: flags.format() == Format::StreamJson,
            is_unread: AtomicBool::new(false),
            is_quiet: flags.quiet,
            prints_progress: !flags.quiet && !io::stderr().is_terminal(),
        }
    }

    pub fn log_to(&self, log: io::Result<LogFile>) {
        match log {
            Ok(log) => _ = self.log.set(log),
            Err(error) => self.unlogged(&error),
        }
    }

    pub fn log_path(&self) -> Option<String> {
        self.log.get().map(|log| log.path().display().to_string())
    }

    pub fn take(&self, record: Record) {
        if let Some(Err(error)) = self.log.get().map(|log| log.write(&record)) {
            self.unlogged(&error);
        }
        if self.streams_events && output::print_json(&record).is_err() {
            self.is_unread.store(true, Ordering::Relaxed);
        }
        let (mut summary, shown) = (self.summary(), self.prints_progress.then(|| record.clone()));
        summary.add(record);
        if let Some(line) = shown.and_then(|record| view::progress(&summary, &record)) {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }

    pub fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the tree of workers may be drawn.
    pub fn leaves_the_terminal_free(&self) -> bool {
        !(self.is_quiet || (self.streams_events && io::stdout().is_terminal()))
    }

    /// Whether whoever read the events has gone, so that the report would reach nobody.
    pub fn has_lost_its_reader(&self) -> bool {
        self.is_unread.load(Ordering::Relaxed)
    }

    /// The work goes on without its log.
    fn unlogged(&self, error: &io::Error) {
        self.complained.call_once(|| output::complain(&format!("cannot write the event log: {error}")));
    }
}
