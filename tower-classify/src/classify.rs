use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::{BoxError, Failure};

/// Gives a service's own errors, and its bad `Ok` values, a class. It goes innermost.
///
/// The [crate's documentation](crate) has an example.
#[derive(Clone)]
pub struct ClassifyLayer<F> {
    judge: F,
}

impl<F> ClassifyLayer<F> {
    /// `judge` returns the failure that a result amounts to, and the layer keeps the original error
    /// as that failure's source. On `None` a success stays one, and an error is read by
    /// [`Failure::from_error`].
    pub fn new<T, E>(judge: F) -> Self
    where
        F: Fn(&Result<T, E>) -> Option<Failure>,
    {
        Self { judge }
    }
}

impl<S, F: Clone> Layer<S> for ClassifyLayer<F> {
    type Service = Classify<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        Classify {
            inner,
            judge: self.judge.clone(),
        }
    }
}

impl<F> fmt::Debug for ClassifyLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassifyLayer").finish_non_exhaustive()
    }
}

/// The service of [`ClassifyLayer`].
#[derive(Clone)]
pub struct Classify<S, F> {
    inner: S,
    judge: F,
}

impl<S, F, Request> Service<Request> for Classify<S, F>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
    F: Fn(&Result<S::Response, S::Error>) -> Option<Failure> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ClassifyFuture<S::Future, F>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        ClassifyFuture {
            inner: self.inner.call(request),
            judge: self.judge.clone(),
        }
    }
}

impl<S: fmt::Debug, F> fmt::Debug for Classify<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classify")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`Classify`].
    pub struct ClassifyFuture<Fut, F> {
        #[pin]
        inner: Fut,
        judge: F,
    }
}

impl<Fut, F, T, E> Future for ClassifyFuture<Fut, F>
where
    Fut: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
    F: Fn(&Result<T, E>) -> Option<Failure>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.inner.poll(cx));
        Poll::Ready(match ((this.judge)(&result), result) {
            (None, result) => result.map_err(Failure::from_error),
            (Some(failure), Ok(_)) => Err(failure.passed_on()),
            (Some(failure), Err(error)) => Err(failure.with_source(error).passed_on()),
        })
    }
}

impl<Fut, F> fmt::Debug for ClassifyFuture<Fut, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassifyFuture").finish_non_exhaustive()
    }
}
