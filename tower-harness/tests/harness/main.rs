//! The harness, through its public API.

mod format;
