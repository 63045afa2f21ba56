//! Running the calls of one turn. Each gets exactly one answer.

use std::path::Path;

use futures_util::future::{join, join_all};
use serde_json::Value;
use tidegate::tools::{Effect, Fact};
use tidegate::{Activity, Ledger, Tokens};
use tidegate_accounts::Next;
use tidegate_protocols::Call;

use super::{Unadmitted, Worker};
use crate::Event;
use crate::transcript::Entry;

/// A call that will be run: its place in the turn, and its arguments.
type Placed<'c> = (usize, &'c Call, &'c Value);

impl Worker<'_> {
    /// Runs calls side by side, except that one which writes a file runs alone and in its place. Children start
    /// after the last write, so that they all run together. `unreadable` answers a call without arguments.
    pub(super) async fn answer(&mut self, calls: &[Call], unreadable: &str) -> Vec<Unadmitted> {
        let most = self.config.gate.limits().max_turn_calls;
        let affordable = self.ledger.affordable_calls(calls.len());
        // Said once, as there is no room to repeat it.
        let mut why_not =
            Some(format!("Not run: there is room for the results of {affordable} calls a turn."));
        let mut answers = Vec::new();
        let (mut batch, mut spawns) = (Vec::new(), Vec::new());
        let mut turned_away = vec![false; calls.len()];
        for (at, call) in calls.iter().enumerate() {
            let effect =
                call.arguments.as_ref().map(|arguments| self.config.tools.effect(&call.tool, arguments));
            let writes = matches!(effect, Some(Effect::Writes(_)));
            match call.arguments.as_ref().zip(effect) {
                // A change is worth more than the turn that its result may cost.
                _ if at >= affordable && !(writes && at < most) => {
                    turned_away[at] = true;
                    answers.push((at, self.refuse(why_not.take().as_deref().unwrap_or("Not run."))))
                }
                _ if at >= most => {
                    turned_away[at] = true;
                    answers.push((at, self.refuse(&format!("Not run: a turn runs at most {most} calls."))))
                }
                None => answers.push((at, self.refuse(unreadable))),
                Some((arguments, Effect::Delegates)) => spawns.push((at, call, arguments)),
                Some((arguments, Effect::Writes(paths))) => {
                    answers.extend(self.side_by_side(&std::mem::take(&mut batch), &[]).await);
                    answers.push((at, self.write(call, arguments, &paths).await));
                }
                Some((arguments, _)) => batch.push((at, call, arguments)),
            }
        }
        answers.extend(self.side_by_side(&batch, &spawns).await);
        answers.sort_by_key(|(at, _)| *at);
        let with_origin = |(at, answer): (usize, Unadmitted)| Unadmitted {
            origin: Some(self.origin(&calls[at], !turned_away[at])),
            ..answer
        };
        answers.into_iter().map(with_origin).collect()
    }

    async fn side_by_side(
        &mut self,
        tools: &[Placed<'_>],
        spawns: &[Placed<'_>],
    ) -> Vec<(usize, Unadmitted)> {
        let (mut answers, mut children) = (Vec::new(), Vec::new());
        for (started, &(at, call, arguments)) in spawns.iter().enumerate() {
            let (answer, fact) = self.call(call, arguments).await;
            let Some(Fact::Delegated(child)) = fact else {
                answers.push((at, answer));
                continue;
            };
            match self.spawn(&call.tool, child, spawns.len() - started).await {
                Ok(child) => children.push(async move { (at, child.await) }),
                Err(why) => answers.push((at, self.refuse(&format!("Not spawned: {why}.")))),
            }
        }
        if !children.is_empty() {
            self.prepare(Next::Results(Tokens(Ledger::CHILD_REPORT.0 * children.len() as u64))).await;
        }
        let running = tools.iter().map(|(_, call, arguments)| self.call(call, arguments));
        let (done, children) = join(join_all(running), join_all(children)).await;
        for (&(at, ..), (answer, fact)) in tools.iter().zip(done) {
            answers.push((at, self.record(answer, fact)));
        }
        answers.extend(children.into_iter().map(|(at, child)| (at, self.join(child))));
        answers
    }

    async fn write(&mut self, call: &Call, arguments: &Value, paths: &[String]) -> Unadmitted {
        let roots = &self.tree.agent.roots;
        let paths: Vec<_> = paths.iter().filter_map(|path| roots.resolve(path)).collect();
        let mut claimed = Vec::new();
        let claims = paths
            .iter()
            .try_for_each(|path| self.claim(path).map(|is_new| claimed.extend(is_new.then_some(path))));
        let answer = match claims {
            Ok(()) => self.call(call, arguments).await.0,
            Err(refusal) => self.refuse(&refusal),
        };
        if answer.activity == Activity::Changed {
            self.changed(paths.iter().map(|path| roots.show(path)).collect());
        } else {
            claimed
                .into_iter()
                .for_each(|path| self.tree.claims().withdraw(&self.config.name, roots.show(path)));
        }
        answer
    }

    /// Returns whether the claim is new.
    fn claim(&self, path: &Path) -> Result<bool, String> {
        let (agent, rights) = (self.tree.agent, &self.config.rights);
        if let Some(scope) = rights.scope.as_ref().filter(|_| !rights.may_write(path)) {
            let (path, scope) = (agent.roots.show(path), agent.list(scope));
            return Err(format!(
                "{path} is not yours to write; put the change in your report. You may write only: {scope}"
            ));
        }
        self.tree
            .claims()
            .claim(&self.config.name, agent.roots.show(path))
            .map_err(|claimed| claimed.to_string())
    }

    async fn call(&self, call: &Call, arguments: &Value) -> (Unadmitted, Option<Fact>) {
        self.tell(Event::Call { call: self.describe(call) });
        let (tools, cancel) = (self.config.tools.clone(), self.tree.tools.clone());
        let (tool, arguments) = (call.tool.clone(), arguments.clone());
        match tokio::task::spawn_blocking(move || tools.call(&tool, arguments, &cancel)).await {
            Ok(answer) => (
                Unadmitted {
                    pending: answer.pending,
                    activity: answer.activity,
                    is_error: answer.is_error,
                    origin: None,
                },
                answer.fact,
            ),
            Err(panic) => (self.refuse(&format!("error: the tool failed: {panic}")), None),
        }
    }

    fn changed(&mut self, files: Vec<String>) {
        self.activity.files.extend(files.clone());
        self.enter(Entry::Changed { files });
    }

    fn record(&mut self, answer: Unadmitted, fact: Option<Fact>) -> Unadmitted {
        match fact {
            Some(Fact::Changed { path }) => self.changed(vec![self.tree.agent.roots.show(&path)]),
            Some(Fact::Ran { command, exit_code, .. }) => {
                let end = exit_code.map_or("left running".to_owned(), |code| format!("exit {code}"));
                self.activity.commands.push(format!("{} ({end})", self.tree.brief(&command, 160)));
            }
            _ => {}
        }
        answer
    }
}
