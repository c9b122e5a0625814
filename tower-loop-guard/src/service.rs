use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use tower_classify::{BoxError, Failure, capacity};
use tower_service::Service;

use crate::{Call, LoopGuardLayer, ReadReply, ResponseFuture, WholeResponse};

/// A service behind a [`LoopGuardLayer`].
#[derive(Clone)]
pub struct Guarded<S, C, R = WholeResponse> {
    inner: S,
    layer: Arc<LoopGuardLayer<C, R>>,
}

impl<S, C, R> Guarded<S, C, R> {
    pub(crate) fn new(inner: S, layer: LoopGuardLayer<C, R>) -> Self {
        let layer = Arc::new(layer);
        Self { inner, layer }
    }
}

impl<S, C, R, Req> Service<Req> for Guarded<S, C, R>
where
    S: Service<Req, Error: Into<BoxError>> + Clone,
    C: Fn(&Req) -> Call<'_>,
    R: ReadReply<S::Response> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let layer = &self.layer;
        match layer.guard.admit(&(layer.describe)(&request)) {
            Ok(ticket) => {
                ResponseFuture::running(self.inner.call(request), ticket, layer.replies.clone())
            }
            Err(refusal) => {
                capacity::release(&mut self.inner);
                ResponseFuture::refused(refusal)
            }
        }
    }
}

impl<S: fmt::Debug, C, R> fmt::Debug for Guarded<S, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded")
            .field("inner", &self.inner)
            .field("guard", &self.layer.guard)
            .finish_non_exhaustive()
    }
}
