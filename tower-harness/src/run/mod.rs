//! What is kept of a run in this process: its budgets, its turns, its clock and its log.

mod clock;
mod log;
mod report;
mod state;
mod turns;

pub use self::report::{ReportedCall, RunReport};
pub(crate) use self::{
    log::{LoggedCall, OpenLine},
    state::{Progress, RunState},
};

/// The loop guard counts cost in whole numbers: billionths of the policy's unit.
pub(crate) const COST_SCALE: f64 = 1e9;

pub(crate) fn cost_units(cost: f64) -> u64 {
    (cost * COST_SCALE).round() as u64
}
