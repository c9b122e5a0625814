use std::{
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};
use tower::Service;
use tower_classify::{Code, Effect, Failure};
use tower_retry_jitter::RetryLayer;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
const FOREVER: Duration = Duration::from_secs(1_000_000);

/// How long an attempt takes, and what it ends in.
pub(crate) type Step = (Duration, Option<Failure>);

pub(crate) const OK: Step = (Duration::ZERO, None);
pub(crate) const HANG: Step = (FOREVER, None);

pub(crate) fn fail(code: Code) -> Step {
    (Duration::ZERO, Some(Failure::new(code, "scripted")))
}

pub(crate) fn come_back_in(wait: Duration) -> Step {
    let failure = Failure::new(Code::RateLimited, "scripted").with_retry_after(wait);
    (Duration::ZERO, Some(failure))
}

pub(crate) fn after(seconds: u32, (_, end): Step) -> Step {
    (seconds * SECOND, end)
}

/// A layer whose only waits are those that the service asks for.
pub(crate) fn eager(effect: Effect) -> RetryLayer {
    RetryLayer::new()
        .effect(effect)
        .backoff(Duration::ZERO, Duration::ZERO)
}

/// Plays its steps in turn and then repeats the last. A success is the number of its attempt.
/// It panics unless the instance that is called was polled ready.
pub(crate) struct Script {
    steps: Arc<[Step]>,
    start: Instant,
    arrivals: Arc<Mutex<Vec<Duration>>>,
    ready: bool,
}

impl Script {
    pub(crate) fn new(steps: impl Into<Arc<[Step]>>) -> Self {
        Self {
            steps: steps.into(),
            start: Instant::now(),
            arrivals: Arc::default(),
            ready: false,
        }
    }

    pub(crate) fn attempts(&self) -> usize {
        self.arrivals.lock().unwrap().len()
    }

    /// When each attempt came, in seconds.
    pub(crate) fn arrivals(&self) -> Vec<f64> {
        let arrivals = self.arrivals.lock().unwrap();
        arrivals.iter().map(Duration::as_secs_f64).collect()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }
}

impl Clone for Script {
    fn clone(&self) -> Self {
        Self {
            steps: self.steps.clone(),
            start: self.start,
            arrivals: self.arrivals.clone(),
            ready: false,
        }
    }
}

impl Service<()> for Script {
    type Response = usize;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<usize, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.ready = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        assert!(mem::take(&mut self.ready), "called without readiness");
        self.arrivals.lock().unwrap().push(self.elapsed());
        let attempt = self.attempts();
        let (time, end) = self.steps[attempt.min(self.steps.len()) - 1].clone();
        Box::pin(async move {
            sleep(time).await;
            end.map_or(Ok(attempt), Err)
        })
    }
}
