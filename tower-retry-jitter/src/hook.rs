use std::{fmt, sync::Arc, time::Duration};

use tower_classify::Failure;

/// A decision to try again, as the hook of [`RetryLayer::on_retry`](crate::RetryLayer::on_retry) is
/// told of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Retrying<'a> {
    /// How many attempts have been sent, counting any hedges. It is 1 before the first retry.
    pub attempts: u32,
    /// What the last of them ended in.
    pub failure: &'a Failure,
    /// How long the layer waits before the next.
    pub wait: Duration,
}

#[derive(Clone)]
pub(crate) struct Hook(pub(crate) Arc<dyn Fn(Retrying<'_>) + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}
