//! How much the gateway holds for one server. Where callers share it, each has as much.

use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;
use tower_classify::warning::WarningLimit;

use crate::{mcp::weight::weight, shares::Shares};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A part of an allowance, which is given back when this is dropped.
pub(in crate::mcp) type Room = OwnedSemaphorePermit;

pub(super) struct Allowances {
    requests: Shares,
    notifications: Shares,
    questions: Shares,
    answers: Shares,
    warnings: WarningLimit,
}

impl Default for Allowances {
    fn default() -> Self {
        Self {
            requests: Shares::of_size(256),
            notifications: Shares::of_size(4 << 20),
            questions: Shares::of_size(16 << 20),
            answers: Shares::of_size(16 << 20),
            warnings: WarningLimit::per_minute(3),
        }
    }
}

// A message that outweighs a whole allowance takes all of it, so that it can pass while it is alone.
impl Allowances {
    /// Waits until the caller may have one more request in flight.
    pub(super) async fn request(&self, caller: Option<&str>) -> Room {
        self.requests.take(caller).await
    }

    /// For progress or a log message, until its client has taken it.
    pub(super) fn notification(&self, caller: Option<&str>, it: &impl Serialize) -> Option<Room> {
        let room = (self.notifications).try_take(caller, weight(it).min(4 * MIB));
        room.or_else(|| self.warn("notifications wait for a client, so some are left out"))
    }

    /// For a question, until it is answered. There is room for 256.
    pub(super) fn question(&self, caller: Option<&str>, it: &impl Serialize) -> Option<Room> {
        let room = (self.questions).try_take(caller, weight(it).clamp(64 * KIB, 16 * MIB));
        room.or_else(|| self.warn("questions wait for a client, so more are refused"))
    }

    /// For an answer to the server's own request, until it is written. There is room for 4,096.
    pub(super) fn answer(&self, it: &impl Serialize) -> Option<Room> {
        let room = (self.answers).try_take(None, weight(it).clamp(4 * KIB, 4 * MIB));
        room.or_else(|| self.warn("answers wait for it to read them, so more are left out"))
    }

    fn warn(&self, what: &str) -> Option<Room> {
        if let Some(suppressed) = self.warnings.admit() {
            tracing::warn!(suppressed, "too many {what}");
        }
        None
    }
}
