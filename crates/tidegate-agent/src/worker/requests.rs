//! One request of a worker: its charge, and what follows when it fails.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tidegate::{Reservation, Setting, Tokens, Usage};
use tidegate_protocols::{Failure, Message, Prompt, Remedy, Reply};
use tokio::time::{sleep, timeout};

use super::Worker;
use crate::Event;
use crate::history::Fold;

/// The wait after a first failure, which doubles with each further one up to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The wait after `earlier` failures in a row. Workers that failed together do not return together.
fn backoff(earlier: usize) -> Duration {
    let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    (FIRST_WAIT * (1 << earlier.min(10))).min(LONGEST_WAIT).mul_f64(1.0 - jitter / 4.0)
}

impl Worker<'_> {
    /// Returns the reply; or nothing, if the turn is to be planned and tried again; or why it never can be.
    pub(super) async fn request(&mut self, turn: Reservation) -> Result<Option<Reply>, String> {
        let tree = self.tree;
        // The deadline ends the work, but not the report.
        let halt = if turn.report_prompt().is_some() { &tree.cancelled } else { &tree.over };
        let limits = self.config.gate.limits();
        let patience = limits.request_timeout;
        let cache_key = format!("tidegate-{:x}-{}", tree.id, self.config.name);
        let (system, tools) = (&self.config.system, &self.config.definitions);
        let mut prompt = Prompt::new(system, tools, self.history.messages(), turn.max_reply());
        prompt.messages.extend(turn.report_prompt().map(Message::User));
        (prompt.may_call, prompt.cache_key) = (turn.report_prompt().is_none(), Some(cache_key.as_str()));
        tracing::debug!(
            worker = self.config.name,
            input = turn.input().0,
            max_reply = turn.max_reply().0,
            "asking"
        );
        let ask = tree.agent.model.ask(&prompt, limits.max_answer_bytes);
        let answer = halt.run_until_cancelled(timeout(patience, ask)).await;
        let failure = match answer {
            Some(Ok(Ok(reply))) => {
                self.settle(turn, &reply);
                return Ok(Some(reply));
            }
            Some(Ok(Err(failure))) => failure,
            Some(Err(_)) => {
                Failure::unanswered(format!("no answer within request_timeout, {}", patience.write()))
            }
            None => {
                self.forfeit(turn);
                return Ok(None);
            }
        };
        if failure.billed {
            self.forfeit(turn);
        } else {
            self.ledger.release(turn);
        }

        tracing::debug!(worker = self.config.name, remedy = ?failure.remedy, "a request failed");
        let cause = tree.brief(&failure.cause, 400);
        // Past the deadline, a provider that is down is not waited for.
        let retries =
            self.config.gate.limits().max_retries.min(if tree.over.is_cancelled() { 1 } else { usize::MAX });
        let wait = match failure.remedy {
            Remedy::Adapted => Duration::ZERO,
            Remedy::Shorten { .. } if self.fold(Fold::Old) || self.fold(Fold::All) => return Ok(None),
            Remedy::Retry(Some(wait)) if wait > patience => {
                return Err(format!("the provider asks for a wait of {}: {cause}", wait.write()));
            }
            Remedy::Retry(wait) if self.failures < retries => wait.unwrap_or_else(|| backoff(self.failures)),
            // A server that has never answered is more likely mistyped than busy.
            Remedy::Reconnect if self.failures < retries && (self.steps > 0 || self.failures < 2) => {
                backoff(self.failures)
            }
            _ if self.failures > 0 => {
                return Err(format!("a request failed {} times: {cause}", self.failures + 1));
            }
            _ => return Err(format!("a request failed: {cause}")),
        };
        self.failures += 1;
        self.tell(Event::Retry { cause, wait_ms: wait.as_millis() as u64 });
        halt.run_until_cancelled(sleep(wait)).await;
        Ok(None)
    }

    fn settle(&mut self, turn: Reservation, reply: &Reply) {
        self.failures = 0;
        let estimate = turn.input();
        let charged = self.ledger.settle(turn, reply.usage, &reply.written());
        self.charged(reply.usage.filter(|usage| usage.input > Tokens(0)), estimate, charged);
    }

    fn forfeit(&mut self, turn: Reservation) {
        let charged = self.ledger.forfeit(turn);
        self.charged(None, charged, charged);
    }

    fn charged(&self, usage: Option<Usage>, input: Tokens, charged: Tokens) {
        let ours = Usage { input, cached: Tokens(0), output: charged - input };
        let Usage { input, cached, output } = usage.unwrap_or(ours);
        self.tell(Event::Request { input, cached, output, charged, estimated: usage.is_none() });
    }
}
