use std::{any::Any, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::Failure;

use crate::{Stop, Usage, budget::Budgets, state::RunState};

/// A handle to one run, from [`LoopGuard::run`](crate::LoopGuard::run).
///
/// The guard never forgets a run while a handle to it exists.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) shared: Arc<SharedRun>,
    pub(crate) budgets: Arc<Budgets>,
}

impl Run {
    /// Reports new input from the user, which begins a turn: the steps and the search for loops start
    /// afresh, and a stop for a loop, for steps or for time is lifted.
    pub fn user_input(&self) {
        let mut state = self.shared.state.lock();
        state.usage.begin_turn();
        state.forget_repeats();
    }

    /// Starts the search for loops afresh, in the same turn.
    #[doc(hidden)]
    pub fn forget_repeats(&self) {
        self.shared.state.lock().forget_repeats();
    }

    /// Charges work that did not pass the layer, such as a model call.
    pub fn charge(&self, tokens: u64, cost: u64) {
        self.shared.state.lock().charge(tokens, cost);
    }

    /// Asks whether work that uses no step, such as a model call, may start.
    ///
    /// # Errors
    ///
    /// If the run is stopped. Spent tokens or cost stop it now.
    pub fn check(&self) -> Result<(), Failure> {
        let mut state = self.shared.state.lock();
        state.usage.stop = self.budgets.bars_work(&state.usage);
        let Some(stop) = state.usage.stop else {
            return Ok(());
        };
        drop(state);
        tracing::debug!(reason = stop.as_str(), "refused: the run is stopped");
        Err(stop.into())
    }

    /// Whether the run has tokens and cost left, even if it is stopped. One that was stopped for a
    /// loop or for its steps can then afford a last word to its user.
    #[doc(hidden)]
    pub fn can_spend(&self) -> bool {
        let usage = &self.shared.state.lock().usage;
        self.budgets.bars_spending(usage).is_none()
    }

    /// Refuses every later call. A run that is already stopped keeps its first reason, unless a new
    /// turn would lift that one and not this.
    pub fn stop(&self, reason: Stop) {
        self.shared.state.lock().usage.stop_for(reason);
    }

    /// Why the run is stopped. A budget stops it only once something more is asked for.
    pub fn stopped(&self) -> Option<Stop> {
        self.shared.state.lock().usage.stop
    }

    /// A snapshot of what the run has spent.
    pub fn usage(&self) -> Usage {
        self.shared.state.lock().usage.clone()
    }

    /// Carries a snapshot over after a resume. No count falls, and only a later turn lifts a stop.
    pub fn restore(&self, usage: &Usage) {
        self.shared.state.lock().usage.raise_to(usage);
    }

    /// Takes back the step of a call to `tool` that only waited for a person.
    #[doc(hidden)]
    pub fn refund(&self, tool: &str) {
        self.shared.state.lock().usage.refund(tool);
    }

    /// The run's own value of type `T`, which `init` makes at first use. It is kept for as long as
    /// the run is, so that other state by run needs no table of its own.
    ///
    /// The value must not hold a `Run`, and neither `init` nor its `Drop` may use the guard.
    #[doc(hidden)]
    pub fn local<T: Any + Send + Sync>(&self, init: impl FnOnce() -> T) -> Arc<T> {
        let mut locals = self.shared.locals.lock();
        let found = locals
            .iter()
            .find_map(|local| local.clone().downcast().ok());
        found.unwrap_or_else(|| {
            let local = Arc::new(init());
            locals.push(local.clone());
            local
        })
    }

    /// Reports the run's metrics, frees its history, and gives its usage.
    ///
    /// If the same id is used again while the guard remembers it, its usage carries over.
    pub fn end(&self) -> Usage {
        let mut state = self.shared.state.lock();
        let (unreported, usage) = (state.end(), state.usage.clone());
        drop(state);
        if unreported {
            report_end(&usage, "finished");
        }
        usage
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.shared.touch(Instant::now(), &self.budgets);
    }
}

/// What the table keeps for a run, or for a caller's calls outside any run.
#[derive(Debug)]
pub(crate) struct SharedRun {
    pub(crate) state: Mutex<RunState>,
    last_use: Mutex<(Instant, Arc<Budgets>)>,
    locals: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl SharedRun {
    pub(crate) fn new(now: Instant, budgets: &Arc<Budgets>) -> Self {
        Self {
            state: Mutex::default(),
            last_use: Mutex::new((now, budgets.clone())),
            locals: Mutex::default(),
        }
    }

    pub(crate) fn touch(&self, now: Instant, budgets: &Arc<Budgets>) {
        let mut last_use = self.last_use.lock();
        last_use.0 = now;
        if !Arc::ptr_eq(&last_use.1, budgets) {
            last_use.1 = budgets.clone();
        }
    }

    pub(crate) fn last_used(&self) -> Instant {
        self.last_use.lock().0
    }

    /// Whether forgetting the run would let through a call that is now refused.
    pub(crate) fn is_spent(&self) -> bool {
        let budgets = self.last_use.lock().1.clone();
        let state = self.state.lock();
        !state.ended && budgets.any_spent(&state.usage)
    }
}

impl Drop for SharedRun {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        if !state.ended && state.usage.steps > 0 {
            report_end(&state.usage, "abandoned");
        }
    }
}

fn report_end(usage: &Usage, unstopped: &'static str) {
    metrics::histogram!("run_steps").record(usage.steps);
    metrics::counter!("runs_total", "end" => usage.stop.map_or(unstopped, Stop::as_str))
        .increment(1);
}
