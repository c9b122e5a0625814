use std::{fmt, sync::Arc};

use futures_util::future::join_all;
use tokio::time::Instant;
use tower_loop_guard::Stop;

use crate::{
    Failure, Harness, RunReport, ToolCall, ToolResult,
    run::{COST_SCALE, RunState, cost_units},
};

/// One task or conversation of an agent, with its id, caller, budgets and loop guard. Clones are the same run.
#[derive(Clone)]
pub struct Run {
    pub(crate) harness: Harness,
    pub(crate) state: Arc<RunState>,
}

impl Run {
    /// The run's id.
    pub fn id(&self) -> &str {
        &self.state.id
    }

    /// Whose run it is.
    pub fn caller(&self) -> Option<&str> {
        self.state.caller.as_deref()
    }

    /// The harness that the run's calls go through.
    pub fn harness(&self) -> &Harness {
        &self.harness
    }

    /// Makes a call in this run and as its caller, whichever the call itself names.
    pub fn call(&self, call: ToolCall) -> impl Future<Output = ToolResult> + Send + use<> {
        ToolResult::of(call, &|call| match &self.state.saga {
            Some(saga) => self.replay_or_dispatch(saga, call),
            None => self.harness.dispatch(call, Some(self.state.clone())),
        })
    }

    /// Makes the calls at once. Each gets its answer, in the same order, also if the run is stopped.
    pub async fn call_all(&self, calls: impl IntoIterator<Item = ToolCall>) -> Vec<ToolResult> {
        join_all(calls.into_iter().map(|call| self.call(call))).await
    }

    /// Reports a new message from the user, which begins a turn.
    ///
    /// The budgets of steps and time and the search for loops start afresh, and a stop for one of
    /// them is lifted. The ledger, `max_calls`, tokens, cost and a cancellation belong to the run.
    pub fn user_input(&self) {
        self.state.user_input();
    }

    /// Asks whether work outside the tools, such as a model call, may start. It uses no step.
    ///
    /// # Errors
    ///
    /// If the run has spent its time, tokens or cost, or was cancelled. A run that was stopped for a
    /// loop or for its steps is admitted once more, for the model to tell the user what was done.
    pub fn admit(&self) -> Result<(), Failure> {
        self.state.admit_turn()
    }

    /// Counts a model call against `max_tokens` and `max_cost`.
    pub fn charge(&self, tokens: u64, cost: f64) {
        self.state.guard.charge(tokens, cost_units(cost));
    }

    /// When this turn's time is spent. A wait for approval moves it.
    pub fn deadline(&self) -> Instant {
        self.state.progress().clock.deadline()
    }

    /// Why the run takes no more calls, until its next turn or for good.
    pub fn stopped(&self) -> Option<Stop> {
        self.state.guard.stopped()
    }

    /// Refuses every later call. Those in flight go on to their end.
    pub fn cancel(&self) {
        self.state.cancel();
    }

    /// Reports what was done, what is in doubt and why the run ended, and records its metrics.
    pub async fn finish(&self) -> RunReport {
        let (usage, progress) = (self.state.guard.end(), self.state.progress());
        let (done, in_doubt) = progress.log.read(self.harness.ledger()).await;
        RunReport {
            run: self.state.id.clone(),
            status: None,
            stop: usage.stop,
            done,
            in_doubt,
            undone: Vec::new(),
            undo_failed: Vec::new(),
            steps: usage.steps,
            retries: progress.measure_retries(),
            tokens: usage.tokens,
            cost: usage.cost as f64 / COST_SCALE,
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
