//! The exceptions that are raised from here. Python defines them.

use pyo3::{PyErr, import_exception};
use tower_harness::{BuildError, approval};

import_exception!(tower_harness._errors, ApprovalError);
import_exception!(tower_harness._errors, PolicyError);
import_exception!(tower_harness._errors, StoreError);

/// An exception as plain data, which any thread can make and drop.
#[derive(Clone)]
pub(crate) enum Error {
    Approval(String),
    Policy(String),
    Store(String),
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Approval(message) => ApprovalError::new_err(message),
            Error::Policy(message) => PolicyError::new_err(message),
            Error::Store(message) => StoreError::new_err(message),
        }
    }
}

impl From<approval::ApprovalError> for Error {
    fn from(error: approval::ApprovalError) -> Self {
        Self::Approval(error.to_string())
    }
}

impl From<tower_harness::policy::PolicyError> for Error {
    fn from(error: tower_harness::policy::PolicyError) -> Self {
        Self::Policy(error.to_string())
    }
}

impl From<tower_harness::store::StoreError> for Error {
    fn from(error: tower_harness::store::StoreError) -> Self {
        Self::Store(error.to_string())
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Store(error) => error.into(),
            other => Self::Policy(other.to_string()),
        }
    }
}
