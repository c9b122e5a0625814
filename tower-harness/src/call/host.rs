//! Calls from another language, whose tools go on when their futures are dropped.

use std::{any::Any, sync::Arc};

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{Failure, ToolCall, ToolError};

/// What an attempt gave after its time had run out, or `None` if it was stopped.
pub type LateResult = Option<Result<Value, ToolError>>;

/// The other language's side of one call. Its tools get it as the call's attachment.
pub trait Host: Any + Send + Sync {
    /// Whether the caller no longer waits for the answer.
    fn has_left(&self) -> bool;

    /// Ends when the caller leaves, with the failure for a write that is still queued.
    fn departure(&self) -> BoxFuture<'static, Failure>;

    /// The end of an attempt that was dropped and may still be running, if there is one.
    ///
    /// The call keeps its claim until then, so no process sends the action again, and the result is
    /// recorded like any other. Meanwhile the host may answer its caller with `failure`.
    fn late_result(&self, failure: &Failure) -> Option<BoxFuture<'static, LateResult>>;

    /// Whether the last value only describes a result that has no JSON form. It is never replayed.
    fn gave_description(&self) -> bool;
}

impl ToolCall {
    /// `has_attachment` says whether the tool goes by something that only this caller has, as with
    /// [`with_attachment`](Self::with_attachment).
    #[doc(hidden)]
    pub fn hosted_by(mut self, host: impl Host, has_attachment: bool) -> Self {
        let (host, context) = (Arc::new(host), &mut self.context);
        let (asked, awaited) = (host.clone(), host.clone());
        context.is_withdrawn = Some(Arc::new(move || asked.has_left()));
        context.withdrawal = Some(Arc::new(move || awaited.departure()));
        context.attachment = Some(host.clone());
        context.needs_attachment = has_attachment;
        context.host = Some(host);
        self
    }
}
