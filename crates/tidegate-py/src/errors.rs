//! The crate's errors as the package's exceptions.

use pyo3::PyErr;
use tidegate_accounts::JoinError;

pyo3::import_exception!(tidegate._errors, AccountsError);
pyo3::import_exception!(tidegate._errors, BudgetError);
pyo3::import_exception!(tidegate._errors, CommandNotFoundError);
pyo3::import_exception!(tidegate._errors, RecallError);
pyo3::import_exception!(tidegate._errors, RunError);
pyo3::import_exception!(tidegate._errors, SettingsError);
pyo3::import_exception!(tidegate._errors, UnknownIdError);

pub fn settings(error: impl ToString) -> PyErr {
    SettingsError::new_err(error.to_string())
}

pub fn budget(error: tidegate::LedgerError) -> PyErr {
    BudgetError::new_err(error.to_string())
}

pub fn join(error: JoinError) -> PyErr {
    match error {
        JoinError::Accounts(_) => AccountsError::new_err(error.to_string()),
        JoinError::Name => settings(error),
        _ => BudgetError::new_err(error.to_string()),
    }
}

pub fn run(error: tidegate::RunError) -> PyErr {
    match error {
        tidegate::RunError::NotFound(_) => CommandNotFoundError::new_err(error.to_string()),
        _ => RunError::new_err(error.to_string()),
    }
}

pub fn recall(error: tidegate::RecallError) -> PyErr {
    match error {
        tidegate::RecallError::NotAnId
        | tidegate::RecallError::Unknown(_)
        | tidegate::RecallError::NotShared(_) => UnknownIdError::new_err(error.to_string()),
        _ => RecallError::new_err(error.to_string()),
    }
}
