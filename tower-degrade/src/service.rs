use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::Instant;
use tower_classify::{BoxError, Failure};
use tower_service::Service;

use crate::{ResponseFuture, Served, future::FallbackInput, tiers::Tiers};

/// A service behind a [`DegradeLayer`](crate::DegradeLayer).
pub struct Degrade<S, Req, Res> {
    inner: S,
    tiers: Arc<Tiers<Req, Res>>,
    /// The live tier's `poll_ready` error, which is the next call's to fall back from.
    broken: Option<Failure>,
}

impl<S, Req, Res> Degrade<S, Req, Res> {
    pub(crate) fn new(inner: S, tiers: Arc<Tiers<Req, Res>>) -> Self {
        Self {
            inner,
            tiers,
            broken: None,
        }
    }
}

impl<S, Req, Res> Service<Req> for Degrade<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>>,
    Req: Send + 'static,
    Res: Send + 'static,
{
    type Response = Served<Res>;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, Req, Res>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        if self.broken.is_none() {
            let ready = ready!(self.inner.poll_ready(cx));
            self.broken = ready.err().map(Failure::from_ready_error);
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let tiers = self.tiers.clone();
        let input = FallbackInput {
            request: tiers.copy.map(|copy| copy(&request)),
            key: (tiers.cache.as_ref()).map(|(_, key)| (key(&request), Instant::now())),
            tiers,
        };
        match self.broken.take() {
            None => ResponseFuture::live(self.inner.call(request), input),
            Some(failure) => ResponseFuture::failed(failure, input),
        }
    }
}

impl<S: Clone, Req, Res> Clone for Degrade<S, Req, Res> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.tiers.clone())
    }
}

impl<S: fmt::Debug, Req, Res> fmt::Debug for Degrade<S, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Degrade")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}
