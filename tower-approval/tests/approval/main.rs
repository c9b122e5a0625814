//! The gate, through its public API.

mod bank;
mod decisions;
mod denials;
mod doubt;
mod edits;
mod faulty_store;
mod inline;
mod metrics;
mod model;
mod queue;
mod sharing;
mod waiting;
