//! A worker's conversation. It takes no result but a bounded one, and only grows, except in a fold.

use serde_json::Value;
use tidegate::{Bounded, Gate, Notice, Page, Pending, Room, Tokens};

use tidegate_protocols::{Api, Call, CallResult, Message};

/// A smaller result is not worth a recall.
const WORTH_FOLDING: Tokens = Tokens(150);

enum Turn {
    /// A reply as its provider wrote it, and each of its calls with the result and whether that is an error.
    Calls { reply: Vec<Value>, results: Vec<(Call, Bounded, bool)> },
    /// What there was of a reply that made no call, and the runtime's answer to it.
    Remark { said: String, answer: Bounded },
}

pub(crate) struct History {
    api: Api,
    task: String,
    turns: Vec<Turn>,
}

/// Which results a fold takes.
#[derive(Clone, Copy)]
pub(crate) enum Fold {
    /// Those that the model has seen.
    Old,
    All,
}

impl History {
    pub fn new(api: Api, task: &str) -> Self {
        Self { api, task: task.to_owned(), turns: Vec::new() }
    }

    /// Adds a reply together with its results, so that no call is ever without one.
    pub fn push(&mut self, reply: Vec<Value>, calls: Vec<Call>, results: Vec<(Bounded, bool)>) {
        assert_eq!(calls.len(), results.len(), "every call gets exactly one result");
        self.turns.push(Turn::Calls {
            reply,
            results: calls
                .into_iter()
                .zip(results)
                .map(|(call, (result, is_error))| (call, result, is_error))
                .collect(),
        });
    }

    pub fn push_remark(&mut self, said: &str, answer: Bounded) {
        self.turns.push(Turn::Remark { said: said.to_owned(), answer });
    }

    pub fn messages(&self) -> Vec<Message<'_>> {
        let mut messages = vec![Message::User(&self.task)];
        for turn in &self.turns {
            match turn {
                Turn::Calls { reply, results } => {
                    let results = results
                        .iter()
                        .map(|(call, result, is_error)| CallResult {
                            call,
                            text: result.text(),
                            is_error: *is_error,
                        })
                        .collect();
                    messages.push(Message::Calls { reply, results });
                }
                Turn::Remark { said, answer } => {
                    messages.extend((!said.is_empty()).then_some(Message::Said(said)));
                    messages.push(Message::User(answer.text()));
                }
            }
        }
        messages
    }

    fn reach(&self, fold: Fold) -> usize {
        match fold {
            Fold::Old => self.turns.len().saturating_sub(1),
            Fold::All => self.turns.len(),
        }
    }

    /// The size of what `fold` would take.
    pub fn foldable(&self, fold: Fold) -> Tokens {
        let results = self.turns[..self.reach(fold)].iter().flat_map(|turn| match turn {
            Turn::Calls { results, .. } => &results[..],
            Turn::Remark { .. } => &[],
        });
        results.map(|(_, result, _)| result.tokens()).filter(|&tokens| tokens >= WORTH_FOLDING).sum()
    }

    /// Saves results and leaves their ids. Returns which, counting those that answer calls, and what it freed.
    pub fn fold(&mut self, fold: Fold, gate: &Gate) -> (Vec<usize>, Tokens) {
        let reach = self.reach(fold);
        let (mut folded, mut freed, mut number) = (Vec::new(), Tokens(0), 0);
        for (at, turn) in self.turns.iter_mut().enumerate() {
            let Turn::Calls { reply, results } = turn else { continue };
            if !folded.is_empty() {
                self.api.unbind(reply);
            }
            for (_, result, _) in results {
                if at < reach && result.tokens() >= WORTH_FOLDING {
                    let notice = Notice::new().fact("folded").saved(&gate.save(result.text()));
                    let stub =
                        Pending::drawn(gate, move |_: &Room| Page::part(notice.clone(), String::new()))
                            .bounded();
                    freed += result.tokens() - stub.tokens();
                    *result = stub;
                    folded.push(number);
                }
                number += 1;
            }
        }
        (folded, freed)
    }
}
