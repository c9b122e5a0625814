mod keys;
mod observation;

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

pub use self::observation::Call;
use self::{keys::MetricKeys, observation::Observation};
use crate::{BoxError, Failure};

/// Gives each call a span, and counts and times it. It goes outermost.
///
/// The span follows OpenTelemetry's `execute_tool` convention. Arguments, results and error texts
/// are never recorded.
///
/// ```
/// use tower_classify::{Call, ObserveLayer};
///
/// struct Refund { run: String }
///
/// let layer = ObserveLayer::new(|r: &Refund| Call::new("issue_refund").in_run(&r.run));
/// ```
#[derive(Clone)]
pub struct ObserveLayer<F> {
    describe: F,
    /// Those of the first tool that was seen, which is most layers' only one.
    keys: Arc<OnceLock<Arc<MetricKeys>>>,
}

impl<F> ObserveLayer<F> {
    /// `describe` says what a request is a call to.
    pub fn new<Request>(describe: F) -> Self
    where
        F: Fn(&Request) -> Call<'_>,
    {
        let keys = Arc::default();
        Self { describe, keys }
    }
}

impl<S, F: Clone> Layer<S> for ObserveLayer<F> {
    type Service = Observe<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        Observe {
            inner,
            layer: self.clone(),
        }
    }
}

impl<F> fmt::Debug for ObserveLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObserveLayer").finish_non_exhaustive()
    }
}

/// The service of [`ObserveLayer`].
#[derive(Clone)]
pub struct Observe<S, F> {
    inner: S,
    layer: ObserveLayer<F>,
}

impl<S, F, Request> Service<Request> for Observe<S, F>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
    F: Fn(&Request) -> Call<'_>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ObserveFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let observation = Observation::start((self.layer.describe)(&request), &self.layer.keys);
        let inner = observation.in_span(|| self.inner.call(request));
        ObserveFuture { inner, observation }
    }
}

impl<S: fmt::Debug, F> fmt::Debug for Observe<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observe")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`Observe`].
    #[derive(Debug)]
    pub struct ObserveFuture<Fut> {
        #[pin]
        inner: Fut,
        observation: Observation,
    }
}

impl<Fut, T, E> Future for ObserveFuture<Fut>
where
    Fut: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.observation.in_span(|| this.inner.poll(cx)));
        let result = result.map_err(Failure::from_error);
        this.observation.finish(result.as_ref().err());
        Poll::Ready(result)
    }
}
