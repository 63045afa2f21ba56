//! `doctor`: trying each installed route the way its host would, without the host.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, process};

use serde_json::Value;
use tidegate::{Limits, RecallBy, Store};

use crate::conversation::Journal;
use crate::hosts::quoted;
use crate::setup::HostSettings;
use crate::{Host, Places, Scope, Setup};

/// One thing that `doctor` found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// It was tried, and works.
    Works(String),
    /// It keeps tidegate from working.
    Broken(String),
    /// It cannot be tried from here, or holds in some cases only.
    Caution(String),
}

/// The state of one host's route in one scope.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkup {
    /// The host.
    pub host: Host,
    /// Whose settings have the route; nothing if it is not installed.
    pub scope: Option<Scope>,
    /// What was found.
    pub findings: Vec<Finding>,
}

impl Checkup {
    /// Whether anything is [`Finding::Broken`].
    pub fn is_broken(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::Broken(_)))
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope {
            None => writeln!(f, "{0}: not installed (`tidegate init {0}`)", self.host)?,
            Some(Scope::User) => writeln!(f, "{}: installed for this user", self.host)?,
            Some(Scope::Project) => writeln!(f, "{}: installed for this project", self.host)?,
        }
        for finding in &self.findings {
            match finding {
                Finding::Works(text) => writeln!(f, "  ok           {text}")?,
                Finding::Broken(text) => writeln!(f, "  BROKEN       {text}")?,
                Finding::Caution(text) => writeln!(f, "  note         {text}")?,
            }
        }
        let [bounded, unbounded] = self.host.adapter().coverage();
        let works = self.scope.filter(|_| !self.is_broken());
        works.map_or(Ok(()), |_| writeln!(f, "  bounded      {bounded}\n  not bounded  {unbounded}"))
    }
}

/// Tries every installed route. A host with none gets one checkup that says so.
pub fn examine(places: &Places) -> Vec<Checkup> {
    let mut checkups = Vec::new();
    for host in Host::ALL {
        let (earlier, mut unreadable) = (checkups.len(), Vec::new());
        // In the home folder, a project's settings are the user's.
        for scope in
            [Scope::User].into_iter().chain((places.project != places.home).then_some(Scope::Project))
        {
            let setup = Setup::new(host, scope, places);
            match setup.is_installed() {
                Ok(true) => checkups.push(Checkup { host, scope: Some(scope), findings: findings(&setup) }),
                Ok(false) => (),
                Err(error) => unreadable.push(Finding::Caution(error.to_string())),
            }
        }
        if checkups.len() == earlier {
            checkups.push(Checkup { host, scope: None, findings: Vec::new() });
        }
        checkups[earlier].findings.extend(unreadable);
    }
    checkups
}

fn findings(setup: &Setup) -> Vec<Finding> {
    let flag = if setup.scope == Scope::Project { " --project" } else { "" };
    let files = match setup.install() {
        Ok(plan) if plan.is_empty() => Finding::Works("the settings and scripts are complete".to_owned()),
        Ok(_) => Finding::Broken(format!(
            "the settings or scripts are out of date or incomplete, or name another tidegate: run `tidegate init {}{flag}`",
            setup.host
        )),
        Err(error) => Finding::Broken(error.to_string()),
    };
    let obstacles =
        setup.host.adapter().obstacles(setup, &HostSettings::new(setup.host, setup.places.clone()));
    // A trial cannot show what the host itself would skip, so it must not say "ok" beside that.
    let is_off = obstacles.iter().any(|obstacle| matches!(obstacle, Finding::Broken(_)));
    let trial = (!is_off).then(|| match try_route(setup) {
        Ok(()) => Finding::Works("a test flood comes through the route, and can be recalled".to_owned()),
        Err(error) => Finding::Broken(error.to_string()),
    });
    [files].into_iter().chain(trial).chain(obstacles).collect()
}

/// Why a test flood did not come through.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TrialError {
    #[error("cannot run {}: {error}", program.display())]
    Start { program: PathBuf, error: io::Error },
    #[error("cannot set up a test: {0}")]
    Scratch(#[from] io::Error),
    #[error("a test command did not come back as it ran")]
    Changed,
    #[error("a test flood was not saved: the hook does not answer, or the store cannot be written")]
    NotSaved,
    #[error("the recall command in a notice does not work")]
    NoRecall,
}

/// One flood, sent through the scripts that `init` wrote.
pub(crate) struct Trial<'a> {
    pub setup: &'a Setup<'a>,
    /// A folder that stands for the host's own.
    pub scratch: &'a Path,
    pub session: &'a str,
}

fn try_route(setup: &Setup) -> Result<(), TrialError> {
    let (scratch, session) = (tempfile::tempdir()?, format!("doctor-{}", process::id()));
    let trial = Trial { setup, scratch: scratch.path(), session: &session };
    let told = setup.host.adapter().try_flood(&trial);
    Journal::remove(setup.host, &session);
    let (told, store) = (told?, Store::in_home(setup.host.adapter().home()));
    let saved = store.list(&Limits::default()).unwrap_or_default().into_iter();
    let id = saved.map(|output| output.id).find(|id| told.contains(id)).ok_or(TrialError::NotSaved)?;
    let recall = RecallBy::Command(quoted(&setup.places.tidegate)).call(&id, &[("grep", "needle")]);
    let recalled = trial.output_of(trial.bash().arg(recall), "");
    let _ = store.purge(|saved| saved == id);
    recalled?.1.contains("the needle").then_some(()).ok_or(TrialError::NoRecall)
}

impl Trial<'_> {
    /// A flood with one line that matters, which then fails.
    pub(crate) const FLOOD: &'static str = "seq 30000; echo 'error: the needle'; seq 30000; exit 7";
    const LINES: usize = 60_001;
    const EXIT_CODE: i32 = 7;

    /// `bash -c`, which waits for its text.
    pub(crate) fn bash(&self) -> Command {
        let mut bash = Command::new(&self.setup.places.bash);
        bash.arg("-c").env_remove("BASH_ENV");
        bash
    }

    fn output_of(&self, command: &mut Command, input: &str) -> Result<(Option<i32>, String), TrialError> {
        // A shared store has a trial of its own.
        let started =
            command.env("TIDEGATE_STORE", "local").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            started.map_err(|error| TrialError::Start { program: command.get_program().into(), error })?;
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        Ok((output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned()))
    }

    /// The output of a command that runs [`Trial::FLOOD`], which must arrive unchanged.
    pub(crate) fn flood(&self, command: &mut Command) -> Result<String, TrialError> {
        let (code, output) = self.output_of(command, "")?;
        let is_unchanged = code == Some(Self::EXIT_CODE) && output.lines().count() == Self::LINES;
        is_unchanged.then_some(output).ok_or(TrialError::Changed)
    }

    /// The hook's answer, given these variables.
    pub(crate) fn ask(&self, mut payload: Value, env: &[(&str, &Path)]) -> Result<Value, TrialError> {
        payload["session_id"] = self.session.into();
        let mut hook = Command::new(self.setup.script("hook"));
        let (_, answer) = self.output_of(hook.envs(env.iter().copied()), &payload.to_string())?;
        Ok(serde_json::from_str(&answer).unwrap_or_default())
    }
}
