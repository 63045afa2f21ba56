//! Limits and a store, and the calls that need nothing else.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use tidegate::{Limits, RecallBy, Room, Scope, Selector, Settings, Store, Tokenizer, Tokens};

use crate::results::{Bounded, Pending, settled};
use crate::{errors, recent, text};

/// The user's settings, with the caller's keyword arguments on top as flags would be.
#[pyclass(frozen, module = "tidegate._native")]
#[derive(Clone)]
pub struct Gate {
    base: tidegate::Gate,
    settings: Settings,
    counter: Option<Tokenizer>,
}

impl Gate {
    /// The gate of one tool, or the general one.
    pub fn of(&self, tool: Option<&str>) -> tidegate::Gate {
        self.base.with_limits(self.limits_of(tool))
    }

    /// The user's own function for counting tokens.
    pub fn counter(&self) -> Option<Tokenizer> {
        self.counter.clone()
    }

    pub fn limits_of(&self, tool: Option<&str>) -> Limits {
        let mut limits = self.settings.limits(Limits::default(), tool);
        limits.tokenizer = self.counter.clone().unwrap_or(limits.tokenizer);
        limits
    }
}

/// A limit as its tool, name and value.
type Choice = (Option<String>, String, String);

fn scope_of(place: &str) -> Scope {
    let ledger = Scope::CAP | Scope::TURN | Scope::BUDGET;
    match place {
        "run" => Scope::COMMAND,
        "recall" => Scope::of_subcommand(place),
        "Toolbox" => Scope::of_tools(),
        "Ledger" => ledger | Scope::ACCOUNTS,
        "adapter" => ledger | Scope::of_subcommand("recall") | Scope::MODEL,
        "Gate" => Scope::of_tools() | ledger | Scope::ACCOUNTS,
        _ => Scope::CAP,
    }
}

/// A tokenizer that calls a Python function. If that fails, each byte counts as a token, which errs high.
fn counter(count: Py<PyAny>) -> Tokenizer {
    Tokenizer::Custom(Arc::new(move |text: &str| {
        let counted = Python::try_attach(|py| {
            let counted = count.bind(py).call1((text,)).and_then(|tokens| tokens.extract::<u64>());
            counted.map_err(|error| error.write_unraisable(py, Some(count.bind(py)))).ok()
        });
        Tokens(counted.flatten().unwrap_or(text.len() as u64))
    }))
}

/// The fields of a [`Selector`], from a `dict` that holds those that are wanted.
fn selector(given: &Bound<'_, PyDict>) -> PyResult<Selector> {
    fn field<'py, T: FromPyObjectOwned<'py> + Default>(
        given: &Bound<'py, PyDict>,
        name: &str,
    ) -> PyResult<T> {
        given.get_item(name)?.map_or(Ok(T::default()), |value| value.extract().map_err(Into::into))
    }
    Ok(Selector {
        grep: field(given, "grep")?,
        context: field(given, "context")?,
        before: field(given, "before")?,
        after: field(given, "after")?,
        lines: field(given, "lines")?,
        bytes: field(given, "bytes")?,
        head: field(given, "head")?,
        tail: field(given, "tail")?,
        pointer: field(given, "pointer")?,
        line_numbers: field(given, "line_numbers")?,
    })
}

#[pymethods]
impl Gate {
    /// With the `choices` of a saved gate, the user's variables and file are not read.
    #[new]
    fn new(mut store: Option<PathBuf>, choices: Option<Vec<Choice>>) -> PyResult<Self> {
        let url = store.take_if(|store| tidegate::Home::check(store).is_err());
        let base = tidegate::Gate::default().with_store(store.map_or_else(Store::default, Store::at));
        let mut settings = if choices.is_some() {
            Settings::default()
        } else {
            Settings::load().map_err(errors::settings)?
        };
        for (tool, name, value) in choices.unwrap_or_default() {
            let set = match tool {
                Some(tool) => settings.set_for(&tool, &name, &value, "the saved gate"),
                None => settings.set(&name, &value, "the saved gate"),
            };
            set.map_err(errors::settings)?;
        }
        if let Some(url) = url {
            settings.set("store", &url.to_string_lossy(), "argument").map_err(errors::settings)?;
        }
        Ok(Self { base, settings, counter: None })
    }

    fn choices(&self) -> Vec<(Option<&str>, &str, &str)> {
        self.settings.choices().collect()
    }

    /// `place` names the function or class that was given these limits.
    fn with_limits(&self, limits: &Bound<'_, PyDict>, place: &str) -> PyResult<Self> {
        let mut gate = self.clone();
        for (name, value) in limits.iter().filter(|(_, value)| !value.is_none()) {
            let name = name.cast::<PyString>()?.to_str()?;
            scope_of(place).admit(name, &format!("`{place}`")).map_err(errors::settings)?;
            if name == "tokenizer" {
                gate.counter = value.is_callable().then(|| counter(value.clone().unbind()));
                if gate.counter.is_some() {
                    continue;
                }
            }
            let value = match value.getattr_opt(pyo3::intern!(value.py(), "total_seconds"))? {
                Some(seconds) => seconds.call0()?,
                None => value,
            };
            gate.settings.set(name, &value.str()?.to_string_lossy(), "argument").map_err(errors::settings)?;
        }
        Ok(gate)
    }

    fn with_recall_tool(&self, name: String) -> Self {
        Self { base: self.base.recall_by(RecallBy::Tool(name)), ..self.clone() }
    }

    #[getter]
    pub fn recall_tool(&self) -> Option<&str> {
        match self.base.recalls_by() {
            RecallBy::Tool(name) => Some(name),
            _ => None,
        }
    }

    fn limits(&self) -> Vec<(&'static str, String)> {
        let limits = self.limits_of(None);
        Limits::ALL.iter().map(|limit| (limit.name, limit.value(&limits))).collect()
    }

    fn fits(&self, py: Python<'_>, tool: &str, text: &Bound<'_, PyString>) -> PyResult<bool> {
        let limits = self.limits_of(Some(tool));
        if text.len()? > limits.max_output_bytes.as_usize() {
            return Ok(false);
        }
        let text = text.to_string_lossy();
        let fits = || Room::of(&limits).fits(&text);
        Ok(if text.len() < text::BRIEF { fits() } else { py.detach(fits) })
    }

    fn count(&self, text: &Bound<'_, PyString>) -> u64 {
        let (py, text, tokenizer) = (text.py(), text.to_string_lossy(), self.limits_of(None).tokenizer);
        py.detach(|| tokenizer.count(&text).0)
    }

    /// The source of a text that was cut a moment ago, held to the cap of `tool` if one is named.
    fn uncut(&self, py: Python<'_>, tool: Option<&str>, text: &Bound<'_, PyString>) -> Option<Pending> {
        let (source, activity) = recent::take(py, text.to_str().ok()?)?;
        let cap = tool.map_or(Tokens(u64::MAX), |tool| self.limits_of(Some(tool)).max_output_tokens);
        Some(Pending::new(source, activity).at_most(cap))
    }

    fn save(&self, py: Python<'_>, data: &[u8]) -> Option<String> {
        py.detach(|| self.of(None).save(data).id().map(str::to_owned))
    }

    /// The result of a brief `str` or `bytes` in one call, and `None` for anything else.
    fn cap_brief(&self, tool: &str, output: &Bound<'_, PyAny>) -> Option<Bounded> {
        let source = self.of(Some(tool)).capture(text::brief(output)?);
        Some(settled(output.py(), source.bounded(), source))
    }

    fn record(&self, tool: &str) -> Recorder {
        Recorder(Some(self.of(Some(tool)).record()))
    }

    fn recall(&self, py: Python<'_>, id: &str, selectors: &Bound<'_, PyDict>) -> PyResult<Bounded> {
        let selector = selector(selectors)?;
        let recall = || self.of(Some("recall")).recall(id, &selector).map(|found| (found.bounded(), found));
        py.detach(recall).map(|(shown, source)| settled(py, shown, source)).map_err(errors::recall)
    }

    fn recall_raw<'py>(
        &self,
        py: Python<'py>,
        id: &str,
        selectors: &Bound<'_, PyDict>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (selector, mut raw) = (selector(selectors)?, Vec::new());
        py.detach(|| self.of(Some("recall")).recall_raw(id, &selector, &mut raw)).map_err(errors::recall)?;
        Ok(PyBytes::new(py, &raw))
    }
}

/// Takes in a stream of any length in fixed memory.
#[pyclass(module = "tidegate")]
pub struct Recorder(pub Option<tidegate::Recorder>);

fn finished() -> PyErr {
    PyValueError::new_err("this recorder is finished")
}

impl Recorder {
    pub fn take(&mut self) -> PyResult<tidegate::Recorder> {
        self.0.take().ok_or_else(finished)
    }
}

#[pymethods]
impl Recorder {
    /// Takes the next piece, a `str` or `bytes`, and returns its length.
    fn write(&mut self, data: &Bound<'_, PyAny>) -> PyResult<usize> {
        let recorder = self.0.as_mut().ok_or_else(finished)?;
        match text::brief(data) {
            Some(bytes) => recorder.push(bytes),
            None => text::feed(data, |bytes| recorder.push(bytes))?,
        }
        data.len()
    }

    /// Ends the stream. The exit code of the program that wrote it is a hint for choosing lines.
    #[pyo3(signature = (exit_code=None))]
    fn finish(&mut self, py: Python<'_>, exit_code: Option<i32>) -> PyResult<Pending> {
        let recorder = self.take()?;
        Ok(Pending::new(py.detach(|| recorder.finish_with(exit_code)), tidegate::Activity::Other))
    }
}
