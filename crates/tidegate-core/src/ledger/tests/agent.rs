//! An agent that does as its ledger says, and keeps books of its own.

use super::*;

pub struct Agent {
    pub ledger: Ledger,
    window: Option<Tokens>,
    /// What has been sent as it stands is billed as cached.
    pub has_cache: bool,
    history: u64,
    sent: u64,
    /// For each turn, what a fold would free.
    foldable: Vec<u64>,
    /// The bound that the model knows of.
    known_bound: Tokens,
    pub billed: Vec<Usage>,
    pub bounds: Vec<Tokens>,
    pub folds: usize,
    pub lost_recent_results_unwarned: bool,
    pub spent_at_warning: Option<Tokens>,
    pub turns_after_warning: Option<u64>,
}

impl Agent {
    pub fn stub() -> String {
        prompt(STUB as usize)
    }

    pub fn new(ledger: Ledger, window: Option<Tokens>) -> Self {
        Self {
            history: ledger.context().0,
            known_bound: ledger.limits.max_reply_tokens,
            ledger,
            window,
            has_cache: false,
            sent: 0,
            foldable: Vec::new(),
            billed: Vec::new(),
            bounds: Vec::new(),
            folds: 0,
            lost_recent_results_unwarned: false,
            spent_at_warning: None,
            turns_after_warning: None,
        }
    }

    pub fn folding(limits: &Limits, opening: usize) -> Self {
        Self::new(
            Ledger::resumed(limits, &prompt(opening), Some(&Self::stub()), &[]).unwrap(),
            limits.context_window,
        )
    }

    /// Sends a request whose reply wants so many tokens. Returns false if it was the report's, which takes all it may.
    pub fn request(&mut self, reply: u64) -> bool {
        if let Some(fold) = self.ledger.fold_due() {
            let old = self.foldable.len().saturating_sub(fold.spared);
            let freed: u64 = self.foldable[..old].iter_mut().map(std::mem::take).sum();
            assert!(freed > 0);
            self.ledger.folded(fold, Tokens(freed));
            (self.history, self.sent, self.folds) = (self.history - freed, 0, self.folds + 1);
            self.lost_recent_results_unwarned |= fold.spared < 3 && self.turns_after_warning.is_none();
        }
        let turn = self.ledger.reserve().expect("the report is always affordable");
        let (bound, is_report) = (turn.max_reply(), turn.report_prompt().is_some());
        // Only a plan without room for a word can leave it unsaid.
        assert!(bound >= self.known_bound || turn.notice().is_some() || bound == Ledger::MIN_REPLY);
        assert!(bound >= Ledger::MIN_REPLY);
        self.history += if is_report { REPORT_PROMPT.0 } else { turn.notice().map_or(0, |_| BOUND_NOTICE.0) };
        assert!(self.window.is_none_or(|window| self.history + bound.0 <= window.0));

        let reply = if is_report { bound.0 } else { reply.min(bound.0) };
        let usage = Usage {
            cached: Tokens(if self.has_cache { self.sent } else { 0 }),
            ..Usage::new(self.history, reply)
        };
        self.ledger.settle(turn, Some(usage), "");
        (self.sent, self.history, self.known_bound) = (self.history, self.history + reply, bound);
        self.billed.push(usage);
        self.bounds.push(bound);
        self.turns_after_warning = self.turns_after_warning.map(|turns| turns + u64::from(!is_report));
        !is_report
    }

    /// Returns what is shown of all the results.
    pub fn admit(&mut self, results: &[u64], activity: Activity) -> u64 {
        let admitted = self.ledger.admit_with(results.iter().map(|&size| (sized(size), activity.clone())));
        let mut foldable = 0;
        for Sized { size, note } in &admitted {
            let notes = || note.split_inclusive(']');
            let warning = notes().find(|note| note.starts_with("[tidegate budget:"));
            if warning.is_some() {
                self.spent_at_warning.get_or_insert(self.ledger.spent());
                self.turns_after_warning.get_or_insert(0);
            }
            let bound = notes().find_map(|note| note.strip_prefix("[tidegate limit: a reply is now cut at "));
            let bound = bound.map(|rest| rest.replace(|c: char| !c.is_ascii_digit(), "").parse().unwrap());
            self.known_bound = bound.map_or(self.known_bound, Tokens);
            let kept = STUB + Tokenizer::O200k.count(warning.unwrap_or_default()).0;
            foldable += if *size >= Fold::LEAST_RESULT.0 { size.saturating_sub(kept) } else { 0 };
            self.history += size + FRAMING.0;
        }
        self.foldable.push(foldable);
        admitted.iter().map(|result| result.size).sum()
    }

    /// Takes the same turn until the report, and returns what was shown in each.
    pub fn repeat(&mut self, reply: u64, results: &[u64], activity: &Activity) -> Vec<u64> {
        std::iter::from_fn(|| self.request(reply).then(|| self.admit(results, activity.clone()))).collect()
    }
}
