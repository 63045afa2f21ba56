//! The ledger. What Rust moves, such as a reservation, can be used once here.

use std::collections::HashSet;
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::{Deserialize, Serialize};
use tidegate::{Amount, Fold, PastTurn, Reservation, Tokens, Usage};

use crate::gate::Gate;
use crate::results::{Bounded, Pending, admitted, lock};
use crate::shared::Seat;
use crate::{errors, recent};

/// Permission to send one request. It ends in the ledger's `settle`, `release` or `forfeit`.
#[pyclass(frozen, module = "tidegate")]
pub struct Turn {
    /// Its ledger's id and its number there, which also hold in another process.
    key: (String, u64),
    /// The estimate of the request's input.
    #[pyo3(get)]
    input_tokens: u64,
    /// The bound to send with the request, as `max_tokens` or its like.
    #[pyo3(get)]
    max_reply: u64,
    /// On the last turn, the user message that asks for the report. Send it, and forbid the use of tools.
    #[pyo3(get)]
    report_prompt: Option<String>,
    /// A line to add to the request, if the bound has fallen and no result could say so.
    #[pyo3(get)]
    notice: Option<String>,
}

type TurnFields = ((String, u64), u64, u64, Option<String>, Option<String>);

#[pymethods]
impl Turn {
    /// For `pickle` only: turns come from a ledger.
    #[new]
    fn new(fields: TurnFields) -> Self {
        let (key, input_tokens, max_reply, report_prompt, notice) = fields;
        Self { key, input_tokens, max_reply, report_prompt, notice }
    }

    fn __getnewargs__(&self) -> (TurnFields,) {
        let Self { key, input_tokens, max_reply, report_prompt, notice } = self;
        ((key.clone(), *input_tokens, *max_reply, report_prompt.clone(), notice.clone()),)
    }
}

/// All that is saved of a ledger. docs/formats.md describes it.
#[derive(Serialize, Deserialize)]
struct Account {
    id: String,
    parent: Option<String>,
    ledger: tidegate::Ledger,
    /// The turns that were given out, and the latest one while it is open.
    turns: u64,
    open: Option<Reservation>,
    #[serde(skip)]
    seat: Seat,
}

impl Account {
    fn open_turn(&self) -> Option<Turn> {
        self.open.as_ref().map(|turn| Turn {
            key: (self.id.clone(), self.turns),
            input_tokens: turn.input().0,
            max_reply: turn.max_reply().0,
            report_prompt: turn.report_prompt().map(str::to_owned),
            notice: turn.notice(),
        })
    }

    fn close(&mut self, Turn { key: (id, number), .. }: &Turn) -> PyResult<Reservation> {
        let open = self.open.take_if(|_| *id == self.id && *number == self.turns);
        open.ok_or_else(|| PyValueError::new_err("this turn has already ended, or is another ledger's"))
    }
}

/// What Python reads of a ledger, under the names of its properties.
#[derive(IntoPyObject)]
struct Figures {
    id: String,
    parent: Option<String>,
    spent: u64,
    cost: Option<f64>,
    budget: Option<u64>,
    budget_usd: Option<f64>,
    left: Option<u64>,
    left_usd: Option<f64>,
    context: u64,
    warned: bool,
    crowded: bool,
    exhausted: bool,
    turn: Option<Turn>,
    run: Option<String>,
    outage: Option<String>,
}

/// Its account is gone once it is joined.
#[pyclass(frozen, module = "tidegate._native")]
pub struct Ledger(Mutex<Option<Account>>);

impl Ledger {
    fn of(account: Account) -> Self {
        recent::start_keeping();
        Self(Mutex::new(Some(account)))
    }

    fn open(id: String, parent: Option<String>, ledger: tidegate::Ledger, seat: Seat) -> Self {
        Self::of(Account { id, parent, ledger, turns: 0, open: None, seat })
    }

    fn with<T>(&self, py: Python<'_>, act: impl FnOnce(&mut Account) -> PyResult<T>) -> PyResult<T> {
        act(lock(py, &self.0).as_mut().ok_or_else(joined)?)
    }

    fn on_ledger<T>(&self, py: Python<'_>, act: impl FnOnce(&mut tidegate::Ledger) -> T) -> PyResult<T> {
        self.with(py, |account| Ok(act(&mut account.ledger)))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if let Ok(Some(Account { ledger, open, seat, .. })) = self.0.get_mut()
            && seat.run().is_some()
        {
            let mut leave = || seat.leave(ledger, open);
            Python::try_attach(|py| py.detach(&mut leave)).unwrap_or_else(leave);
        }
    }
}

fn joined() -> PyErr {
    PyValueError::new_err("this ledger was joined to its parent")
}

#[pymethods]
impl Ledger {
    /// `past` has, for each earlier turn, the tokens of its messages and those of each result.
    #[new]
    fn new(
        gate: &Gate,
        id: String,
        opening: &Bound<'_, PyString>,
        stub: Option<&str>,
        past: Vec<(u64, Vec<u64>)>,
        run: Option<&str>,
    ) -> PyResult<Self> {
        let (py, opening) = (opening.py(), opening.to_string_lossy());
        let turn = |(messages, results): (u64, Vec<u64>)| PastTurn {
            messages: Tokens(messages),
            results: results.into_iter().map(|size| (Tokens(size), Tokens(0))).collect(),
        };
        let past: Vec<_> = past.into_iter().map(turn).collect();
        py.detach(|| {
            let limits = gate.limits_of(None);
            let mut ledger =
                tidegate::Ledger::resumed(&limits, &opening, stub, &past).map_err(errors::budget)?;
            let seat = Seat::take(run, &limits, &mut ledger)?;
            Ok(Self::open(id, None, ledger, seat))
        })
    }

    fn close(&self, py: Python<'_>) {
        if let Some(Account { ledger, open, seat, .. }) = lock(py, &self.0).as_mut() {
            py.detach(|| seat.leave(ledger, open));
        }
    }

    fn save(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |account| match account.seat.run() {
            // Each copy would spend what only one holds.
            Some(_) => Err(PyValueError::new_err(
                "a ledger in a shared run cannot be saved: close it, and go on with Ledger.resumed(run=...)",
            )),
            None => Ok(serde_json::to_string(account).expect("an account is plain data")),
        })
    }

    #[staticmethod]
    fn restore(gate: &Gate, json: &str) -> PyResult<Self> {
        let mut account: Account = serde_json::from_str(json)
            .map_err(|error| PyValueError::new_err(format!("this is no saved ledger: {error}")))?;
        if let Some(counter) = gate.counter() {
            account.ledger.count_with(counter);
        }
        Ok(Self::of(account))
    }

    fn reserve(&self, py: Python<'_>, report: bool) -> PyResult<Option<Turn>> {
        self.with(py, |account| {
            // A loop that forgot to settle would never be charged, and never end.
            if account.open.is_some() {
                return Err(PyValueError::new_err(
                    "the last turn is still open: settle, release or forfeit it",
                ));
            }
            account.open = py.detach(|| account.seat.reserve(&mut account.ledger, report));
            account.turns += 1;
            Ok(account.open_turn())
        })
    }

    fn settle(&self, turn: &Turn, reply: &Bound<'_, PyString>, usage: [u64; 3]) -> PyResult<u64> {
        let (py, reply) = (reply.py(), reply.to_string_lossy());
        let [input, cached, output] = usage.map(Tokens);
        // To the ledger, an input of zero is no usage.
        let usage = Some(Usage { input, cached, output });
        self.with(py, |account| {
            let turn = account.close(turn)?;
            Ok(py.detach(|| account.seat.settle(&mut account.ledger, turn, usage, &reply).0))
        })
    }

    fn release(&self, py: Python<'_>, turn: &Turn) -> PyResult<()> {
        self.with(py, |account| {
            account.close(turn).map(|turn| py.detach(|| account.seat.release(&mut account.ledger, turn)))
        })
    }

    fn forfeit(&self, py: Python<'_>, turn: &Turn) -> PyResult<u64> {
        self.with(py, |account| {
            account.close(turn).map(|turn| py.detach(|| account.seat.forfeit(&mut account.ledger, turn).0))
        })
    }

    fn affordable_calls(&self, py: Python<'_>, asked: usize) -> PyResult<usize> {
        self.on_ledger(py, |ledger| ledger.affordable_calls(asked))
    }

    fn admit(&self, py: Python<'_>, results: Vec<Bound<'_, Pending>>) -> PyResult<Vec<Bounded>> {
        self.with(py, |account| {
            // All are checked before any is taken, so that a refusal loses none.
            let mut seen = HashSet::new();
            if !results.iter().all(|one| seen.insert(one.as_ptr()) && lock(py, &one.get().held).is_some()) {
                return Err(admitted());
            }
            let taken: Option<Vec<_>> = results.iter().map(|one| one.get().take(py)).collect();
            let taken = taken.ok_or_else(admitted)?;
            Ok(py
                .detach(|| account.seat.admit(&mut account.ledger, taken))
                .into_iter()
                .map(Bounded)
                .collect())
        })
    }

    fn add(&self, message: &Bound<'_, PyString>) -> PyResult<()> {
        let (py, message) = (message.py(), message.to_string_lossy());
        self.on_ledger(py, |ledger| py.detach(|| ledger.add(&message)))
    }

    fn add_tokens(&self, py: Python<'_>, tokens: u64) -> PyResult<()> {
        self.on_ledger(py, |ledger| ledger.add_tokens(Tokens(tokens)))
    }

    fn remove(&self, py: Python<'_>, tokens: u64) -> PyResult<()> {
        self.on_ledger(py, |ledger| ledger.remove(Tokens(tokens)))
    }

    fn recount(&self, py: Python<'_>, tokens: u64) -> PyResult<()> {
        self.on_ledger(py, |ledger| ledger.recount(Tokens(tokens)))
    }

    fn will_fold(&self, py: Python<'_>, stub: &str) -> PyResult<()> {
        self.on_ledger(py, |ledger| ledger.will_fold(stub))
    }

    fn fold_due(&self, py: Python<'_>, report: bool) -> PyResult<Option<usize>> {
        let due = |ledger: &mut tidegate::Ledger| match report {
            true => ledger.fold_due_for_report(),
            false => ledger.fold_due(),
        };
        Ok(self.on_ledger(py, due)?.map(|fold| fold.spared))
    }

    fn folded(&self, py: Python<'_>, spared: usize, freed: u64) -> PyResult<()> {
        self.on_ledger(py, |ledger| ledger.folded(Fold { spared }, Tokens(freed)))
    }

    fn narrow_window(&self, py: Python<'_>, tokens: u64) -> PyResult<bool> {
        self.on_ledger(py, |ledger| ledger.narrow_window(Tokens(tokens)))
    }

    fn lower_max_reply(&self, py: Python<'_>, tokens: u64) -> PyResult<bool> {
        self.on_ledger(py, |ledger| ledger.lower_max_reply(Tokens(tokens)))
    }

    fn spawn(&self, gate: &Gate, id: String, opening: &Bound<'_, PyString>, among: usize) -> PyResult<Self> {
        let (py, opening) = (opening.py(), opening.to_string_lossy());
        self.with(py, |account| {
            let child =
                py.detach(|| account.seat.spawn(&mut account.ledger, &gate.limits_of(None), &opening, among));
            Ok(Self::open(id, Some(account.id.clone()), child.map_err(errors::budget)?, Seat::default()))
        })
    }

    fn join(&self, py: Python<'_>, child: &Self) -> PyResult<()> {
        let parent = child.with(py, |child| Ok(child.parent.clone()))?;
        self.with(py, |account| {
            if std::ptr::eq(self, child) || parent.as_ref() != Some(&account.id) {
                return Err(PyValueError::new_err("that ledger is no child of this one"));
            }
            let Account { mut ledger, open, .. } = lock(py, &child.0).take().ok_or_else(joined)?;
            // A child that stopped in the middle of a request may have sent it.
            if let Some(turn) = open {
                ledger.forfeit(turn);
            }
            py.detach(|| account.seat.join(&mut account.ledger, ledger));
            Ok(())
        })
    }

    fn figures(&self, py: Python<'_>) -> PyResult<Figures> {
        let dollars = |amount: Option<Amount>| amount.and_then(Amount::usd).map(f64::from);
        self.with(py, |account| {
            let ledger = &account.ledger;
            Ok(Figures {
                id: account.id.clone(),
                parent: account.parent.clone(),
                spent: ledger.spent().0,
                cost: ledger.cost().map(f64::from),
                budget: ledger.budget().map(|tokens| tokens.0),
                budget_usd: dollars(ledger.allowed()),
                left: ledger.left().map(|tokens| tokens.0),
                left_usd: dollars(ledger.remaining()),
                context: ledger.context().0,
                warned: ledger.warned(),
                crowded: ledger.crowded(),
                exhausted: ledger.exhausted(),
                turn: account.open_turn(),
                run: account.seat.run().map(str::to_owned),
                outage: account.seat.outage(),
            })
        })
    }
}
