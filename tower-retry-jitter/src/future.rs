use std::{
    fmt,
    future::{Pending, pending},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower_classify::{BoxError, Failure};
use tower_deadline::{Within, within};
use tower_service::Service;

use crate::{
    Strategy,
    attempts::{Attempts, FailedAttempt, NextStep},
    hedge::Hedge,
    policy::NoRetry,
};

pin_project! {
    /// The future of [`Retry`](crate::Retry).
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, P, Request>
    where
        S: Service<Request>,
    {
        #[pin]
        attempt: Option<S::Future>,
        hedge: Hedge<S::Future>,
        // Times the hedge during an attempt, and the backoff after it.
        #[pin]
        timer: Option<Sleep>,
        // Set between attempts.
        pause: Option<BetweenAttempts>,
        attempts: Attempts<S, P, Request>,
    }
}

struct BetweenAttempts {
    /// What the call ends with if the deadline comes first.
    last: Failure,
    deadline: Option<Pin<Box<Within<Pending<()>>>>>,
}

impl<S, P, Request> ResponseFuture<S, P, Request>
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    P: Strategy<Request, S::Response>,
{
    pub(crate) fn new(attempt: S::Future, attempts: Attempts<S, P, Request>) -> Self {
        Self {
            attempt: Some(attempt),
            hedge: Hedge::NotYet,
            timer: None,
            pause: None,
            attempts,
        }
    }

    /// The first success of the attempt and its hedge, or the last failure.
    #[inline]
    fn poll_attempt(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, FailedAttempt<S::Response>>> {
        let mut this = self.project();
        if let Some(attempt) = this.attempt.as_mut().as_pin_mut()
            && let Poll::Ready(result) = attempt.poll(cx)
        {
            this.attempt.set(None);
            match this.attempts.judge(result) {
                Err(failed) if this.hedge.is_in_flight() => {
                    this.attempts.set_aside(&failed.failure)
                }
                outcome => return Poll::Ready(outcome),
            }
        }
        let result = ready!(this.hedge.poll(this.attempts, this.timer, cx));
        match this.attempts.judge(result) {
            Err(failed) if this.attempt.is_some() => {
                this.attempts.set_aside(&failed.failure);
                Poll::Pending
            }
            outcome => {
                this.attempt.set(None);
                Poll::Ready(outcome)
            }
        }
    }

    /// Waits out the backoff and then for readiness, and sends the next attempt.
    fn poll_pause(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let mut this = self.project();
        let Some(pause) = this.pause else {
            return Poll::Ready(Ok(()));
        };
        // Giving up here, ahead of the deadline layer, keeps a definite failure definite.
        if tower_deadline::remaining() == Some(Duration::ZERO) {
            let failure = this.attempts.give_up(pause.last.clone(), NoRetry::NoTime);
            return Poll::Ready(Err(failure));
        }
        if let Some(backoff) = this.timer.as_mut().as_pin_mut() {
            ready!(backoff.poll(cx));
            this.timer.set(None);
        }
        let (failure, reason) = match this.attempts.poll_ready(cx) {
            Poll::Ready(Ok(())) => {
                this.attempt.set(Some(this.attempts.retry()));
                *this.pause = None;
                return Poll::Ready(Ok(()));
            }
            Poll::Ready(Err(broken)) => (broken, NoRetry::ServiceBroken),
            Poll::Pending => {
                let deadline = pause
                    .deadline
                    .get_or_insert_with(|| Box::pin(within(pending())));
                let _expired = ready!(deadline.as_mut().poll(cx));
                (pause.last.clone(), NoRetry::NoTime)
            }
        };
        Poll::Ready(Err(this.attempts.give_up(failure, reason)))
    }
}

impl<S, P, Request> Future for ResponseFuture<S, P, Request>
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    P: Strategy<Request, S::Response>,
{
    type Output = Result<S::Response, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if self.pause.is_some() {
                ready!(self.as_mut().poll_pause(cx))?;
            }
            let outcome = ready!(self.as_mut().poll_attempt(cx));
            let mut this = self.as_mut().project();
            *this.hedge = Hedge::NotYet;
            let failed = match outcome {
                Ok(mut response) => {
                    this.attempts.succeed(&mut response);
                    return Poll::Ready(Ok(response));
                }
                Err(failed) => failed,
            };
            match this.attempts.after(failed) {
                NextStep::Return(result) => return Poll::Ready(result),
                NextStep::Retry(wait, last) => {
                    *this.pause = Some(BetweenAttempts {
                        last,
                        deadline: None,
                    });
                    // Even a timer of no length would wait for the next millisecond.
                    this.timer.set((!wait.is_zero()).then(|| sleep(wait)));
                    if wait.is_zero() {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                }
            }
        }
    }
}

impl<S: Service<Request>, P, Request> fmt::Debug for ResponseFuture<S, P, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
