//! A Python function as a tool.

use std::cell::RefCell;

use pyo3::prelude::*;
use serde_json::Value;
use tidegate::Limits;
use tidegate::tools::{Context, Definition, Reply, Tool, ToolError};

use crate::gate::Recorder;

thread_local! {
    /// An exception that is not for the model, such as `KeyboardInterrupt`, on its way past the toolbox.
    pub static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub struct OwnTool {
    pub definition: Definition,
    /// Takes the arguments as JSON and a recorder for its output. Returns `None`, or an error for the model.
    pub function: Py<PyAny>,
}

impl Tool for OwnTool {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self, _: &Limits) -> Definition {
        self.definition.clone()
    }

    fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError> {
        let called = Python::attach(|py| {
            let recorder = Bound::new(py, Recorder(Some(context.gate().record())))?;
            let error = self.function.bind(py).call1((arguments.to_string(), &recorder))?;
            let error = (!error.is_none()).then(|| error.str()).transpose()?;
            let recorder = recorder.borrow_mut().take()?;
            Ok((recorder, error.map(|error| error.to_string_lossy().into_owned())))
        });
        match called {
            Ok((recorder, None)) => Ok(recorder.finish().into()),
            Ok((_, Some(error))) => Err(ToolError::new(error)),
            Err(raised) => {
                RAISED.set(Some(raised));
                Err(ToolError::new("the call was interrupted"))
            }
        }
    }
}
