use std::{
    fmt,
    future::ready,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::Instant;
use tower_classify::{BoxError, Failure};
use tracing::debug;

use crate::{
    CacheKey, Served, rules,
    share::TimeLimited,
    tiers::{AnswerFuture, Tiers},
};

/// What the other tiers need to know of a call.
pub(crate) struct FallbackInput<Req, Res> {
    pub(crate) tiers: Arc<Tiers<Req, Res>>,
    pub(crate) request: Option<Req>,
    pub(crate) key: Option<(CacheKey, Instant)>,
}

impl<Req: Send + 'static, Res: Send + 'static> FallbackInput<Req, Res> {
    fn remember(&self, outcome: Result<&Res, &Failure>) {
        if let (Some((cache, _)), Some((key, asked))) = (&self.tiers.cache, self.key) {
            match outcome {
                Ok(value) => cache.store(key, value, asked),
                Err(failure) if rules::revokes(failure) => cache.revoke(key, asked),
                Err(_) => {}
            }
        }
    }

    fn after(&mut self, failure: Failure) -> AnswerFuture<Served<Res>> {
        if self.tiers.is_empty() {
            return Box::pin(ready(Err(failure)));
        }
        let (tool, code, class) = (&self.tiers.tool, failure.code(), failure.class());
        if !rules::live_falls_back(&failure, self.tiers.is_read) {
            debug!(%tool, %code, %class, "not falling back: no other tier may answer this failure");
            return Box::pin(ready(Err(failure)));
        }
        debug!(%tool, %code, %class, "falling back: the live tier failed");
        let key = self.key.map(|(key, _)| key);
        Box::pin(self.tiers.clone().walk(self.request.take(), key, failure))
    }
}

pin_project! {
    /// The future of [`Degrade`](crate::Degrade). It allocates only once the live tier has failed.
    pub struct ResponseFuture<F, Req, Res> {
        #[pin]
        stage: Stage<F, Req, Res>,
    }
}

pin_project! {
    #[project = StageProjection]
    enum Stage<F, Req, Res> {
        Live {
            #[pin]
            call: TimeLimited<F>,
            // Set at the first poll: behind a `Buffer`, `call` does not see the deadline.
            end: Option<Option<Instant>>,
            input: FallbackInput<Req, Res>,
        },
        Degraded { answer: AnswerFuture<Served<Res>> },
    }
}

impl<F, Req: Send + 'static, Res: Send + 'static> ResponseFuture<F, Req, Res> {
    pub(crate) fn live(call: F, input: FallbackInput<Req, Res>) -> Self {
        let (call, end) = (TimeLimited::new(call), None);
        let stage = Stage::Live { call, end, input };
        Self { stage }
    }

    pub(crate) fn failed(failure: Failure, mut input: FallbackInput<Req, Res>) -> Self {
        let answer = input.after(failure);
        let stage = Stage::Degraded { answer };
        Self { stage }
    }
}

impl<F, Req, Res, E> Future for ResponseFuture<F, Req, Res>
where
    F: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
    Req: Send + 'static,
    Res: Send + 'static,
{
    type Output = Result<Served<Res>, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut stage = self.project().stage;
        loop {
            let answer = match stage.as_mut().project() {
                StageProjection::Degraded { answer } => return answer.as_mut().poll(cx),
                StageProjection::Live { call, end, input } => {
                    let end = *end.get_or_insert_with(|| input.tiers.share(0).end());
                    let outcome = ready!(call.poll_until(end, cx));
                    input.remember(outcome.as_ref());
                    match outcome {
                        Ok(value) => return Poll::Ready(Ok(Served::live(value))),
                        Err(failure) => input.after(failure),
                    }
                }
            };
            // Drops the live call, and with it any capacity that a fallback shares.
            stage.set(Stage::Degraded { answer });
        }
    }
}

impl<F, Req, Res> fmt::Debug for ResponseFuture<F, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
