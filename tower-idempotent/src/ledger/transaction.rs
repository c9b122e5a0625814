//! Claims that end inside a database transaction of their owner's.
//!
//! Such a claim is written once, and the transaction can commit only while it is unchanged. So
//! whoever removes it knows that the action did not happen and never will.
//!
//! Its owner shows that it is alive in another record, a heartbeat. Renewing the claim itself would
//! wait on the transaction's lock, and at a stricter isolation level would make it fail.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::time::sleep;
use tower_classify::Class;
use tower_state_store::{Key, StoreError, SwapStatement, Version, records};

use super::{Claim, Found, Ledger};
use crate::{
    LedgerError, Status,
    body::{Body, Json, StoredAction, millis},
};

/// Short, since an owner that is wrongly taken for dead only loses its work.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
/// How long the claim of a dead owner is kept, if no repeat comes.
const CLAIM_LIFE: Duration = Duration::from_hours(24);

/// What a transaction needs to end a claim.
pub(crate) struct Delegation {
    pub(crate) ledger: Ledger,
    pub(crate) key: Key,
    pub(crate) version: Version,
    body: Box<Body>,
}

fn heartbeat_key(claim: Key, attempt: u64) -> Key {
    Key {
        space: "ledger_heartbeat",
        id: claim.id ^ u128::from(attempt),
        ..claim
    }
}

impl Ledger {
    pub(crate) fn swap_statement(&self) -> Result<Arc<dyn SwapStatement>, LedgerError> {
        self.store().swap_statement().ok_or_else(|| {
            let message = "a record can be completed in a transaction only if it is in that \
                           transaction's database: give the ledger a `PostgresStore` there";
            StoreError::Config(message.into()).into()
        })
    }

    fn silence(&self) -> Duration {
        self.0.lease.min(LONGEST_SILENCE)
    }

    /// Makes the action's claim one that a transaction ends.
    pub(crate) fn bind_to_transaction(&self, action: &mut StoredAction) {
        action.lease_ms = millis(CLAIM_LIFE);
        action.heartbeat_ms = Some(millis(self.silence()));
    }

    pub(crate) async fn has_heartbeat(&self, found: &Found) -> Result<bool, LedgerError> {
        let key = heartbeat_key(found.key, found.body.attempt);
        self.in_time(async { Ok(self.fetch(key).await?.is_some()) })
            .await
    }
}

impl Found {
    /// Whether it is a transaction's claim, and so old that its owner must have a heartbeat.
    pub(crate) fn may_be_abandoned(&self) -> bool {
        let is_overdue = |limit| millis(self.quiet) >= limit;
        self.body.state == Status::Running && self.body.action.heartbeat_ms.is_some_and(is_overdue)
    }
}

impl Claim<'_> {
    /// Takes the place of `sending`: however the claim is dropped, it leaves no doubt.
    pub(crate) fn delegate(&self, ledger: &Ledger) -> Delegation {
        tracing::debug!(record = %self.fence.key, tool = &*self.body.action.tool, "claimed the action for a transaction");
        Delegation {
            ledger: ledger.clone(),
            key: self.fence.key,
            version: self.fence.expected,
            body: self.body.clone(),
        }
    }

    /// Lets go of a claim that its transaction has ended.
    pub(crate) fn forget(&mut self) {
        self.outcome = None;
    }

    /// Removes the claim, unless a transaction has ended it. A commit that is on its way holds the
    /// record's lock, and so comes first.
    pub(crate) async fn withdraw(&mut self) {
        self.end(Err(Class::Retryable)).await;
    }
}

impl Delegation {
    /// The statement's parameter that records `result`, and the version that the record then has.
    pub(crate) fn success(
        &self,
        swap: &dyn SwapStatement,
        result: Option<Json>,
    ) -> (String, Version) {
        let (mut body, version) = (self.body.clone(), Version::fresh());
        body.succeed(result);
        let entry = body.entry(version);
        let parameter = swap.parameter(self.key, self.version, entry, LONGEST_SILENCE);
        (parameter, version)
    }

    /// The version that the record has now.
    pub(crate) async fn look(&self) -> Result<Option<Version>, LedgerError> {
        let record = async { Ok(self.ledger.fetch(self.key).await?) };
        let record = self.ledger.in_time(record).await?;
        Ok(record.map(|record| record.entry.version))
    }

    pub(crate) async fn keep_alive(&self) -> Infallible {
        let (store, silence) = (self.ledger.store(), self.ledger.silence());
        let key = heartbeat_key(self.key, self.body.attempt);
        loop {
            sleep(silence / 3).await;
            let beat = |_: Option<&_>| {
                Ok::<_, StoreError>((Some(records::encode(&()).expires_in(silence)), ()))
            };
            if let Err(error) = records::update_from(store, key, None, beat).await {
                tracing::debug!(record = %self.key, %error, "a heartbeat was not stored");
            }
        }
    }
}
