//! Whether a server that has both is spoken to in 2026-07-28, or after a handshake.
//!
//! Its tools may work in only one of the two: Python's `ctx.elicit()` needs a handshake, and a tool
//! that answers `input_required` needs 2026-07-28. So a server gets what its clients would give it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;

use super::{Connection, Endpoint, Upstream};

#[derive(Default)]
pub(super) struct Era {
    /// Cancelled once the handshake is preferred, which is then for good.
    pub(super) handshake: CancellationToken,
    has_served: AtomicBool,
}

impl Upstream {
    /// Notes a client with a handshake. A child must be started again to change its version, so one
    /// that may hold a client's state is left as it is.
    pub(in crate::mcp) fn expect_older_client(&self) {
        if matches!(self.endpoint, Endpoint::Remote(_)) || !self.era.has_served.load(Relaxed) {
            self.era.handshake.cancel();
        }
    }

    pub(in crate::mcp) fn prefers_handshake(&self) -> bool {
        self.era.handshake.is_cancelled()
    }

    pub(super) fn note_request(&self, is_modern: bool) {
        if !is_modern {
            self.expect_older_client();
        }
        self.era.has_served.store(true, Relaxed);
    }

    /// Whether requests may still use `connection`.
    pub(super) fn is_current(&self, connection: &Connection) -> bool {
        let is_superseded = connection.is_provisional && self.prefers_handshake();
        !is_superseded && !connection.closed.is_cancelled()
    }
}
