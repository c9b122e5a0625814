use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};

use crate::{
    ReadReply, Reply,
    guard::refuse,
    run::SharedRun,
    state::{Refusal, Step},
};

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
                    let reply = replies.read(&response, Reply::new(guard.step.kind));
                    guard.succeed(reply).map(|()| response)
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
    /// Empty unless the call may still be refused, so that no other call allocates for it.
    tool: Box<str>,
}

impl StepGuard {
    pub(crate) fn new(shared: Arc<SharedRun>, step: Step, tool: &str) -> Self {
        Self {
            shared: Some(shared),
            step,
            tool: if step.is_on_trial() { tool } else { "" }.into(),
        }
    }

    fn refuse(&self, refusal: Refusal) -> Failure {
        refuse(refusal, &self.tool, self.step.in_run)
    }

    fn succeed(&mut self, reply: Reply) -> Result<(), Failure> {
        let Some(shared) = self.shared.take() else {
            return Ok(());
        };
        let verdict = shared.state.lock().succeed(self.step, reply);
        verdict.map_err(|refusal| self.refuse(refusal))
    }

    fn fail(&mut self, failure: Failure) -> Failure {
        let verdict =
            (self.shared.take()).map(|shared| shared.state.lock().fail(self.step, &failure));
        let calls = match verdict {
            Some(Ok(Some(calls))) => calls,
            Some(Err(refusal)) => return self.refuse(refusal),
            _ => return failure,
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
