//! Which deadline each part of a call is under.

use std::time::Duration;

use futures_util::{FutureExt, future::Either};
use tokio::time::Instant;
use tower_deadline::Scope;

use super::Stage;
use crate::{
    Invocation,
    policy::{Risk, ToolPolicy},
};

/// The run's deadline as it stands now: a wait for approval moves it.
pub(super) fn run_deadline(call: &Invocation) -> Option<Instant> {
    Some(call.parts.run.as_ref()?.progress().clock.deadline())
}

pub(super) fn until<F: Future>(deadline: Option<Instant>, future: F) -> Either<Scope<F>, F> {
    match deadline {
        Some(deadline) => tower_deadline::scope(deadline, future).left_future(),
        None => future.right_future(),
    }
}

impl Stage {
    /// Ends this stage's waits at the run's deadline, and after `limit`.
    pub(super) fn waiting_at_most(self, limit: Duration) -> Self {
        self.limited_by(move |_| Instant::now().checked_add(limit))
    }

    /// Gives a claim `budget` for its attempts, and as long again for waits and recovery, less what
    /// its look-up has used.
    pub(super) fn recovering_within(self, policy: &ToolPolicy) -> Self {
        let (budget, is_ungated) = (policy.time_budget(), policy.risk == Risk::Auto);
        self.limited_by(move |call| {
            let began = call.parts.context.began.filter(|_| is_ungated);
            let limit = budget.saturating_add(call.time_left.unwrap_or(budget));
            began.unwrap_or_else(Instant::now).checked_add(limit)
        })
    }

    /// Notes the time that is left, before a gate takes the call off the clock.
    pub(super) fn noting_time_left(self) -> Self {
        Self::from_boxed_fn(move |mut call| {
            call.time_left = tower_deadline::remaining();
            self.send(call)
        })
    }

    fn limited_by(
        self,
        limit: impl Fn(&Invocation) -> Option<Instant> + Send + Sync + 'static,
    ) -> Self {
        Self::from_boxed_fn(move |call| {
            match limit(&call).into_iter().chain(run_deadline(&call)).min() {
                Some(deadline) => tower_deadline::scope(deadline, self.send(call)).boxed(),
                None => self.send(call),
            }
        })
    }

    /// Notes the caller's own deadline, before the harness adds its own.
    pub(super) fn noting_the_deadline(self) -> Self {
        Self::from_boxed_fn(move |mut call| {
            call.parts_mut().context.deadline = tower_deadline::current();
            self.send(call)
        })
    }

    /// Puts this stage under no deadline but the caller's own.
    pub(super) fn off_the_clock(self) -> Self {
        Self::from_fn(move |call: Invocation| {
            tower_deadline::detach(until(call.parts.context.deadline, self.send(call)))
        })
    }
}
