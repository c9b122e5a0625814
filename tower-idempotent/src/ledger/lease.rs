//! Until when the request of a claim may leave.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::Failure;

tokio::task_local! {
    static CURRENT: Lease;
}

/// The end of a claim's lease, which moves with each renewal.
///
/// Once it has passed, as after a freeze, an operator may have said that the action did not happen.
/// So every queue between a claim and the downstream checks it before it lets a request go.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Mutex<Instant>>);

impl Lease {
    pub(super) fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(end)))
    }

    pub(super) fn extend(&self, end: Instant) {
        *self.0.lock() = end;
    }

    pub(super) fn scope<T>(&self, poll: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), poll)
    }

    /// That of the claim whose request is being polled.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Whether a request that is still waiting must not leave.
    pub fn has_ended(&self) -> bool {
        Instant::now() >= *self.0.lock()
    }

    /// What such a request fails with.
    pub fn lapsed() -> Failure {
        Failure::retryable("the call's claim in the ledger lapsed while it waited").never_sent()
    }
}
