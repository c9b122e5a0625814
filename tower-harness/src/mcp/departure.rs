//! Settles whether a request leaves the process or is taken back.
//!
//! Suppose that a server stops reading, and a refund waits behind other lines until its caller gives
//! up. Sent an hour later, it would be an effect that nobody expects. So the caller and the transport
//! share a [`Departure`], and whichever of them acts on it first decides.

use std::{io, sync::Arc, task::Poll};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tower_idempotent::Lease;

/// It travels to the transport as an extension of its request.
#[derive(Clone, Default)]
pub(super) struct Departure {
    stage: Arc<Mutex<Stage>>,
    deadline: Option<Instant>,
    lease: Option<Lease>,
    withdrawn: CancellationToken,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Waiting,
    Left,
    Withdrawn,
}

impl Departure {
    /// For a request that may leave only before the current deadline, and while its claim lasts.
    pub(super) fn of_current_call() -> Self {
        Self {
            deadline: tower_deadline::current(),
            lease: Lease::current(),
            ..Self::default()
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        *self.stage.lock() == Stage::Waiting
    }

    pub(super) fn has_left(&self) -> bool {
        *self.stage.lock() == Stage::Left
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn has_lapsed(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::has_ended)
    }

    /// Takes the request back. True if no byte of it has left, and then none ever will.
    pub(super) fn withdraw(&self) -> bool {
        let mut stage = self.stage.lock();
        if *stage == Stage::Left {
            return false;
        }
        *stage = Stage::Withdrawn;
        self.withdrawn.cancel();
        true
    }

    /// Calls `begin`, unless the request is withdrawn or too late. It has left once that succeeds.
    ///
    /// The lock is held meanwhile, so that no withdrawal comes between the check and the first byte.
    pub(super) fn poll_leave<T>(
        &self,
        begin: impl FnOnce() -> Poll<io::Result<T>>,
    ) -> Poll<Option<io::Result<T>>> {
        let mut stage = self.stage.lock();
        if *stage == Stage::Withdrawn || self.is_overdue() || self.has_lapsed() {
            return Poll::Ready(None);
        }
        let begun = begin();
        if let Poll::Ready(Ok(_)) = begun {
            *stage = Stage::Left;
        }
        begun.map(Some)
    }

    /// Like `poll_leave`, for a transport that takes a request whole and at once.
    pub(super) fn leave(&self) -> bool {
        let left = self.poll_leave(|| Poll::Ready(Ok(())));
        matches!(left, Poll::Ready(Some(_)))
    }

    /// Ends `sending` at a withdrawal, so that nothing is kept for a peer that may never read.
    pub(super) async fn unless_withdrawn(
        self,
        sending: impl Future<Output = io::Result<()>>,
    ) -> io::Result<()> {
        let sent = self.withdrawn.run_until_cancelled(sending).await;
        sent.unwrap_or_else(|| Err(withdrawn()))
    }
}

/// What a transport tells rmcp of a request that it did not send. rmcp then forgets the request.
pub(super) fn withdrawn() -> io::Error {
    io::Error::other("the request was withdrawn")
}
