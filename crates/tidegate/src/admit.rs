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

    fn expose_imitations(&mut self) {
        self.expose_imitation(None);
    }

    fn admit(mut self, allowance: Tokens) -> (Bounded, Tokens) {
        let mut result = self.render_granted(allowance);
        // A smaller room can show other lines.
        if self.expose_imitation(Some(&result)) {
            result = self.render_granted(allowance);
        }
        let tokens = result.tokens();
        (result, tokens)
    }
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
