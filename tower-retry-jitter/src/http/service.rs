use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use pin_project_lite::pin_project;
use tower_classify::{Failure, capacity, http::HttpResponse};
use tower_deadline::{Within, within};
use tower_service::Service;

use super::{Http, ReplayRequest};
use crate::{ResponseFuture, Retry};

/// The service of [`RetryLayer::http`](crate::RetryLayer::http). It reads a request's body, and
/// then retries like any other.
#[derive(Clone, Debug)]
pub struct HttpRetry<S> {
    retry: Retry<S, Http>,
}

impl<S> HttpRetry<S> {
    pub(super) fn new(retry: Retry<S, Http>) -> Self {
        Self { retry }
    }
}

impl<S, Request> Service<Request> for HttpRetry<S>
where
    Request: ReplayRequest,
    S: Service<Request, Response: HttpResponse, Error = Failure> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = HttpRetryFuture<S, Request>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.retry.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let mut recording = request.record(self.retry.strategy.record);
        // Only a body that is still on its way makes the call wait, and take the service along.
        let state = match Pin::new(&mut recording).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(request) => State::Sending {
                attempts: self.retry.call(request),
            },
            Poll::Pending => State::Recording {
                request: within(recording),
                retry: capacity::take_ready(&mut self.retry),
            },
        };
        HttpRetryFuture { state }
    }
}

pin_project! {
    /// The future of [`HttpRetry`].
    #[must_use = "futures do nothing unless polled"]
    pub struct HttpRetryFuture<S: Service<Request>, Request: ReplayRequest> {
        #[pin]
        state: State<S, Request>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S: Service<Request>, Request: ReplayRequest> {
        Recording { #[pin] request: Within<Request::Recording>, retry: Retry<S, Http> },
        Sending { #[pin] attempts: ResponseFuture<S, Http, Request> },
        Expired,
    }
}

impl<S, Request> Future for HttpRetryFuture<S, Request>
where
    Request: ReplayRequest,
    S: Service<Request, Response: HttpResponse, Error = Failure> + Clone,
{
    type Output = Result<S::Response, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            let next = match state.as_mut().project() {
                StateProjection::Recording { request, retry } => match ready!(request.poll(cx)) {
                    Ok(request) => State::Sending {
                        attempts: retry.call(request),
                    },
                    Err(_) => State::Expired,
                },
                StateProjection::Sending { attempts } => return attempts.poll(cx),
                StateProjection::Expired => {
                    return Poll::Ready(Err(tower_deadline::Expired.into()));
                }
            };
            state.set(next);
        }
    }
}

impl<S: Service<Request>, Request: ReplayRequest> fmt::Debug for HttpRetryFuture<S, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpRetryFuture").finish_non_exhaustive()
    }
}
