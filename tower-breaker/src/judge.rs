use std::fmt;

use tower_classify::Failure;

use crate::permit::Permit;

/// Finds the failure in an `Ok` response. `()` finds none.
///
/// The breaker counts the failure, and the caller gets the response as it came.
pub trait Judge<Response> {
    /// The failure that `response` amounts to, if any.
    fn failure_of(&self, response: &Response) -> Option<Failure>;

    /// May take over the report of a response that has not failed so far.
    #[doc(hidden)]
    fn postpone(&self, _response: &mut Response, _permit: &mut Permit) {}
}

impl<Response> Judge<Response> for () {
    fn failure_of(&self, _: &Response) -> Option<Failure> {
        None
    }
}

/// The judge of [`BreakerLayer::failure_of`](crate::BreakerLayer::failure_of).
#[derive(Clone)]
pub struct FailureOf<F>(pub(crate) F);

impl<Response, F: Fn(&Response) -> Option<Failure>> Judge<Response> for FailureOf<F> {
    fn failure_of(&self, response: &Response) -> Option<Failure> {
        (self.0)(response)
    }
}

impl<F> fmt::Debug for FailureOf<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailureOf").finish_non_exhaustive()
    }
}
