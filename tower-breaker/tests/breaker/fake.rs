use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_breaker::{BreakerLayer, Circuit, State};
use tower_classify::{Code, Failure};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// A request that says how it is to be answered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) key: u32,
    seconds: u32,
    failure: Option<Code>,
}

pub(crate) const OK: Request = Request {
    key: 0,
    seconds: 0,
    failure: None,
};
pub(crate) const DOWN: Request = OK.failing(Code::Unavailable);
pub(crate) const BAD: Request = OK.failing(Code::InvalidArguments);
pub(crate) const HANG: Request = OK.after(1_000_000);

impl Request {
    pub(crate) const fn failing(self, code: Code) -> Self {
        Self {
            failure: Some(code),
            ..self
        }
    }

    pub(crate) const fn after(self, seconds: u32) -> Self {
        Self { seconds, ..self }
    }

    pub(crate) const fn to(self, key: u32) -> Self {
        Self { key, ..self }
    }
}

pub(crate) type Boxed = BoxCloneService<Request, (), Failure>;

pub(crate) fn downstream(arrivals: Arc<AtomicUsize>) -> Boxed {
    BoxCloneService::new(service_fn(move |request: Request| {
        arrivals.fetch_add(1, Relaxed);
        async move {
            sleep(request.seconds * SECOND).await;
            request
                .failure
                .map_or(Ok(()), |code| Err(Failure::new(code, "scripted")))
        }
    }))
}

/// Sends one request, and says whether the breaker refused it.
pub(crate) async fn is_refused(
    service: impl Service<Request, Error = Failure>,
    request: Request,
) -> bool {
    let result = service.oneshot(request).await;
    result.is_err_and(|failure| failure.code() == Code::CircuitOpen)
}

/// A breaker over the downstream. Each call goes through a service of its own, as under axum.
pub(crate) struct Rig {
    layer: BreakerLayer,
    arrivals: Arc<AtomicUsize>,
}

impl Rig {
    pub(crate) fn new(layer: BreakerLayer) -> Self {
        let arrivals = Arc::default();
        Self { layer, arrivals }
    }

    /// A circuit with the default cooldown that has just opened.
    pub(crate) async fn tripped() -> Self {
        let rig = Self::new(BreakerLayer::new().consecutive_failures(1));
        assert_eq!(rig.after([DOWN]).await, State::Open);
        rig
    }

    pub(crate) fn call(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<(), Failure>> + use<> {
        let service = self.layer.layer(downstream(self.arrivals.clone()));
        service.oneshot(request)
    }

    pub(crate) async fn after(&self, requests: impl IntoIterator<Item = Request>) -> State {
        for request in requests {
            let _ = self.call(request).await;
        }
        self.circuit().state()
    }

    pub(crate) async fn cancel_after(&self, seconds: u32) {
        assert!(timeout(seconds * SECOND, self.call(HANG)).await.is_err());
    }

    pub(crate) fn circuit(&self) -> Circuit {
        self.layer.circuit()
    }

    pub(crate) fn arrivals(&self) -> usize {
        self.arrivals.load(Relaxed)
    }
}
