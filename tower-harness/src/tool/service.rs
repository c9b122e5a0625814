use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tower::{Service, util::BoxCloneSyncService};
use tower_idempotent::Lease;

use super::{Tool, ToolError, classifier::Classifier};
use crate::{Failure, Invocation, ToolOutput, tool::Spec};

/// The innermost service: hands a call to its tool, and gives whatever goes wrong a class.
pub(crate) struct ToolService {
    shared: Arc<Shared>,
    /// Made when it is first polled, since a clone that is kept for a retry seldom is.
    inner: Option<Inner>,
}

type Inner = BoxCloneSyncService<Invocation, Value, ToolError>;

struct Shared {
    tool: Inner,
    key_argument: Option<String>,
    classifier: Classifier,
}

impl ToolService {
    pub(crate) fn new(tool: &Tool, spec: &Spec) -> Self {
        let shared = Arc::new(Shared {
            tool: tool.service.clone(),
            key_argument: spec.policy.key_argument.clone(),
            classifier: Classifier::new(tool, &spec.policy),
        });
        Self {
            shared,
            inner: None,
        }
    }

    fn inner(&mut self) -> &mut Inner {
        self.inner.get_or_insert_with(|| self.shared.tool.clone())
    }
}

impl Clone for ToolService {
    fn clone(&self) -> Self {
        let shared = self.shared.clone();
        Self {
            shared,
            inner: None,
        }
    }
}

impl Service<Invocation> for ToolService {
    type Response = ToolOutput;
    type Error = Failure;
    type Future = ToolFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner().poll_ready(cx).map_err(|error| {
            Failure::retryable("the tool could not take a call")
                .never_sent()
                .with_source(error.0)
        })
    }

    fn call(&mut self, mut call: Invocation) -> ToolFuture {
        if let (Some(argument), Some(key)) = (&self.shared.key_argument, call.key) {
            call.parts_mut().arguments[argument] = key.to_string().into();
        }
        let inner = if Lease::current().is_some_and(|lease| lease.has_ended()) {
            let refusal = std::future::ready(Err(Lease::lapsed().into()));
            Some(Box::pin(refusal) as BoxFuture<'static, _>)
        } else {
            catch_unwind(AssertUnwindSafe(|| self.inner().call(call))).ok()
        };
        ToolFuture {
            inner,
            shared: self.shared.clone(),
        }
    }
}

/// A panic ends one call, so that the calls beside it still get their answers.
pub(crate) struct ToolFuture {
    /// `None` if the tool panicked when it was called.
    inner: Option<BoxFuture<'static, Result<Value, ToolError>>>,
    shared: Arc<Shared>,
}

impl Future for ToolFuture {
    type Output = Result<ToolOutput, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let inner = self.inner.as_mut();
        let poll =
            inner.and_then(|inner| catch_unwind(AssertUnwindSafe(|| inner.poll_unpin(cx))).ok());
        Poll::Ready(match poll {
            Some(poll) => ready!(poll)
                .map(ToolOutput::new)
                .map_err(|error| self.shared.classifier.classify(error)),
            None => Err(Failure::ambiguous("the tool crashed").without_retries()),
        })
    }
}
