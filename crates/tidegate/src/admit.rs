//! How a captured result goes through the ledger.

use crate::{Admit, Bounded, Pending, Tokens};

/// ```
/// use tidegate::{Gate, Ledger, Limits, Tokens};
///
/// let limits = Limits { max_turn_tokens: Tokens(1000), max_saved_bytes: tidegate::Bytes(0), ..Limits::default() };
/// let mut ledger = Ledger::new(&limits, "the task")?;
/// let gate = Gate::new(limits);
/// let results = ledger.admit([gate.capture("ok"), gate.capture("a flood\n".repeat(100_000))]);
/// assert_eq!(results[0].text(), "ok");
/// assert!(results[1].truncated() && results[1].tokens() < Tokens(1000));
/// # Ok::<(), tidegate::LedgerError>(())
/// ```
impl Admit for Pending {
    type Admitted = Bounded;

    fn wanted(&self) -> Tokens {
        self.wanted()
    }

    fn note(&mut self, note: &str) {
        self.note(note);
    }

    fn admit(self, mut allowance: Tokens) -> (Bounded, Tokens) {
        loop {
            let result = self.render(allowance);
            if allowance >= self.cap().min(ALWAYS_ENOUGH) || is_truthful(&result, self.notes()) {
                let tokens = result.tokens();
                return (result, tokens);
            }
            allowance = (allowance + Tokens(8)).min(self.cap());
        }
    }
}

/// Holds the notices of two streams, an exit code and a warning, under any tokenizer.
const ALWAYS_ENOUGH: Tokens = Tokens(300);

/// Whether there was room for the notes and, if anything is lost, for a whole notice with every id.
fn is_truthful(result: &Bounded, notes: &str) -> bool {
    let Some(text) = result.text().strip_suffix(notes) else { return false };
    let mut ids = result.cuts().iter().filter_map(|cut| cut.saved.id());
    !result.truncated() || text.contains("]\n") && ids.all(|id| text.contains(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Gate, Store};

    #[test]
    fn with_no_allowance_a_result_is_still_whole_or_recallable() {
        let store = tempfile::tempdir().unwrap();
        let gate = Gate::default().with_store(Store::at(store.path()));
        assert_eq!(gate.capture("Edited a.rs.\n").admit(Tokens(0)).0.text(), "Edited a.rs.\n");
        let (flood, tokens) = gate.capture("a flood\n".repeat(1000)).admit(Tokens(0));
        assert_eq!(flood.text(), format!("[tidegate truncated: true | recall {}]\n", flood.id().unwrap()));
        assert!(tokens < Tokens(30));
        let mut failed = gate.capture("a flood\n".repeat(1000));
        failed.note("[exit code 1]");
        assert!(failed.admit(Tokens(0)).0.text().ends_with("]\n[exit code 1]\n"));
    }
}
