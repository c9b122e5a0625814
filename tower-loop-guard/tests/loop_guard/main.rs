//! The loop guard, through its public API.

mod agent;
mod budgets;
mod concurrency;
mod hints;
mod identity;
mod model;
mod repeats;
mod reporting;
mod retention;
mod turns;
