//! The user's check, which must pass before a run is completed.

use tidegate::{Activity, Command, Reason, Stdin};

use super::{FIRST_WORKER, Unadmitted, Worker};
use crate::outcome::Stop;
use crate::{Event, Status};

/// The check is a command, and is held to the limits of the tool that runs commands.
const LIMITS_OF: &str = "exec";

impl Worker<'_> {
    /// For a model that says that it is done. Gives nothing if the check failed, and the model has been shown why.
    pub(super) async fn check(&mut self) -> Option<Stop> {
        let agent = self.tree.agent;
        let Some(text) = agent.check_command.as_ref().filter(|_| self.config.name == FIRST_WORKER) else {
            return Some(Stop::new(Status::Completed, "the model finished"));
        };
        let shown = self.tree.brief(text, 160);
        self.tell(Event::Call { call: format!("check {shown}") });
        let command = Command::shell(text).dir(agent.roots.base()).stdin(Stdin::Null);
        let command = agent.secret_variables().into_iter().fold(command, Command::env_remove);
        let gate = self.config.tools.gate().with_limits(self.config.tools.limits(LIMITS_OF));
        let cancel = self.tree.tools.clone();
        let ran = tokio::task::spawn_blocking(move || gate.capture_run(&command, &cancel)).await;
        let (outcome, mut output) = match ran
            .map_err(|panic| panic.to_string())
            .and_then(|ran| ran.map_err(|error| error.to_string()))
        {
            Ok(ran) => ran,
            Err(cause) => {
                return Some(Stop::new(Status::Failed, format!("the check could not be run: {cause}")));
            }
        };
        let (exit_code, passed) =
            (outcome.exit_code, outcome.exit_code == 0 && outcome.reason == Reason::Exited);
        tracing::debug!(exit_code, passed, "the check ran");
        self.check_passed = Some(passed);
        self.activity.commands.push(format!("{shown} (the check, exit {exit_code})"));
        self.tell(Event::Check { command: shown.clone(), exit_code, passed });
        if passed {
            return Some(Stop::new(Status::Completed, "the model finished, and the check passed"));
        }
        output.note(format!(
            "[tidegate check: `{shown}` failed with exit code {exit_code}, so the task is not done. Fix the cause, then report again.]"
        ));
        let failure = Unadmitted { activity: Activity::Failed, is_error: true, ..Unadmitted::new(output) };
        self.admit(vec![failure.of_check(&shown)]).await;
        None
    }
}
