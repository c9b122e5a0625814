//! What a run has spent, carried from one process to the next.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;
use tower_loop_guard::Usage;
use tower_saga::Saga;

use crate::{Failure, run::RunState};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spent {
    pub(super) usage: Usage,
    pub(super) retries: u32,
    time: Duration,
    /// Whether a stopped run has had its closing turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    closed: bool,
    /// How many of the body's calls of `user_input` have begun their turns.
    #[serde(default)]
    inputs: u32,
}

/// Starts `state` from what the run has spent, and has the saga store what it spends from now on.
pub(super) fn carry_over(saga: &Saga, state: &RunState, time: Duration) -> Result<(), Failure> {
    let (guard, progress) = (state.guard.clone(), state.progress().clone());
    let spent = saga.carried().map(Spent::deserialize).transpose();
    let spent = spent.map_err(|error| {
        Failure::fatal("the run's stored budgets cannot be read").with_source(error)
    })?;
    let spent = spent.unwrap_or_default();
    for (_, tool) in progress.waits.lock().drain() {
        guard.refund(&tool);
    }
    // The user may have spoken since, through a handle that is not durable.
    let is_same_turn = guard.usage().turns <= spent.usage.turns;
    guard.restore(&spent.usage);
    if is_same_turn {
        progress.clock.set_left(time.saturating_sub(spent.time));
        progress.closed.fetch_or(spent.closed, Relaxed);
    } else {
        progress.clock.set_left(time);
    }
    progress.retries.fetch_max(spent.retries, Relaxed);
    progress.inputs.fetch_max(spent.inputs, Relaxed);
    // Trying again the call that the last go ended on is no loop.
    guard.forget_repeats();
    saga.carry(move || {
        let left = progress.clock.deadline() - Instant::now();
        let mut usage = guard.usage();
        progress
            .waits
            .lock()
            .values()
            .for_each(|tool| usage.refund(tool));
        json!(Spent {
            usage,
            retries: progress.retries.load(Relaxed),
            time: time.saturating_sub(left),
            closed: progress.closed.load(Relaxed),
            inputs: progress.inputs.load(Relaxed),
        })
    });
    Ok(())
}
