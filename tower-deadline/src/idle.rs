use std::{
    cell::Cell,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure, ToolName};
use tower_layer::Layer;
use tower_service::Service;

use crate::{alarm::Alarm, moment::Moment, timeout};

thread_local! {
    /// A call has made progress if this changed while it was polled.
    static REPORTS: Cell<u64> = const { Cell::new(0) };
}

/// A count that changes whenever this thread reports [`progress`].
pub fn reports() -> u64 {
    REPORTS.get()
}

/// Says that the current call is getting on. This restarts each limit on silence around it, such as
/// the `timeout` of a tool's attempt.
///
/// Call it from the call's own future. Work on another task can report through a channel that the
/// future reads.
pub fn progress() {
    REPORTS.set(REPORTS.get().wrapping_add(1));
}

/// Fails a call that goes too long without reporting [`progress`], and drops it.
///
/// Put it inside a [`DeadlineLayer`](crate::DeadlineLayer), which bounds endless progress and the
/// wait for readiness.
///
/// ```
/// use std::time::Duration;
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_classify::Failure;
/// use tower_deadline::{DeadlineLayer, IdleLayer};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let export = ServiceBuilder::new()
///     .layer(DeadlineLayer::new(Duration::from_secs(10)))
///     .layer(IdleLayer::new(Duration::from_secs(2)))
///     .service_fn(|pages: u32| async move {
///         for _ in 0..pages {
///             tokio::time::sleep(Duration::from_secs(1)).await;
///             tower_deadline::progress();
///         }
///         Ok::<_, Failure>(())
///     });
///
/// assert!(export.oneshot(8).await.is_ok());
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct IdleLayer {
    limit: Duration,
    name: ToolName,
}

impl IdleLayer {
    /// Allows each call `limit` before its first report of progress, and as much after each.
    pub fn new(limit: Duration) -> Self {
        let name = ToolName::default();
        Self { limit, name }
    }

    /// Sets the `tool` label of this layer's metric.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.name = tool.into();
        self
    }
}

impl<S> Layer<S> for IdleLayer {
    type Service = Idle<S>;

    fn layer(&self, inner: S) -> Idle<S> {
        let options = self.clone();
        Idle { inner, options }
    }
}

/// The service of [`IdleLayer`].
#[derive(Clone, Debug)]
pub struct Idle<S> {
    inner: S,
    options: IdleLayer,
}

impl<S, Request> Service<Request> for Idle<S>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = IdleFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        IdleFuture {
            quiet_since: Moment::now(),
            call: Some(self.inner.call(request)),
            options: self.options.clone(),
            alarm: Alarm::default(),
        }
    }
}

pin_project! {
    /// The future of [`Idle`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct IdleFuture<F> {
        #[pin]
        call: Option<F>,
        quiet_since: Moment,
        options: IdleLayer,
        #[pin]
        alarm: Alarm,
    }
}

impl<F, T, E> Future for IdleFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let call = this.call.as_mut().as_pin_mut();
        let reports = REPORTS.get();
        if let Poll::Ready(result) = call.expect("polled after completion").poll(cx) {
            return Poll::Ready(result.map_err(Failure::from_error));
        }

        let now = Moment::now();
        if REPORTS.get() != reports {
            *this.quiet_since = now;
        }
        let due = this.quiet_since.plus(this.options.limit);
        if due <= now {
            let message = "the call stopped making progress";
            let failure = timeout::cut_off(this.call, message, &this.options.name);
            return Poll::Ready(Err(failure));
        }
        this.alarm.set(due, cx);
        Poll::Pending
    }
}
