use std::{
    borrow::Cow,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use serde_json::Value;
use tower_classify::{BoxError, Failure, ToolName, capacity, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use crate::{ArgumentsFuture, Invalid, Schema, Select, Serialized, report};

type StoreFn<Req> = dyn Fn(&mut Req, Value) + Send + Sync;

/// Refuses a request whose arguments are not valid, with `INVALID_ARGUMENTS` or `TOO_LARGE`.
pub struct ArgumentsLayer<Req, F> {
    schema: Schema,
    select: F,
    store: Option<Arc<StoreFn<Req>>>,
    tool: ToolName,
}

impl<Req, F: Fn(&Req) -> &Value> ArgumentsLayer<Req, F> {
    /// Checks the value that `select` borrows from each request.
    pub fn new(schema: Schema, select: F) -> Self {
        Self::selecting(schema, select)
    }
}

impl<Req> ArgumentsLayer<Req, Serialized> {
    /// Checks the whole request, as it serializes.
    pub fn serialized(schema: Schema) -> Self {
        Self::selecting(schema, Serialized)
    }
}

impl<Req, F> ArgumentsLayer<Req, F> {
    /// Checks what a [`Select`] of your own finds.
    pub fn selecting(schema: Schema, select: F) -> Self {
        Self {
            schema,
            select,
            store: None,
            tool: ToolName::default(),
        }
    }

    /// Turns [coercion](Schema::coerce) on. `store` puts changed arguments into the request, so
    /// that the layers below see what the tool will.
    #[must_use]
    pub fn coerce(mut self, store: impl Fn(&mut Req, Value) + Send + Sync + 'static) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Sets the `tool` label of the metrics.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.tool = tool.into();
        self
    }

    fn admit(&self, request: &mut Req) -> Result<(), Invalid>
    where
        F: Select<Req>,
    {
        let Some(arguments) = self.select.select(request)? else {
            return Ok(());
        };
        let Some(store) = &self.store else {
            return self.schema.check(&arguments);
        };
        if let Cow::Owned(coerced) = self.schema.coerce(&arguments)? {
            report::coercion(&self.tool, "arguments");
            store(request, coerced);
        }
        Ok(())
    }
}

impl<S, Req, F> Layer<S> for ArgumentsLayer<Req, F>
where
    S: Service<Req> + CloneService,
    F: Select<Req> + Clone,
{
    type Service = CheckArguments<S, Req, F>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = Arc::new(self.clone());
        CheckArguments { inner, layer }
    }
}

impl<Req, F: Clone> Clone for ArgumentsLayer<Req, F> {
    fn clone(&self) -> Self {
        Self {
            schema: self.schema.clone(),
            select: self.select.clone(),
            store: self.store.clone(),
            tool: self.tool.clone(),
        }
    }
}

impl<Req, F> fmt::Debug for ArgumentsLayer<Req, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArgumentsLayer")
            .field("tool", &self.tool)
            .field("coerces", &self.store.is_some())
            .finish_non_exhaustive()
    }
}

/// A service behind an [`ArgumentsLayer`].
#[derive(Debug)]
pub struct CheckArguments<S, Req, F> {
    inner: S,
    layer: Arc<ArgumentsLayer<Req, F>>,
}

impl<S, Req, F> Service<Req> for CheckArguments<S, Req, F>
where
    S: Service<Req, Error: Into<BoxError>> + Clone,
    F: Select<Req>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ArgumentsFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, mut request: Req) -> Self::Future {
        ArgumentsFuture::new(match self.layer.admit(&mut request) {
            Ok(()) => Ok(self.inner.call(request)),
            Err(invalid) => {
                capacity::release(&mut self.inner);
                report::refusal(&self.layer.tool, "arguments", &invalid);
                Err(Failure::from(invalid).never_sent())
            }
        })
    }
}

impl<S: Clone, Req, F> Clone for CheckArguments<S, Req, F> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layer: self.layer.clone(),
        }
    }
}
