use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceExt};

use crate::{Failure, Invocation, ToolOutput};

pub(crate) type Outcome = Result<ToolOutput, Failure>;
pub(crate) type OutcomeFuture = BoxFuture<'static, Outcome>;

/// Some of a tool's layers, with their type erased.
///
/// A stage is always ready and waits for its service inside the call. So it is shared with one
/// pointer, and a layer above it that waits holds none of the tool's capacity.
#[derive(Clone)]
pub(crate) struct Stage(Arc<dyn Fn(Invocation) -> OutcomeFuture + Send + Sync>);

impl Stage {
    pub(crate) fn new<S>(service: S) -> Self
    where
        S: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        Self::from_fn(move |call| service.clone().oneshot(call))
    }

    pub(crate) fn from_fn<Fut>(f: impl Fn(Invocation) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        Self::from_boxed_fn(move |call| Box::pin(f(call)))
    }

    pub(crate) fn from_boxed_fn(
        f: impl Fn(Invocation) -> OutcomeFuture + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(f))
    }

    /// This stage inside `layer`.
    pub(crate) fn under<L: Layer<Self>>(self, layer: L) -> Self
    where
        L::Service: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        Self::new(layer.layer(self))
    }

    pub(crate) fn send(&self, call: Invocation) -> OutcomeFuture {
        (self.0)(call)
    }
}

impl Service<Invocation> for Stage {
    type Response = ToolOutput;
    type Error = Failure;
    type Future = OutcomeFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Invocation) -> OutcomeFuture {
        self.send(call)
    }
}
