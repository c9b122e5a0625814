//! The retry layer, through the public API.

mod backoff;
mod budget;
mod classes;
mod contention;
mod deadlines;
mod fake;
mod hedging;
mod readiness;
mod strategy;
