use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::{Code, Failure};
use tracing::debug;

use crate::{
    Call, Run, Stop,
    budget::Budgets,
    call::Scope,
    future::StepGuard,
    history::Window,
    run::SharedRun,
    state::Refusal,
    table::{Retention, RunName, RunTable},
};

/// The budgets, and the state of every run. Share one among all tools.
///
/// Clones share the runs but not later changes to the options, so that
/// `guard.clone().max_steps(200).run(caller, id)` gives one run a budget of its own.
#[derive(Clone)]
pub struct LoopGuard {
    budgets: Arc<Budgets>,
    retention: Retention,
    window: Duration,
    table: Arc<Mutex<RunTable>>,
}

impl LoopGuard {
    /// A guard that allows each turn of a run 50 steps.
    pub fn new() -> Self {
        Self {
            budgets: Arc::default(),
            retention: Retention {
                max_runs: 10_000,
                idle_expiry: Duration::from_secs(24 * 60 * 60),
            },
            window: Duration::from_secs(60),
            table: Arc::default(),
        }
    }

    /// Sets how many calls a run may ask for in one [turn](Run::user_input). The default is 50.
    #[must_use]
    pub fn max_steps(mut self, steps: u32) -> Self {
        Arc::make_mut(&mut self.budgets).steps = steps;
        self
    }

    /// Sets how often a run may call one tool. Past that, other tools still run.
    #[must_use]
    pub fn max_tool_calls(mut self, tool: impl Into<String>, calls: u32) -> Self {
        let budgets = Arc::make_mut(&mut self.budgets);
        budgets.tool_calls.insert(tool.into(), calls);
        self
    }

    /// Starts nothing more once a run has been [charged](Run::charge) this many tokens.
    #[must_use]
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        Arc::make_mut(&mut self.budgets).tokens = Some(tokens);
        self
    }

    /// Starts nothing more once a run has been [charged](Run::charge) this much, in a unit of your
    /// choice such as millionths of a dollar.
    #[must_use]
    pub fn max_cost(mut self, cost: u64) -> Self {
        Arc::make_mut(&mut self.budgets).cost = Some(cost);
        self
    }

    /// Sets how many runs are remembered, besides those with a handle or a call in flight. The
    /// default is 10,000.
    ///
    /// # Panics
    ///
    /// If `runs` is zero.
    #[must_use]
    pub fn max_runs(mut self, runs: usize) -> Self {
        assert!(runs > 0, "max_runs must be at least 1");
        self.retention.max_runs = runs;
        self
    }

    /// Sets how long an unused run is remembered. The default is 24 hours.
    ///
    /// # Panics
    ///
    /// If `time` is zero.
    #[must_use]
    pub fn idle_expiry(mut self, time: Duration) -> Self {
        assert!(!time.is_zero(), "idle_expiry must be more than zero");
        self.retention.idle_expiry = time;
        self
    }

    /// Sets how long a call outside any run counts as a repeat after it ran. The default is one
    /// minute.
    #[must_use]
    pub fn window(mut self, time: Duration) -> Self {
        self.window = time;
        self
    }

    /// Finds or starts a run. `caller` is empty for calls that name none.
    ///
    /// # Errors
    ///
    /// A retryable failure, if the guard is full of spent runs that are still calling, and no other
    /// caller has more of them.
    pub fn run(&self, caller: &str, id: &str) -> Result<Run, Failure> {
        Ok(Run {
            shared: self.open((caller, Some(id)), Instant::now())?,
            budgets: self.budgets.clone(),
        })
    }

    fn open(&self, name: RunName<'_>, now: Instant) -> Result<Arc<SharedRun>, Failure> {
        let shared = (self.table.lock()).open(name, &self.budgets, self.retention, now);
        shared.ok_or_else(|| {
            debug!("refused: the loop guard has no room for another run");
            Failure::retryable("the loop guard has no room for another run").never_sent()
        })
    }

    pub(crate) fn admit(&self, call: &Call<'_>) -> Result<StepGuard, Failure> {
        let (shared, budgets, window) = match call.scope {
            Scope::Handle(run) => (run.shared.clone(), &run.budgets, None),
            Scope::Id(id) => {
                let shared = self.open((call.caller, Some(id)), Instant::now())?;
                (shared, &self.budgets, None)
            }
            Scope::Caller => {
                let (now, length) = (Instant::now(), self.window);
                let shared = self.open((call.caller, None), now)?;
                (shared, &self.budgets, Some(Window { now, length }))
            }
        };
        let decision = shared.state.lock().admit(call, budgets, window);
        match decision {
            Ok(step) => Ok(StepGuard::new(shared, step, call.tool)),
            Err(refusal) => Err(refuse(refusal, call.tool, window.is_none()).never_sent()),
        }
    }
}

pub(crate) fn refuse(refusal: Refusal, tool: &str, in_run: bool) -> Failure {
    log(refusal, tool);
    if let Refusal::Repeat { .. } | Refusal::RepeatAfterWarning = refusal {
        metrics::counter!("tool_loop_trips_total", "tool" => tool.to_owned()).increment(1);
    }
    match refusal {
        Refusal::Stopped(stop) => stop.into(),
        Refusal::RepeatAfterWarning => Stop::Loop.into(),
        Refusal::ToolBudget => Failure::new(
            Code::BudgetExceeded,
            format!("the run may not call `{tool}` any more"),
        )
        .with_next_step("This call was not sent. Other tools still work, so go on without it."),
        Refusal::Repeat { runs } => Failure::new(
            Code::LoopDetected,
            format!("the same call was already made {runs} times, with no new result"),
        )
        .with_hint(if in_run {
            "Repeating it stops all calls until the user's next message."
        } else {
            "It can be made again after a while."
        }),
    }
}

fn log(refusal: Refusal, tool: &str) {
    match refusal {
        Refusal::Stopped(stop) => {
            debug!(tool, reason = stop.as_str(), "refused: the run is stopped")
        }
        Refusal::RepeatAfterWarning => debug!(tool, "stopping the run: a repeat after a warning"),
        Refusal::ToolBudget => debug!(tool, "refused: the run has used its calls of this tool"),
        Refusal::Repeat { runs } => debug!(tool, runs, "refused with a warning: a repeat"),
    }
}

impl Default for LoopGuard {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LoopGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopGuard")
            .field("budgets", &self.budgets)
            .field("retention", &self.retention)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
