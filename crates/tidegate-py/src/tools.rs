//! The bounded tools. Arguments and definitions cross as JSON.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyString;
use tidegate::tools::{self, Roots};

use crate::errors;
use crate::gate::Gate;
use crate::interrupt::{Cancel, interruptible};
use crate::own_tool::{OwnTool, RAISED};
use crate::results::Answer;

#[pyclass(frozen, module = "tidegate._native")]
pub struct Toolbox(tools::Toolbox);

#[pymethods]
impl Toolbox {
    #[new]
    fn new(
        gate: &Gate,
        root: PathBuf,
        more: Vec<PathBuf>,
        allow: &str,
        hide: Vec<OsString>,
    ) -> PyResult<Self> {
        let allow: tools::Permissions = allow.parse().map_err(errors::settings)?;
        let roots = Roots::new(root).and_then(|roots| more.iter().try_fold(roots, Roots::and));
        let mut tools = tools::Toolbox::new(gate.of(None), roots.map_err(errors::settings)?)
            .allow(allow.tools)
            .allow_secrets(allow.secrets)
            .hide_env(hide);
        if let Some(name) = gate.recall_tool() {
            tools = tools.recall_by(tidegate::RecallBy::Tool(name.to_owned()));
        }
        Ok(Self(
            tools.names().fold(tools.clone(), |tools, name| tools.limit(name, gate.limits_of(Some(name)))),
        ))
    }

    /// These tools and one more. They share their jobs.
    fn with_tool(&self, gate: &Gate, definition: &str, function: Py<PyAny>) -> PyResult<Self> {
        let (name, description, schema, read_only): (String, String, _, bool) =
            serde_json::from_str(definition).map_err(errors::settings)?;
        let definition = tools::Definition::new(&name, description, schema);
        let definition = if read_only { definition.read_only() } else { definition };
        let tools = self.0.clone().with(OwnTool { definition, function });
        Ok(Self(tools.limit(&name, gate.limits_of(Some(&name)))))
    }

    fn definitions(&self) -> String {
        serde_json::json!(self.0.definitions()).to_string()
    }

    fn call<'py>(
        &self,
        name: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyString>,
        cancel: Option<&Cancel>,
    ) -> PyResult<Bound<'py, Answer>> {
        let (py, name, arguments) = (name.py(), name.to_string_lossy(), arguments.to_string_lossy());
        let call = |cancel: &_| (self.0.call_json(&name, &arguments, cancel), RAISED.take());
        let (answer, raised) = interruptible(py, cancel, call)?;
        raised.map_or_else(|| Answer::new(py, answer), Err)
    }

    fn end_jobs(&self, py: Python<'_>) {
        py.detach(|| self.0.end_jobs());
    }
}
