use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};

use crate::{ReadReply, Reply, run::SharedRun, state::Step};

pin_project! {
    /// The future of [`Guarded`](crate::Guarded).
    pub struct ResponseFuture<F, R> {
        #[pin]
        stage: Stage<F, R>,
    }
}

pin_project! {
    #[project = StageProjection]
    enum Stage<F, R> {
        Running { #[pin] future: F, guard: StepGuard, replies: R },
        Refused { refusal: Option<Failure> },
    }
}

impl<F, R> ResponseFuture<F, R> {
    pub(crate) fn running(future: F, guard: StepGuard, replies: R) -> Self {
        let stage = Stage::Running {
            future,
            guard,
            replies,
        };
        Self { stage }
    }

    pub(crate) fn refused(refusal: Failure) -> Self {
        let refusal = Some(refusal);
        let stage = Stage::Refused { refusal };
        Self { stage }
    }
}

impl<F, R, Res, E> Future for ResponseFuture<F, R>
where
    F: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
    R: ReadReply<Res>,
{
    type Output = Result<Res, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match self.project().stage.project() {
            StageProjection::Running {
                future,
                guard,
                replies,
            } => match ready!(future.poll(cx)) {
                Ok(response) => {
                    guard.succeed(replies.read(&response, Reply::new(guard.step.is_read)));
                    Ok(response)
                }
                Err(error) => Err(guard.fail(Failure::from_error(error))),
            },
            StageProjection::Refused { refusal } => {
                Err(refusal.take().expect("polled after completion"))
            }
        })
    }
}

impl<F, R> fmt::Debug for ResponseFuture<F, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

/// Settles an admitted call exactly once, also if its future is dropped.
pub(crate) struct StepGuard {
    shared: Option<Arc<SharedRun>>,
    step: Step,
}

impl StepGuard {
    pub(crate) fn new(shared: Arc<SharedRun>, step: Step) -> Self {
        let shared = Some(shared);
        Self { shared, step }
    }

    fn succeed(&mut self, reply: Reply) {
        if let Some(shared) = self.shared.take() {
            shared.state.lock().succeed(self.step, reply);
        }
    }

    fn fail(&mut self, failure: Failure) -> Failure {
        let streak =
            (self.shared.take()).and_then(|shared| shared.state.lock().fail(self.step, &failure));
        let Some(calls) = streak else {
            return failure;
        };
        tracing::debug!(calls, code = %failure.code(), "adding a hint: different calls fail alike");
        failure.with_hint(format!(
            "{calls} different calls in a row have failed in this way, so small changes will \
             not help. Read the error and the tool's description again, or ask the user."
        ))
    }
}

impl Drop for StepGuard {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.take() {
            shared.state.lock().abandon(self.step);
        }
    }
}
