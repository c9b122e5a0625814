//! The retry layer, through the public API.

mod backoff;
mod budget;
mod classes;
mod closures;
mod contention;
mod deadlines;
mod fake;
mod hedging;
mod hooks;
mod readiness;
mod strategy;
