//! Replaying what a run has seen, so that it takes the same way again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::to_raw_value;
use tower_classify::{Code, Failure, Fingerprint};
use tower_idempotent::LedgerError;
use tower_state_store::{
    Entry, Key, Store,
    records::{decode, encode},
};

use crate::{lease::Lease, store::CHECKPOINTS, stored_outcome::StoredOutcome};

/// What one go at a run has asked for and been told.
pub(crate) struct Checkpoints {
    lease: Arc<Lease>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    uses: HashMap<Option<Fingerprint>, u64>,
    /// Outcomes that must be stored before the run builds on them, in the order in which they came.
    unsaved: BTreeMap<u64, (Key, Entry)>,
    outcomes: u64,
    /// Where each kind of failure was last met.
    failures: HashMap<(Code, String), Key>,
}

/// One use of a name.
pub(crate) struct Checkpoint {
    /// `None` if the name has no fingerprint.
    key: Option<Key>,
    keep: Keep,
    /// The outcomes that the run had when it asked for this.
    builds_on: u64,
}

/// What a [`Checkpoint`] keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Everything,
    /// For a step, whose success is in the ledger.
    Failures,
}

impl Checkpoints {
    pub(crate) fn new(lease: Arc<Lease>) -> Self {
        let seen = Mutex::default();
        Self { lease, seen }
    }

    /// The next use of `name`.
    pub(crate) fn next(&self, keep: Keep, name: &(impl Serialize + ?Sized)) -> Checkpoint {
        let name = Fingerprint::of(&(keep == Keep::Failures, name)).ok();
        let mut seen = self.seen.lock();
        let uses = seen.uses.entry(name).or_default();
        *uses += 1;
        Checkpoint {
            key: name.map(|name| self.lease.id.key(CHECKPOINTS, &format!("{name}/{uses}"))),
            keep,
            builds_on: seen.outcomes,
        }
    }

    /// Gives the checkpoint's stored outcome, or else that of the work that `start` begins.
    pub(crate) async fn visit<T, Fut>(
        &self,
        at: Checkpoint,
        start: impl FnOnce(u128) -> Fut,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        let key = at.key.ok_or_else(|| no_json("name"))?;
        let outcome = self.replay_or_do(key, at, start).await;
        if let Err(failure) = &outcome {
            self.seen.lock().failures.insert(kind(failure), key);
        }
        outcome
    }

    async fn replay_or_do<T, Fut>(
        &self,
        key: Key,
        at: Checkpoint,
        start: impl FnOnce(u128) -> Fut,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        let (lease, records) = (&self.lease, &self.lease.store.records);
        lease.may_replay()?;
        if let Some(record) = records.get(key).await.map_err(LedgerError::from)? {
            tracing::debug!(run = lease.id.run, "replayed a checkpoint");
            return decode::<StoredOutcome<T>>(&record)
                .map_err(LedgerError::from)?
                .into();
        }
        if at.keep == Keep::Everything {
            lease.check().await?;
        }
        self.flush(at.builds_on).await?;

        let outcome = start(key.id).await;
        if at.keep == Keep::Failures && outcome.is_ok() {
            return outcome;
        }
        let json = to_raw_value(&StoredOutcome::from(&outcome)).map_err(|_| no_json("value"))?;
        let entry = encode(&json);
        let is_due = match lease.save().await {
            // The run has passed from this process, and may have been released.
            Err(failure) if failure.code() == Code::RunStopped => return outcome,
            // A failure waits until the run goes on from it. Until then, a resume tries again.
            saved => saved.is_ok() && outcome.is_ok(),
        };
        if is_due && records.insert(key, entry.clone()).await.is_ok() {
            return outcome;
        }
        let mut seen = self.seen.lock();
        let order = seen.outcomes;
        seen.outcomes += 1;
        seen.unsaved.insert(order, (key, entry));
        outcome
    }

    /// Stores all that the run has seen, except the failure that ends it, which is to be tried again.
    pub(crate) async fn close(&self, failure: Option<&Failure>) -> Result<(), LedgerError> {
        let last = failure.and_then(|failure| {
            let mut seen = self.seen.lock();
            let key = seen.failures.remove(&kind(failure))?;
            seen.unsaved.retain(|_, (other, _)| *other != key);
            Some(key)
        });
        match (failure, last) {
            (None, _) => self.flush(u64::MAX).await,
            (_, Some(key)) => self.lease.store.delete(key).await,
            (_, None) => Ok(()),
        }
    }

    async fn flush(&self, before: u64) -> Result<(), LedgerError> {
        let due: Vec<_> = (self.seen.lock().unsaved.range(..before))
            .map(|(&order, (key, entry))| (order, *key, entry.clone()))
            .collect();
        let write = |(order, key, entry)| async move {
            // A refusal means that a call beside this one has stored it.
            let _ = self.lease.store.records.insert(key, entry).await?;
            self.seen.lock().unsaved.remove(&order);
            Ok(())
        };
        try_join_all(due.into_iter().map(write)).await.map(drop)
    }
}

fn kind(failure: &Failure) -> (Code, String) {
    (failure.code(), failure.message().to_owned())
}

fn no_json(part: &str) -> Failure {
    Failure::fatal(format!("a checkpoint's {part} cannot be written as JSON"))
}
