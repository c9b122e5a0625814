//! The native half of the Python package.
//!
//! All harnesses of a process run on one thread, which never takes Python's lock and holds no Python
//! object. It leaves what Python must do in mailboxes, as text and numbers. So a busy interpreter
//! cannot make a claim lapse, and nothing here can touch one that is shutting down.

mod attempt;
mod call;
mod catalog;
mod engine;
mod errors;
mod hub;
mod log;
mod mailbox;
mod notes;
mod outcome;
mod session;
mod store;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use pyo3::prelude::*;

/// Runs the `tower-harness` program, and gives its exit code.
#[pyfunction]
fn main(py: Python<'_>, executable: PathBuf, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| tower_harness_cli::main(Ok(executable), arguments));
    // Rust does this only at the end of its own `main`.
    let _ = io::stdout().flush();
    code
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        attempt::Attempt,
        call::Call,
        catalog::{Catalog, Traits},
        engine::Engine,
        hub::{Hub, Interruption},
        log::LogRecord,
        main,
        outcome::{Failure, Outcome},
    };
}

/// The locks here are the standard library's, since parking_lot's share a table that a child process
/// would inherit with the parent's threads in it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
