use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Code, Failure};

use crate::{Judge, machine::Health, permit::Permit};

pin_project! {
    /// The future of [`Breaker`](crate::Breaker).
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F, J = ()> {
        #[pin]
        admission: Admission<F, J>,
    }
}

pin_project! {
    #[project = AdmissionProjection]
    enum Admission<F, J> {
        Admitted { #[pin] future: F, permit: Permit, judge: J },
        Refused { wait: Duration },
    }
}

impl<F, J> ResponseFuture<F, J> {
    pub(crate) fn admitted(future: F, permit: Permit, judge: J) -> Self {
        Self {
            admission: Admission::Admitted {
                future,
                permit,
                judge,
            },
        }
    }

    pub(crate) fn refused(wait: Duration) -> Self {
        Self {
            admission: Admission::Refused { wait },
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
        match self.project().admission.project() {
            AdmissionProjection::Refused { wait } => Poll::Ready(Err(refusal(*wait))),
            AdmissionProjection::Admitted {
                future,
                permit,
                judge,
            } => {
                let mut result = future.poll(cx).map_err(Failure::from_error);
                match &mut result {
                    Poll::Pending => permit.on_pending(),
                    Poll::Ready(Err(failure)) => permit.finish(Health::of(Some(failure))),
                    Poll::Ready(Ok(response)) => {
                        let failure = judge.failure_of(response);
                        if failure.is_none() {
                            judge.postpone(response, permit);
                        }
                        permit.finish(Health::of(failure.as_ref()));
                    }
                }
                result
            }
        }
    }
}

fn refusal(wait: Duration) -> Failure {
    Failure::new(Code::CircuitOpen, "the service has been failing")
        .with_retry_after(wait)
        .never_sent()
}

impl<F, J> fmt::Debug for ResponseFuture<F, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
