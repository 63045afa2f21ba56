//! The ledger. What Rust moves, such as a reservation, can be used once here.

use std::collections::HashSet;
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use tidegate::{Amount, Reservation, Tokens, Usage};

use crate::errors;
use crate::gate::Gate;
use crate::results::{Bounded, Pending, admitted, lock};

/// Leave to send one request. It ends in the ledger's `settle`, `release` or `forfeit`.
#[pyclass(frozen, module = "tidegate")]
pub struct Turn {
    /// The estimate of the request's input.
    #[pyo3(get)]
    input_tokens: u64,
    /// The bound to send with the request, as `max_tokens` or its like.
    #[pyo3(get)]
    max_reply: u64,
    /// On the last turn, the user message that asks for the report. Send it, and forbid the use of tools.
    #[pyo3(get)]
    report_prompt: Option<&'static str>,
    /// A line to add to the request, if the bound has fallen and no result could say so.
    #[pyo3(get)]
    notice: Option<String>,
}

struct Account {
    ledger: tidegate::Ledger,
    /// The open turn, and what Python holds of it.
    open: Option<(Reservation, Py<Turn>)>,
}

impl Account {
    fn close(&mut self, turn: &Bound<'_, Turn>) -> PyResult<Reservation> {
        let open = self.open.take_if(|(_, open)| open.is(turn)).map(|(reservation, _)| reservation);
        open.ok_or_else(|| PyValueError::new_err("this turn has already ended, or is another ledger's"))
    }
}

#[pyclass(frozen, module = "tidegate._native")]
pub struct Ledger {
    /// Gone once it is joined.
    account: Mutex<Option<Account>>,
    parent: Option<Py<Ledger>>,
}

impl Ledger {
    fn open(ledger: tidegate::Ledger, parent: Option<Py<Self>>) -> Self {
        Self { account: Mutex::new(Some(Account { ledger, open: None })), parent }
    }

    fn with<T>(&self, py: Python<'_>, act: impl FnOnce(&mut Account) -> PyResult<T>) -> PyResult<T> {
        act(lock(py, &self.account).as_mut().ok_or_else(joined)?)
    }
}

fn joined() -> PyErr {
    PyValueError::new_err("this ledger was joined to its parent")
}

#[pymethods]
impl Ledger {
    #[new]
    fn new(py: Python<'_>, gate: &Gate, opening: &Bound<'_, PyString>) -> PyResult<Self> {
        let opening = opening.to_string_lossy();
        let ledger = py.detach(|| tidegate::Ledger::new(&gate.limits_of(None), &opening));
        Ok(Self::open(ledger.map_err(errors::budget)?, None))
    }

    fn reserve(&self, py: Python<'_>, report: bool) -> PyResult<Option<Py<Turn>>> {
        self.with(py, |Account { ledger, open }| {
            // A loop that forgot to settle would never be charged, and never end.
            if open.is_some() {
                return Err(PyValueError::new_err(
                    "the last turn is still open: settle, release or forfeit it",
                ));
            }
            let Some(turn) = (if report { ledger.reserve_report() } else { ledger.reserve() }) else {
                return Ok(None);
            };
            let (input_tokens, max_reply) = (turn.input().0, turn.max_reply().0);
            let shown = Py::new(
                py,
                Turn { input_tokens, max_reply, report_prompt: turn.report_prompt(), notice: turn.notice() },
            )?;
            *open = Some((turn, shown.clone_ref(py)));
            Ok(Some(shown))
        })
    }

    fn settle(&self, turn: &Bound<'_, Turn>, reply: &Bound<'_, PyString>, usage: [u64; 3]) -> PyResult<u64> {
        let (py, reply) = (turn.py(), reply.to_string_lossy());
        let [input, cached, output] = usage.map(Tokens);
        // To the ledger, an input of zero is no usage.
        let usage = Some(Usage { input, cached, output });
        self.with(py, |account| {
            let turn = account.close(turn)?;
            Ok(py.detach(|| account.ledger.settle(turn, usage, &reply).0))
        })
    }

    fn release(&self, turn: &Bound<'_, Turn>) -> PyResult<()> {
        self.with(turn.py(), |account| account.close(turn).map(|turn| account.ledger.release(turn)))
    }

    fn forfeit(&self, turn: &Bound<'_, Turn>) -> PyResult<u64> {
        self.with(turn.py(), |account| account.close(turn).map(|turn| account.ledger.forfeit(turn).0))
    }

    fn admit(&self, py: Python<'_>, results: Vec<Bound<'_, Pending>>) -> PyResult<Vec<Bounded>> {
        self.with(py, |account| {
            // All are checked before any is taken, so that a refusal loses none.
            let mut seen = HashSet::new();
            if !results.iter().all(|one| seen.insert(one.as_ptr()) && lock(py, &one.get().held).is_some()) {
                return Err(admitted());
            }
            let take = |one: &Pending| Some((lock(py, &one.held).take()?, one.activity.clone()));
            let taken: Option<Vec<_>> = results.iter().map(|one| take(one.get())).collect();
            let taken = taken.ok_or_else(admitted)?;
            Ok(py.detach(|| account.ledger.admit_with(taken)).into_iter().map(Bounded).collect())
        })
    }

    fn add(&self, message: &Bound<'_, PyString>) -> PyResult<()> {
        let (py, message) = (message.py(), message.to_string_lossy());
        self.with(py, |account| {
            py.detach(|| account.ledger.add(&message));
            Ok(())
        })
    }

    fn remove(&self, py: Python<'_>, tokens: u64) -> PyResult<()> {
        self.with(py, |account| {
            account.ledger.remove(Tokens(tokens));
            Ok(())
        })
    }

    fn spawn(
        this: &Bound<'_, Self>,
        gate: &Gate,
        opening: &Bound<'_, PyString>,
        among: usize,
    ) -> PyResult<Self> {
        let (py, opening) = (this.py(), opening.to_string_lossy());
        let child = this.get().with(py, |account| {
            py.detach(|| account.ledger.spawn(&gate.limits_of(None), &opening, among)).map_err(errors::budget)
        })?;
        Ok(Self::open(child, Some(this.clone().unbind())))
    }

    fn join(this: &Bound<'_, Self>, child: &Self) -> PyResult<()> {
        if !child.parent.as_ref().is_some_and(|parent| parent.is(this)) {
            return Err(PyValueError::new_err("that ledger is no child of this one"));
        }
        this.get().with(this.py(), |account| {
            let Account { mut ledger, open } = lock(this.py(), &child.account).take().ok_or_else(joined)?;
            // A child that stopped in the middle of a request may have sent it.
            if let Some((turn, _)) = open {
                ledger.forfeit(turn);
            }
            account.ledger.join(ledger);
            Ok(())
        })
    }

    /// `cost` and `left_usd`.
    fn money(&self, py: Python<'_>) -> PyResult<(Option<f64>, Option<f64>)> {
        self.with(py, |Account { ledger, .. }| {
            Ok((ledger.cost().map(f64::from), ledger.remaining().and_then(Amount::usd).map(f64::from)))
        })
    }

    /// `spent`, `left`, `context`, `warned` and `crowded`.
    fn state(&self, py: Python<'_>) -> PyResult<(u64, Option<u64>, u64, bool, bool)> {
        self.with(py, |Account { ledger, .. }| {
            let left = ledger.left().map(|left| left.0);
            Ok((ledger.spent().0, left, ledger.context().0, ledger.warned(), ledger.crowded()))
        })
    }
}
