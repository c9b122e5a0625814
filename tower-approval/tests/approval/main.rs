//! The gate, through its public API.

mod bank;
mod damage;
mod decisions;
mod denials;
mod doubt;
mod edits;
mod faulty_store;
mod inline;
mod metrics;
mod model;
mod queue;
#[cfg(feature = "web")]
mod review_page;
#[cfg(feature = "http")]
mod servers;
mod sharing;
mod waiting;
