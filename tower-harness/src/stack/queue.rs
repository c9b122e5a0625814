//! Where calls wait for a tool's `max_concurrent` and `max_per_second`.
//!
//! Suppose that one caller queues 300 calls, and another then makes one. In a single queue it would
//! be the 301st. So each caller has a queue of its own, and their first calls take turns. Tower's
//! limits cannot do that: they wait in `poll_ready`, before they know whose call it is.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};
use tower_breaker::{Circuit, State};

use super::stage::StageLayer;
use crate::{Effect, Failure, Invocation, policy::ToolPolicy, shares::Shares};

pub(super) struct Queue {
    /// Held by each caller's first call.
    heads: Shares,
    /// Held by the one of those that goes next.
    front: Mutex<()>,
    slots: Option<Semaphore>,
    rate: Option<Rate>,
    circuit: Circuit,
    writes: bool,
}

impl Queue {
    /// `None` for a tool with neither limit.
    pub(super) fn new(policy: &ToolPolicy, circuit: Circuit) -> Option<Arc<Self>> {
        let queue = Self {
            heads: Shares::of_size(1),
            front: Mutex::default(),
            slots: policy.max_concurrent.map(|it| Semaphore::new(it as usize)),
            rate: policy.max_per_second.and_then(Rate::per_second),
            circuit,
            writes: policy.effect != Effect::Read,
        };
        (queue.slots.is_some() || queue.rate.is_some()).then(|| Arc::new(queue))
    }

    pub(super) fn layer(self: Arc<Self>) -> StageLayer {
        StageLayer::from_fn(move |call, next| {
            let (queue, next) = (self.clone(), next.clone());
            async move {
                let _slot = tower_deadline::within(queue.wait(&call)).await??;
                next.send(call).await
            }
        })
    }

    async fn wait(&self, call: &Invocation) -> Result<Option<SemaphorePermit<'_>>, Failure> {
        let withdrawn = match &call.parts.context.withdrawal {
            Some(withdrawal) if self.writes => withdrawal(),
            _ => Box::pin(pending()),
        };
        match select(withdrawn, pin!(self.turn(call.caller()))).await {
            Either::Left((failure, _)) => {
                tracing::debug!(tool = call.name(), "a withdrawn write left the queue");
                Err(failure)
            }
            Either::Right((slot, _)) => Ok(slot),
        }
    }

    async fn turn(&self, caller: Option<&str>) -> Option<SemaphorePermit<'_>> {
        // A call that the breaker is about to refuse neither waits nor uses a turn.
        (self.circuit.state() != State::Open).then_some(())?;
        let _head = self.heads.take(caller).await;
        let _front = self.front.lock().await;
        (self.circuit.state() != State::Open).then_some(())?;
        let slot = match &self.slots {
            Some(slots) => slots.acquire().await.ok(),
            None => None,
        };
        // The rate goes last, or calls that had waited for a slot would start in a burst.
        if let Some(Rate(rate)) = &self.rate {
            while let Err(not_until) = rate.check() {
                sleep_until(not_until.earliest_possible().into()).await;
            }
        }
        slot
    }
}

/// Spaces calls evenly.
struct Rate(RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>);

impl Rate {
    fn per_second(calls: f64) -> Option<Self> {
        const YEAR: f64 = 365.0 * 24.0 * 3600.0;
        let period = Duration::try_from_secs_f64(calls.recip().min(YEAR)).ok()?;
        let quota = Quota::with_period(period)?;
        Some(Self(RateLimiter::direct_with_clock(quota, TokioClock)))
    }
}

struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}
