use std::fmt;

use tower_classify::{Effect, Failure};

/// What the layer needs to know about a protocol. `()` clones requests and takes them for writes.
///
/// A strategy is cloned for each call, so keep it small.
///
/// ```
/// use tower_classify::{Effect, Failure};
/// use tower_retry_jitter::{RetryLayer, Strategy};
///
/// #[derive(Clone)]
/// struct Query { text: String, attempt: u32 }
/// struct Rows { busy: bool }
///
/// #[derive(Clone)]
/// struct Sql;
///
/// impl Strategy<Query, Rows> for Sql {
///     fn effect(&self, query: &Query) -> Effect {
///         if query.text.starts_with("SELECT") { Effect::Read } else { Effect::Write }
///     }
///     fn clone_request(&self, query: &Query) -> Option<Query> {
///         Some(query.clone())
///     }
///     fn failure_of(&self, rows: &Rows) -> Option<Failure> {
///         rows.busy.then(|| Failure::retryable("the database is busy"))
///     }
///     fn on_retry(&self, query: &mut Query, attempt: u32) {
///         query.attempt = attempt;
///     }
/// }
///
/// let layer = RetryLayer::new().strategy(Sql);
/// ```
#[diagnostic::on_unimplemented(
    message = "the request `{Request}` must be `Clone` to be retried, or have a `Strategy` that copies it",
    note = "for HTTP or gRPC, use `RetryLayer::http()` or `RetryLayer::grpc()`"
)]
pub trait Strategy<Request, Response> {
    /// What repeating `request` would do. [`RetryLayer::effect`](crate::RetryLayer::effect)
    /// overrides it.
    fn effect(&self, _request: &Request) -> Effect {
        Effect::Write
    }

    /// A copy for a later attempt, or `None` if `request` can be sent only once.
    fn clone_request(&self, request: &Request) -> Option<Request>;

    /// The failure that an `Ok` response amounts to, if any.
    ///
    /// If no attempt follows, the caller gets that response as it came. The exception is a call that
    /// an earlier attempt left in doubt: the response cannot say so, and the call ends as `Err`.
    fn failure_of(&self, _response: &Response) -> Option<Failure> {
        None
    }

    /// Called just before each retry or hedge is sent, with the attempt's number, from 2.
    fn on_retry(&self, _request: &mut Request, _attempt: u32) {}

    /// Called on a failed `Ok` response that is handed on after this layer has done its part.
    ///
    /// Where such layers may nest, mark the response here, and have
    /// [`failure_of`](Self::failure_of) read the mark as [`Failure::without_retries`].
    fn on_give_up(&self, _response: &mut Response) {}

    /// Called on a response that has not failed so far, if an earlier attempt left a doubt.
    #[doc(hidden)]
    fn keep_doubt(&self, _response: &mut Response) {}
}

#[diagnostic::do_not_recommend]
impl<Request: Clone, Response> Strategy<Request, Response> for () {
    fn clone_request(&self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

/// The strategy of [`RetryLayer::effect_of`](crate::RetryLayer::effect_of).
#[derive(Clone)]
pub struct EffectOf<F>(pub(crate) F);

impl<Request, Response, F> Strategy<Request, Response> for EffectOf<F>
where
    Request: Clone,
    F: Fn(&Request) -> Effect,
{
    fn effect(&self, request: &Request) -> Effect {
        (self.0)(request)
    }

    fn clone_request(&self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

impl<F> fmt::Debug for EffectOf<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EffectOf").finish_non_exhaustive()
    }
}
