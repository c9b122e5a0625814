use std::{
    fmt,
    task::{Context, Poll},
};

use tower_classify::{BoxError, Failure, capacity};
use tower_service::Service;

use crate::{FaultLayer, ResponseFuture, inflict::inflict};

/// A service behind a [`FaultLayer`].
pub struct Faulty<S, Req, Res> {
    inner: S,
    layer: FaultLayer<Req, Res>,
}

impl<S, Req, Res> Faulty<S, Req, Res> {
    pub(crate) fn new(inner: S, layer: FaultLayer<Req, Res>) -> Self {
        Self { inner, layer }
    }
}

impl<S, Req, Res> Service<Req> for Faulty<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
    Res: Send + 'static,
{
    type Response = Res;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, Res>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let Some(fault) = self.layer.fault_for(&request) else {
            return ResponseFuture::healthy(self.inner.call(request));
        };
        let ready = capacity::take_ready(&mut self.inner);
        ResponseFuture::faulty(Box::pin(inflict(fault, ready, request)))
    }
}

impl<S: Clone, Req, Res> Clone for Faulty<S, Req, Res> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.layer.clone())
    }
}

impl<S: fmt::Debug, Req, Res> fmt::Debug for Faulty<S, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faulty")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}
