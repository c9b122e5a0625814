use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use serde_json::Value;
use tower_classify::{BoxError, Failure, ToolName};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Optional, ResultFuture, Schema, Select, Serialized, report};

/// Turns a response that is not valid into `INVALID_RESULT`. Errors pass unchecked.
///
/// It belongs inside retry, breaker and ledger, so that garbage never counts as a success.
#[derive(Clone)]
pub struct ResultLayer<F> {
    schema: Schema,
    select: F,
    tool: ToolName,
}

impl<F> ResultLayer<F> {
    /// Checks the value that `select` borrows from each response.
    pub fn new<Res>(schema: Schema, select: F) -> Self
    where
        F: Fn(&Res) -> &Value,
    {
        Self::selecting(schema, select)
    }

    /// Checks what a [`Select`] of your own finds.
    pub fn selecting(schema: Schema, select: F) -> Self {
        Self {
            schema,
            select,
            tool: ToolName::default(),
        }
    }

    /// Sets the `tool` label of the metrics.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.tool = tool.into();
        self
    }

    pub(crate) fn check<Res>(&self, response: &Res) -> Result<(), Failure>
    where
        F: Select<Res>,
    {
        (self.select.select(response))
            .and_then(|value| value.map_or(Ok(()), |value| self.schema.check(&value)))
            .map_err(|invalid| {
                report::refusal(&self.tool, "result", &invalid);
                invalid.into_result_failure()
            })
    }
}

impl<F> ResultLayer<Optional<F>> {
    /// Like [`new`](Self::new), but a response for which `select` gives `None` passes unchecked.
    pub fn optional<Res>(schema: Schema, select: F) -> Self
    where
        F: Fn(&Res) -> Option<&Value>,
    {
        Self::selecting(schema, Optional(select))
    }
}

impl ResultLayer<Serialized> {
    /// Checks the whole response, as it serializes.
    pub fn serialized(schema: Schema) -> Self {
        Self::selecting(schema, Serialized)
    }
}

impl<S, F: Clone> Layer<S> for ResultLayer<F> {
    type Service = CheckResult<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = Arc::new(self.clone());
        CheckResult { inner, layer }
    }
}

impl<F> fmt::Debug for ResultLayer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultLayer")
            .field("tool", &self.tool)
            .finish_non_exhaustive()
    }
}

/// A service behind a [`ResultLayer`].
#[derive(Clone, Debug)]
pub struct CheckResult<S, F> {
    inner: S,
    layer: Arc<ResultLayer<F>>,
}

impl<S, F, Req> Service<Req> for CheckResult<S, F>
where
    S: Service<Req, Error: Into<BoxError>>,
    F: Select<S::Response>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResultFuture<S::Future, F>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        ResultFuture::new(self.inner.call(request), self.layer.clone())
    }
}
