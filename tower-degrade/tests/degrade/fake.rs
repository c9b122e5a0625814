//! A downstream that counts its calls and does as it is told.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use tower::Service;
use tower_classify::{Code, Failure};
use tower_degrade::{Cache, CacheKey, DegradeLayer};

/// A caller and a query.
pub(crate) type Request = (&'static str, u32);
pub(crate) type Tiers = DegradeLayer<Request, &'static str>;

pub(crate) const ASK: Request = ("ann", 1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn cached(cache: Cache<&'static str>) -> Tiers {
    Tiers::reads().cache(cache, |(caller, query)| {
        CacheKey::new(caller, "tool", query)
    })
}

#[derive(Clone)]
pub(crate) struct Fake(Arc<Mutex<State>>);

struct State {
    answer: Result<&'static str, Failure>,
    takes: Duration,
    ready: Poll<Result<(), &'static str>>,
    calls: u32,
}

impl Fake {
    pub(crate) fn answering(text: &'static str) -> Self {
        Self(Arc::new(Mutex::new(State {
            answer: Ok(text),
            takes: Duration::ZERO,
            ready: Poll::Ready(Ok(())),
            calls: 0,
        })))
    }

    pub(crate) fn failing(code: Code) -> Self {
        Self::answering("").fail(code)
    }

    pub(crate) fn hanging() -> Self {
        Self::answering("late").take(HOUR)
    }

    fn set(&self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut self.0.lock().unwrap());
        self.clone()
    }

    pub(crate) fn answer(&self, text: &'static str) -> Self {
        self.set(|state| state.answer = Ok(text))
    }

    pub(crate) fn fail(&self, code: Code) -> Self {
        self.fail_with(Failure::new(code, code.as_str().to_lowercase()))
    }

    pub(crate) fn fail_with(&self, failure: Failure) -> Self {
        self.set(|state| state.answer = Err(failure))
    }

    pub(crate) fn take(&self, time: Duration) -> Self {
        self.set(|state| state.takes = time)
    }

    pub(crate) fn readiness(&self, ready: Poll<Result<(), &'static str>>) -> Self {
        self.set(|state| state.ready = ready)
    }

    pub(crate) fn calls(&self) -> u32 {
        self.0.lock().unwrap().calls
    }
}

impl Service<Request> for Fake {
    type Response = &'static str;
    type Error = tower::BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<&'static str, Self::Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.lock().unwrap().ready.map_err(Into::into)
    }

    fn call(&mut self, _: Request) -> Self::Future {
        let mut state = self.0.lock().unwrap();
        state.calls += 1;
        let (answer, takes) = (state.answer.clone(), state.takes);
        Box::pin(async move {
            if !takes.is_zero() {
                tokio::time::sleep(takes).await;
            }
            Ok(answer?)
        })
    }
}
