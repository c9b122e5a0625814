use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::{Instant, Sleep, sleep_until};
use tower::{Layer, Service};

struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}

/// Spaces the calls of all clones evenly. Tower's own rate limit cannot be cloned.
#[derive(Clone)]
pub(super) struct RateLayer(
    Arc<RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>>,
);

impl RateLayer {
    pub(super) fn per_second(calls: f64) -> Option<Self> {
        const YEAR: f64 = 365.0 * 24.0 * 3600.0;
        let period = Duration::try_from_secs_f64(calls.recip().min(YEAR)).ok()?;
        Some(Self(Arc::new(RateLimiter::direct_with_clock(
            Quota::with_period(period)?,
            TokioClock,
        ))))
    }
}

impl<S> Layer<S> for RateLayer {
    type Service = Rate<S>;

    fn layer(&self, inner: S) -> Rate<S> {
        Rate {
            inner,
            limiter: self.clone(),
            has_turn: false,
            wait: None,
        }
    }
}

pub(super) struct Rate<S> {
    inner: S,
    limiter: RateLayer,
    has_turn: bool,
    wait: Option<Pin<Box<Sleep>>>,
}

impl<S: Service<Request>, Request> Service<Request> for Rate<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        // The turn is taken last, or calls that were held up below would start in a burst.
        ready!(self.inner.poll_ready(cx))?;
        while !self.has_turn {
            if let Some(wait) = &mut self.wait {
                ready!(wait.as_mut().poll(cx));
            }
            let refusal = self.limiter.0.check().err();
            self.wait =
                refusal.map(|until| Box::pin(sleep_until(until.earliest_possible().into())));
            self.has_turn = self.wait.is_none();
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> S::Future {
        self.has_turn = false;
        self.inner.call(request)
    }
}

impl<S: Clone> Clone for Rate<S> {
    fn clone(&self) -> Self {
        self.limiter.layer(self.inner.clone())
    }
}
