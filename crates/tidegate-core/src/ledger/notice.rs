//! What the ledger says to a model. Each text fits beside a cut's notice in the smallest result.

use std::fmt;

use crate::Tokens;

pub(super) const REPORT: &str = "[tidegate budget: no working turns remain.] Call no tools. Report now: what you \
                                 changed, what you found and what is left to do.";

/// The notice that a budget or a context window is running out. It displays as the model sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Warning {
    of_window: bool,
    left: Tokens,
    limit: Tokens,
    turns: Option<u64>,
}

impl Warning {
    /// `left` tokens remain of a budget.
    pub fn budget(left: Tokens, budget: Tokens) -> Self {
        Self { of_window: false, left, limit: budget, turns: None }
    }

    /// `left` tokens are free in a context window.
    pub fn window(left: Tokens, window: Tokens) -> Self {
        Self { of_window: true, left, limit: window, turns: None }
    }

    pub(super) fn with_turns(self, turns: Option<u64>) -> Self {
        Self { turns, ..self }
    }

    /// The more pressing of two that are due at once.
    pub(super) fn both(first: Self, second: Self) -> Self {
        std::cmp::min_by_key(first, second, |warning| warning.turns.unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = if self.of_window { "context tokens" } else { "tokens" };
        write!(f, "[tidegate budget: {} of {} {of} left", self.left, self.limit)?;
        match self.turns {
            None => f.write_str(". Stop reading and act now.]"),
            Some(1) => f.write_str(", 1 turn. Make your last change now.]"),
            Some(turns) => write!(f, ", {turns} turns. Stop reading and act now.]"),
        }
    }
}

pub(super) fn starving(reads: u64, cost: Tokens, held: Tokens) -> String {
    format!(
        "[tidegate hint: {reads} reads of this and no change yet. The earlier ones have cost {cost} tokens, and \
         cost {held} more each turn. Cheaper: search for a pattern, or read an outline and then one symbol.]"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tokenizer;

    #[test]
    fn wording() {
        let budget = Warning::budget(Tokens(159_500), Tokens(638_000));
        let all = [
            budget.to_string(),
            budget.with_turns(Some(2)).to_string(),
            budget.with_turns(Some(1)).to_string(),
            Warning::window(Tokens(50_000), Tokens(200_000)).to_string(),
            starving(3, Tokens(30_000), Tokens(20_000)),
            REPORT.to_owned(),
        ];
        insta::assert_snapshot!(all.join("\n"), @r"
        [tidegate budget: 159,500 of 638,000 tokens left. Stop reading and act now.]
        [tidegate budget: 159,500 of 638,000 tokens left, 2 turns. Stop reading and act now.]
        [tidegate budget: 159,500 of 638,000 tokens left, 1 turn. Make your last change now.]
        [tidegate budget: 50,000 of 200,000 context tokens left. Stop reading and act now.]
        [tidegate hint: 3 reads of this and no change yet. The earlier ones have cost 30,000 tokens, and cost 20,000 more each turn. Cheaper: search for a pattern, or read an outline and then one symbol.]
        [tidegate budget: no working turns remain.] Call no tools. Report now: what you changed, what you found and what is left to do.
        ");
    }

    #[test]
    fn the_report_prompt_fits_what_is_reserved_for_it() {
        assert!(Tokenizer::Claude.count(REPORT) + super::super::FRAMING <= super::super::REPORT_PROMPT);
    }
}
