//! `tidegate._native`: the `tidegate` crate as Python objects. The package in `python/` is its public face.
//!
//! Work that can take long runs detached from the interpreter, and no lock is waited for while attached.
#![cfg(feature = "python")]

mod errors;
mod gate;
mod interrupt;
mod ledger;
mod own_tool;
mod recent;
mod results;
mod run;
mod shared;
mod text;
mod tools;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::gate::{Gate, Recorder};
    #[pymodule_export]
    use crate::interrupt::Cancel;
    #[pymodule_export]
    use crate::ledger::{Ledger, Turn};
    #[pymodule_export]
    use crate::results::{Answer, Bounded, Cut, Pending};
    #[pymodule_export]
    use crate::run::{Ran, run};
    #[pymodule_export]
    use crate::tools::Toolbox;

    /// An upper estimate of what an image or another attachment costs.
    #[pyo3::pyfunction]
    fn media_tokens(data: &[u8]) -> u64 {
        tidegate::media_tokens(data).0
    }

    #[pymodule_export]
    const NOTICE_START: &str = tidegate::NOTICE_START;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
