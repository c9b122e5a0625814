//! Injected faults, through the public API.

mod faults;
mod plans;
