//! A client's say over a call that may have an effect.

use std::future;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Failure, mcp::departure::Departure};

/// A write is never dropped, since that would leave doubt: before it is sent it is withdrawn, and
/// afterwards its result is recorded for the client's next try.
#[derive(Default)]
pub(in crate::mcp) struct WriteControl {
    /// The client has gone, or the gateway is going.
    pub(in crate::mcp) abandoned: CancellationToken,
    /// The client has said that it wants the call stopped.
    pub(in crate::mcp) cancelled: CancellationToken,
    attempts: Mutex<Vec<Departure>>,
}

impl WriteControl {
    /// Notes one more attempt, unless the write is no longer wanted.
    pub(super) fn admit(&self, attempt: &Departure) -> Result<(), Failure> {
        if self.cancelled.is_cancelled() || (self.abandoned.is_cancelled() && !self.was_sent()) {
            tracing::debug!("not sending a write that its client has withdrawn");
            return Err(withdrawn());
        }
        self.attempts.lock().push(attempt.clone());
        Ok(())
    }

    /// Waits for the client to leave with nothing sent. Once an attempt has left, the later ones go
    /// too, since they end its doubt.
    pub(in crate::mcp) async fn withdrawal(&self) -> Failure {
        self.abandoned.cancelled().await;
        if self.was_sent() {
            return future::pending().await;
        }
        withdrawn()
    }

    fn was_sent(&self) -> bool {
        self.attempts.lock().iter().any(Departure::has_left)
    }
}

pub(super) fn withdrawn() -> Failure {
    Failure::retryable("the call was withdrawn")
        .never_sent()
        .without_retries()
}
