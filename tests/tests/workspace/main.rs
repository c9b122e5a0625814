//! Tests that span several crates.

mod contract;
