use std::{
    fmt,
    task::{Context, Poll},
};

use tower_classify::{BoxError, Failure, capacity};
use tower_service::Service;

use crate::{ApprovalLayer, OnEdit, ResponseFuture, Unmarked};

/// The service that [`ApprovalLayer`] makes.
pub struct Approval<S, Req, M = Unmarked> {
    inner: S,
    layer: ApprovalLayer<Req, M>,
}

impl<S, Req, M> Approval<S, Req, M> {
    pub(crate) fn new(inner: S, layer: ApprovalLayer<Req, M>) -> Self {
        Self { inner, layer }
    }
}

impl<S, Req, M> Service<Req> for Approval<S, Req, M>
where
    S: Service<Req> + Clone + Send + 'static,
    S::Response: Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Req: Send + 'static,
    M: OnEdit<S::Response> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let Some(gated) = (self.layer.gate.describe)(&request).0 else {
            return ResponseFuture::auto(self.inner.call(request));
        };
        capacity::release(&mut self.inner);
        let inner = self.inner.clone();
        let ApprovalLayer { gate, on_edit } = self.layer.clone();
        ResponseFuture::gated(async move { gate.call(inner, request, *gated, on_edit).await })
    }
}

impl<S: Clone, Req, M: Clone> Clone for Approval<S, Req, M> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.layer.clone())
    }
}

impl<S: fmt::Debug, Req, M> fmt::Debug for Approval<S, Req, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approval")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}
