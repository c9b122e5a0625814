//! Fixtures for the tests that span several crates.
