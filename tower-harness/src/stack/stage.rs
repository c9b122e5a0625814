use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::FutureExt;
use tower::{Layer, Service, ServiceExt};

use crate::{
    Failure, Invocation, ToolOutput,
    call::{CallFuture, CallResult},
};

/// Some of a tool's layers, with their type erased.
///
/// A stage is always ready and waits for its service inside the call. So it is shared with one
/// pointer, and a layer above it that waits holds none of the tool's capacity.
#[derive(Clone)]
pub(crate) struct Stage(Arc<dyn Fn(Invocation) -> CallFuture + Send + Sync>);

impl Stage {
    pub(super) fn new<S>(service: S) -> Self
    where
        S: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        Self::from_fn(move |call| service.clone().oneshot(call))
    }

    pub(super) fn from_fn<Fut>(f: impl Fn(Invocation) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = CallResult> + Send + 'static,
    {
        Self(Arc::new(move |call| f(call).boxed()))
    }

    pub(crate) fn send(&self, call: Invocation) -> CallFuture {
        (self.0)(call)
    }
}

impl Service<Invocation> for Stage {
    type Response = ToolOutput;
    type Error = Failure;
    type Future = CallFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Invocation) -> CallFuture {
        self.send(call)
    }
}

/// A layer that makes a stage of a stage, so that every line of a stack has the same type.
pub(super) struct StageLayer(Box<dyn Fn(Stage) -> Stage>);

impl StageLayer {
    pub(super) fn new<L: Layer<Stage> + 'static>(layer: L) -> Self
    where
        L::Service: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        Self(Box::new(move |next| Stage::new(layer.layer(next))))
    }

    /// A layer that is a function of the call and the stage below.
    pub(super) fn from_fn<F, Fut>(f: F) -> Self
    where
        F: Fn(Invocation, &Stage) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = CallResult> + Send + 'static,
    {
        Self(Box::new(move |next| {
            let f = f.clone();
            Stage::from_fn(move |call| f(call, &next))
        }))
    }

    /// The layer for a tool that has no use for it.
    pub(super) fn none() -> Self {
        Self(Box::new(|next| next))
    }

    /// This layer if `is_needed`, and otherwise none.
    pub(super) fn when(self, is_needed: bool) -> Self {
        if is_needed { self } else { Self::none() }
    }

    /// Lets the other calls go round this layer.
    pub(super) fn only_for(
        self,
        applies: impl Fn(&Invocation) -> bool + Copy + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(move |next| {
            let layered = self.layer(next.clone());
            Stage(Arc::new(move |call| match applies(&call) {
                true => layered.send(call),
                false => next.send(call),
            }))
        }))
    }

    /// This layer, with `inner` just below it.
    pub(super) fn around(self, inner: Self) -> Self {
        Self(Box::new(move |next| self.layer(inner.layer(next))))
    }
}

impl Layer<Stage> for StageLayer {
    type Service = Stage;

    fn layer(&self, next: Stage) -> Stage {
        (self.0)(next)
    }
}
