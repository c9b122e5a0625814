use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Code, Failure};

use crate::{Judge, machine::Outcome, permit::Permit};

pin_project! {
    /// The future of [`Breaker`](crate::Breaker).
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F, J = ()> {
        #[pin]
        call: Call<F, J>,
    }
}

pin_project! {
    #[project = CallProjection]
    enum Call<F, J> {
        Admitted { #[pin] future: F, permit: Permit, judge: J },
        Refused { wait: Duration },
    }
}

impl<F, J> ResponseFuture<F, J> {
    #[inline(always)]
    pub(crate) fn admitted(future: F, permit: Permit, judge: J) -> Self {
        Self {
            call: Call::Admitted {
                future,
                permit,
                judge,
            },
        }
    }

    #[inline(always)]
    pub(crate) fn refused(wait: Duration) -> Self {
        Self {
            call: Call::Refused { wait },
        }
    }
}

impl<F, J, T, E> Future for ResponseFuture<F, J>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
    J: Judge<T>,
{
    type Output = Result<T, Failure>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().call.project() {
            CallProjection::Refused { wait } => Poll::Ready(Err(refusal(*wait))),
            CallProjection::Admitted {
                future,
                permit,
                judge,
            } => {
                let result = future.poll(cx).map_err(Failure::from_error);
                match &result {
                    Poll::Pending => permit.on_pending(),
                    Poll::Ready(Err(failure)) => permit.finish(outcome(failure)),
                    Poll::Ready(Ok(response)) => {
                        let failure = judge.failure_of(response);
                        permit.finish(failure.as_ref().map_or(Outcome::Success, outcome));
                    }
                }
                result
            }
        }
    }
}

fn outcome(failure: &Failure) -> Outcome {
    if failure.is_outage() {
        Outcome::Failure
    } else {
        Outcome::Neutral
    }
}

#[cold]
fn refusal(wait: Duration) -> Failure {
    Failure::new(Code::CircuitOpen, "the service has been failing").with_retry_after(wait)
}

impl<F, J> fmt::Debug for ResponseFuture<F, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
