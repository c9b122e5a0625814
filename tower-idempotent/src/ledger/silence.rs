//! Owners that have fallen silent.
//!
//! Nobody can tell a dead owner from a frozen one, and for two things nobody has to: a resend with the
//! same key, and believing "applied". So a claim that has either is in doubt after a short silence.
//! Its owner may go on sending until its lease ends, and only from then can "not applied" count.

use std::time::Duration;

use tower_state_store::{Version, Written};

use super::{Doubt, Found, Ledger};
use crate::{
    LedgerError,
    body::{StoredAction, millis},
    schedule::Age,
};

/// Long enough for a busy store, and short enough that a repeat is answered within 5 s.
const LEAST_SILENCE: Duration = Duration::from_secs(3);

/// The bit in which a record's version changes when it is marked as abandoned. Its owner takes such a
/// version for [one of its own](super::write::Fence), and can still record a late answer.
pub(crate) const MARKED: u64 = 1 << 63;

impl Found {
    /// How long it is until "not applied" counts.
    pub(crate) fn unsettled(&self, settling_time: Duration) -> Duration {
        (settling_time.saturating_add(self.lease_left())).saturating_sub(self.settled)
    }

    /// For how long a silent owner may still be sending.
    pub(super) fn lease_left(&self) -> Duration {
        Duration::from_millis(self.body.lease_left_ms.unwrap_or(0))
    }

    /// Whether its lease has ended, and the store still has it as running.
    pub(super) fn is_abandoned(&self) -> bool {
        self.body.doubt == Doubt::Untold && self.lease_left().is_zero()
    }

    pub(super) fn age(&self, settling_time: Duration) -> Age {
        let has_settled = self.unsettled(settling_time).is_zero();
        Age {
            open: self.open,
            settled: has_settled.then(|| self.settled - settling_time),
        }
    }
}

impl Ledger {
    /// How long the owner of `action` may be silent, if that is less than its lease.
    pub(super) fn silence_ms(&self, action: &StoredAction) -> Option<u64> {
        let silence = (self.0.lease / 10).max(LEAST_SILENCE);
        let is_recoverable = action.status_check || action.resend_ms.is_some();
        (is_recoverable && action.heartbeat_ms.is_none() && silence < self.0.lease)
            .then(|| millis(silence))
    }

    /// Stores an [abandoned](Found::is_abandoned) claim as the doubt that it is, so that subscribers
    /// hear of it once. It keeps its age.
    pub(super) async fn mark_abandoned(&self, found: &mut Found) -> Result<(), LedgerError> {
        self.announce(found.key, &mut found.body).await?;
        found.body.aged_ms = Some(millis(found.settled));
        let version = Version(found.version.0 ^ MARKED);
        let entry = found.body.entry(version);
        found.body.aged_ms = None;
        if let Written::Stored { .. } = self.store().swap(found.key, found.version, entry).await? {
            tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "marked a claim whose owner has gone");
            found.version = version;
            self.warn_of_doubt(found.key, &found.body);
        }
        Ok(())
    }
}
