//! The harness, through its public API.

mod actions;
mod approvals;
mod arguments;
mod defaults;
mod durable;
mod embedding;
mod fallbacks;
mod format;
mod late;
mod limits;
#[cfg(feature = "mcp")]
mod mcp;
mod messages;
mod model;
mod numbers;
mod policy;
mod progress;
mod rule_faults;
mod runs;
mod settings;
mod shop;
mod stores;
mod streams;
mod turns;
mod undos;
mod writes;
