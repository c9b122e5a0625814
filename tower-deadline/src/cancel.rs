use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower_classify::{BoxError, Failure};
use tower_layer::Layer;
use tower_service::Service;

/// Gives each request a token that is cancelled if its call is dropped unfinished, whether by a
/// deadline further out or by the caller. It is for work that a drop cannot stop.
///
/// ```
/// use std::time::Duration;
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_classify::Failure;
/// use tower_deadline::{CancelLayer, CancellationToken, DeadlineLayer};
///
/// #[derive(Default)]
/// struct Job { stop: CancellationToken }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let render = ServiceBuilder::new()
///     .layer(DeadlineLayer::new(Duration::from_millis(20)))
///     .layer(CancelLayer::new(|job: &mut Job, token| job.stop = token))
///     .service_fn(|job: Job| async move {
///         let thread = tokio::task::spawn_blocking(move || {
///             while !job.stop.is_cancelled() {
///                 std::thread::sleep(Duration::from_millis(1)); // One slice of the work.
///             }
///         });
///         thread.await.map_err(Failure::from_error)
///     });
///
/// assert!(render.oneshot(Job::default()).await.is_err());
/// # }
/// ```
#[derive(Clone)]
pub struct CancelLayer<F> {
    attach: F,
}

impl<F> CancelLayer<F> {
    /// `attach` puts the token in the request.
    pub fn new<Request>(attach: F) -> Self
    where
        F: Fn(&mut Request, CancellationToken),
    {
        Self { attach }
    }
}

impl<S, F: Clone> Layer<S> for CancelLayer<F> {
    type Service = Cancel<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        let attach = self.attach.clone();
        Cancel { inner, attach }
    }
}

impl<F> fmt::Debug for CancelLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelLayer").finish_non_exhaustive()
    }
}

/// The service of [`CancelLayer`].
#[derive(Clone)]
pub struct Cancel<S, F> {
    inner: S,
    attach: F,
}

impl<S, F, Request> Service<Request> for Cancel<S, F>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
    F: Fn(&mut Request, CancellationToken),
{
    type Response = S::Response;
    type Error = Failure;
    type Future = CancelFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        let token = CancellationToken::new();
        (self.attach)(&mut request, token.clone());
        CancelFuture {
            guard: Some(token.drop_guard()),
            call: self.inner.call(request),
        }
    }
}

impl<S: fmt::Debug, F> fmt::Debug for Cancel<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`Cancel`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct CancelFuture<F> {
        #[pin]
        call: F,
        guard: Option<DropGuard>,
    }
}

impl<F, T, E> Future for CancelFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.call.poll(cx));
        if let Some(guard) = this.guard.take() {
            guard.disarm();
        }
        Poll::Ready(result.map_err(Failure::from_error))
    }
}
