//! One request of a worker: its charge, and what follows when it fails.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tidegate::{Dollars, Fold, Ledger, Reservation, Setting, Tokens, Usage};
use tidegate_protocols::{Failure, Finish, Message, Prompt, Remedy, Reply};
use tokio::time::{sleep, timeout};

use super::Worker;
use super::replies::Answer;
use crate::Event;
use crate::transcript::Entry;

/// The wait after a first failure, which doubles with each further one up to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely mistyped than busy.
const RETRIES_IF_NEVER_REACHED: usize = 2;
/// Past the deadline, a provider that is down is not waited for.
const RETRIES_AFTER_DEADLINE: usize = 1;
/// A bound on the reply that is under this part of the input is not why a request was too long.
const NEGLIGIBLE_BOUND: u64 = 4;

/// The wait after `earlier` failures in a row. Workers that failed together do not return together.
fn backoff(earlier: usize) -> Duration {
    let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    (FIRST_WAIT * (1 << earlier.min(10))).min(LONGEST_WAIT).mul_f64(1.0 - jitter / 4.0)
}

impl Worker<'_> {
    /// Returns the reply; or nothing, if the turn is to be planned and tried again; or why it never can be.
    pub(super) async fn request(&mut self, turn: Reservation) -> Result<Option<Answer>, String> {
        let (tree, limits) = (self.tree, self.config.gate.limits());
        let (input, bound, patience) = (turn.input(), turn.max_reply(), limits.request_timeout);
        let report_prompt = turn
            .report_prompt()
            .map(|ask| turn.notice().map_or(ask.to_owned(), |notice| format!("{ask}\n{notice}")));
        // The deadline ends the work, but not the report.
        let halt = if report_prompt.is_some() { &tree.cancelled } else { &tree.over };

        let (system, cache_key) =
            (self.history.system(), format!("tidegate-{:x}-{}", tree.id, self.config.name));
        let mut prompt = Prompt::new(&system, &self.config.definitions, self.history.messages(), bound);
        prompt.messages.extend(report_prompt.as_deref().map(Message::User));
        (prompt.may_call, prompt.cache_key) = (report_prompt.is_none(), Some(cache_key.as_str()));
        tracing::debug!(worker = self.config.name, input = input.0, bound = bound.0, "a request is sent");
        let ask = tree.agent.model.ask(&prompt, limits.max_answer_bytes);
        let failure = match halt.run_until_cancelled(timeout(patience, ask)).await {
            Some(Ok(Ok(reply))) => return Ok(self.settle(turn, reply, report_prompt)),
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
        let wait =
            self.remedy(failure.remedy, input, bound).map_err(|problem| format!("{problem}: {cause}"))?;
        self.tell(Event::Retry { cause, wait_ms: wait.as_millis() as u64 });
        halt.run_until_cancelled(sleep(wait)).await;
        Ok(None)
    }

    /// Does what may help a request of this size, and gives the wait before the next try; or says why there is none.
    fn remedy(&mut self, remedy: Remedy, input: Tokens, bound: Tokens) -> Result<Duration, String> {
        let limits = self.config.gate.limits();
        let retries = limits.max_retries.min(if self.tree.over.is_cancelled() {
            RETRIES_AFTER_DEADLINE
        } else {
            usize::MAX
        });
        let may_retry = self.failures < retries;
        let wait = match remedy {
            Remedy::Retry(Some(wait)) if wait > limits.request_timeout => {
                return Err(format!("the provider asks for a wait of {}", wait.write()));
            }
            Remedy::Retry(wait) if may_retry => wait.unwrap_or_else(|| backoff(self.failures)),
            Remedy::Reconnect
                if may_retry && (self.steps > 0 || self.failures < RETRIES_IF_NEVER_REACHED) =>
            {
                backoff(self.failures)
            }
            // Each of these sends another request than before, and can do so only a few times.
            Remedy::Adapted => return Ok(Duration::ZERO),
            Remedy::LowerBound(most) if self.lower_bound(bound, most) => return Ok(Duration::ZERO),
            Remedy::Shorten { window, names_bound } if self.shorten(input, bound, window, names_bound) => {
                return Ok(Duration::ZERO);
            }
            _ if self.failures > 0 => return Err(format!("a request failed {} times", self.failures + 1)),
            _ => return Err("a request failed".to_owned()),
        };
        self.failures += 1;
        Ok(wait)
    }

    /// Lowers the bound on replies to the `most` that the server named, or else to half.
    fn lower_bound(&mut self, bound: Tokens, most: Option<Tokens>) -> bool {
        let lower = most.unwrap_or(Tokens(bound.0 / 2).max(Ledger::MIN_REPLY));
        lower < bound && self.ledger.lower_max_reply(lower)
    }

    /// Takes the mildest step that makes a request smaller. Returns false if there is none left.
    fn shorten(&mut self, input: Tokens, bound: Tokens, window: Option<Tokens>, names_bound: bool) -> bool {
        let explains =
            window.is_some_and(|window| self.ledger.narrow_window(window) && input + bound > window);
        explains
            || (names_bound && bound > input && self.lower_bound(bound, None))
            || self.fold(Fold { spared: 1 })
            || (bound.0 > input.0 / NEGLIGIBLE_BOUND && self.lower_bound(bound, None))
            || self.fold(Fold { spared: 0 })
    }

    /// Gives nothing if the reply ran into the end of the window, and there is now more room for another.
    fn settle(&mut self, turn: Reservation, reply: Reply, report_prompt: Option<String>) -> Option<Answer> {
        self.failures = 0;
        let (estimate, bound, cost_before) = (turn.input(), turn.max_reply(), self.ledger.cost());
        let charged = self.ledger.settle(turn, reply.usage, &reply.written());
        let usage = reply.usage.filter(|usage| usage.input > Tokens(0));
        let calls = reply.calls.iter().map(|call| self.describe(call)).collect();
        self.log_charge(usage, estimate, charged, cost_before, calls);
        let input = usage.map_or(estimate, |usage| usage.input);
        let tokens = (self.ledger.context() - input).min(bound);

        if reply.finish == Finish::WindowFull && report_prompt.is_none() {
            usage.map(|usage| self.ledger.narrow_window(usage.input + usage.output));
            if self.fold(Fold { spared: 1 }) || self.fold(Fold { spared: 0 }) {
                self.ledger.remove(tokens);
                self.enter(Entry::Dropped { text: reply.text });
                return None;
            }
        }
        report_prompt.into_iter().for_each(|text| self.enter(Entry::User { text }));
        Some(Answer { reply, bound, tokens })
    }

    fn forfeit(&mut self, turn: Reservation) {
        let cost_before = self.ledger.cost();
        let charged = self.ledger.forfeit(turn);
        self.log_charge(None, charged, charged, cost_before, Vec::new());
    }

    /// Without `usage`, the figures are the `estimate` of the input and the rest of the charge.
    fn log_charge(
        &self,
        usage: Option<Usage>,
        estimate: Tokens,
        charged: Tokens,
        cost_before: Option<Dollars>,
        calls: Vec<String>,
    ) {
        let ours = Usage { input: estimate, cached: Tokens(0), output: charged - estimate };
        let Usage { input, cached, output } = usage.unwrap_or(ours);
        let cost_usd = self.ledger.cost().zip(cost_before).map(|(now, before)| now - before);
        tracing::debug!(
            worker = self.config.name,
            input = input.0,
            cached = cached.0,
            output = output.0,
            "a request is charged"
        );
        self.tell(Event::Request {
            input,
            cached,
            output,
            charged,
            estimated: usage.is_none(),
            cost_usd,
            calls,
        });
    }
}
