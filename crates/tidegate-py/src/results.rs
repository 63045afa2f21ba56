//! Results, before and after their size is settled.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use tidegate::{Activity, Admit, Limits, Part, Stream, Tokens};

use crate::{errors, recent};

pub fn lock<'a, T>(py: Python<'_>, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    mutex.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
}

/// A result that is within its caps, notices included. `str()` of it is its text.
#[pyclass(frozen, subclass, module = "tidegate")]
pub struct Bounded(pub tidegate::Bounded);

#[pymethods]
impl Bounded {
    /// All that the model is to see: stdout, then stderr, then any notes.
    #[getter]
    fn text(&self) -> &str {
        self.0.text()
    }

    /// Whether anything but escape sequences was left out or replaced.
    #[getter]
    fn truncated(&self) -> bool {
        self.0.truncated()
    }

    /// The id under which the first cut stream can be recalled.
    #[getter]
    fn id(&self) -> Option<&str> {
        self.0.id()
    }

    /// What the text costs.
    #[getter]
    fn tokens(&self, py: Python<'_>) -> u64 {
        py.detach(|| self.0.tokens().0)
    }

    /// The lines of ours at the end of the text, such as a budget's warning.
    #[getter]
    fn notes(&self) -> &str {
        self.0
            .parts()
            .find_map(|part| if let Part::Note(notes) = part { Some(notes) } else { None })
            .unwrap_or("")
    }

    /// The streams that lost something.
    #[getter]
    fn cuts(&self) -> Vec<Cut> {
        let cut = |cut: &tidegate::Cut| Cut {
            stream: if cut.stream == Stream::Stdout { "stdout" } else { "stderr" },
            id: cut.saved.id().map(str::to_owned),
            total_bytes: cut.total_bytes.0,
            total_lines: cut.total_lines,
            saved: cut.saved.extent(),
        };
        self.0.cuts().iter().map(cut).collect()
    }

    fn __str__(&self) -> &str {
        self.0.text()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let result = &this.get().0;
        let cut = if result.truncated() { ", truncated" } else { "" };
        let id = result.id().map(|id| format!(", id {id}")).unwrap_or_default();
        Ok(format!("<tidegate.{} of {} bytes{cut}{id}>", this.get_type().name()?, result.text().len()))
    }
}

/// A stream that lost something on its way into a result.
#[pyclass(frozen, get_all, module = "tidegate")]
pub struct Cut {
    /// `stdout` or `stderr`. Text that is no command's counts as `stdout`.
    stream: &'static str,
    /// What it is recalled by, unless nothing could be saved.
    id: Option<String>,
    /// Its raw size.
    total_bytes: u64,
    /// Its lines.
    total_lines: u64,
    /// How much of it can be recalled: `whole`, `partial` or `none`.
    saved: &'static str,
}

#[pymethods]
impl Cut {
    fn __repr__(&self) -> String {
        format!("<tidegate.Cut of {}, {} bytes, saved: {}>", self.stream, self.total_bytes, self.saved)
    }
}

/// A captured result whose size is not settled yet. A ledger admits it, or `render` bounds it.
#[pyclass(frozen, subclass, module = "tidegate")]
pub struct Pending {
    pub held: Held,
    activity: Mutex<Activity>,
    /// The cap that it is admitted under, which may be lower than the one that it was captured under.
    cap: Tokens,
}

/// Gone once it is admitted.
pub type Held = Arc<Mutex<Option<tidegate::Pending>>>;

/// What a ledger takes out of a [`Pending`].
pub struct Admitting {
    pending: tidegate::Pending,
    activity: Activity,
    cap: Tokens,
}

impl Admit for Admitting {
    type Admitted = tidegate::Bounded;

    fn wanted(&self) -> Tokens {
        self.pending.wanted().min(self.cap)
    }

    fn note(&mut self, note: &str) {
        self.pending.note(note);
    }

    fn admit(self, allowance: Tokens) -> (Self::Admitted, Tokens) {
        self.pending.admit(allowance.min(self.cap))
    }

    fn activity(&self) -> Activity {
        self.activity.clone()
    }

    fn expose_imitations(&mut self) {
        self.pending.expose_imitations();
    }
}

/// Wraps `shown`, which is `source` at its full cap.
pub fn settled(py: Python<'_>, shown: tidegate::Bounded, source: tidegate::Pending) -> Bounded {
    recent::keep(py, &shown, || (Arc::new(Mutex::new(Some(source))), Activity::Other));
    Bounded(shown)
}

pub fn admitted() -> PyErr {
    PyValueError::new_err("this result was already admitted; use what `admit` returned")
}

impl Pending {
    pub fn new(pending: tidegate::Pending, activity: Activity) -> Self {
        Self { cap: pending.cap(), held: Arc::new(Mutex::new(Some(pending))), activity: Mutex::new(activity) }
    }

    pub fn at_most(self, cap: Tokens) -> Self {
        Self { cap: self.cap.min(cap), ..self }
    }

    pub fn take(&self, py: Python<'_>) -> Option<Admitting> {
        let pending = lock(py, &self.held).take()?;
        Some(Admitting { pending, activity: lock(py, &self.activity).clone(), cap: self.cap })
    }
}

#[pymethods]
impl Pending {
    /// The result in at most `tokens`, or at its full cap.
    #[pyo3(signature = (tokens=None))]
    fn render(&self, py: Python<'_>, tokens: Option<u64>) -> PyResult<Bounded> {
        if tokens.is_some_and(|tokens| Tokens(tokens) < Limits::MIN_OUTPUT_TOKENS) {
            return Err(errors::settings(format!("tokens must be at least {}", Limits::MIN_OUTPUT_TOKENS)));
        }
        let held = lock(py, &self.held);
        let pending = held.as_ref().ok_or_else(admitted)?;
        let tokens = tokens.map_or(self.cap, Tokens).min(self.cap);
        let shown = py.detach(|| pending.render(tokens));
        if tokens == pending.cap() {
            recent::keep(py, &shown, || (self.held.clone(), lock(py, &self.activity).clone()));
        }
        Ok(Bounded(shown))
    }

    /// Tells a ledger what the call did: that it `read` the source so named, `changed` something or `failed`.
    #[pyo3(signature = (*, read=None, changed=false, failed=false))]
    fn mark(&self, py: Python<'_>, read: Option<String>, changed: bool, failed: bool) {
        *lock(py, &self.activity) = match read {
            _ if failed => Activity::Failed,
            _ if changed => Activity::Changed,
            Some(source) => Activity::Read(source),
            None => Activity::Other,
        };
    }

    /// Adds a line of yours to the end of the result, inside its cap.
    fn note(&self, py: Python<'_>, note: &str) -> PyResult<()> {
        lock(py, &self.held).as_mut().ok_or_else(admitted).map(|pending| pending.note(note))
    }
}

/// What a tool call gave.
#[pyclass(frozen, extends = Pending, module = "tidegate")]
pub struct Answer {
    /// The call was refused, or its command failed.
    #[pyo3(get)]
    is_error: bool,
}

impl Answer {
    pub fn new(py: Python<'_>, answer: tidegate::tools::Answer) -> PyResult<Bound<'_, Self>> {
        let pending = PyClassInitializer::from(Pending::new(answer.pending, answer.activity));
        Bound::new(py, pending.add_subclass(Self { is_error: answer.is_error }))
    }
}

#[pymethods]
impl Answer {
    /// The result's text at its full cap, for a loop without a ledger.
    #[getter]
    fn text(this: &Bound<'_, Self>) -> PyResult<String> {
        Ok(this.as_super().get().render(this.py(), None)?.0.into_text())
    }

    fn __str__(this: &Bound<'_, Self>) -> PyResult<String> {
        Self::text(this)
    }
}
