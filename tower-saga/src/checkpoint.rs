//! Replaying what a run has seen, so that it takes the same way again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::to_raw_value;
use tokio::time::Instant;
use tower_classify::{Code, Failure, Fingerprint};
use tower_deadline::within;
use tower_idempotent::{LedgerError, until};
use tower_state_store::{
    Entry, Key, Store,
    records::{decode, encode},
};

use crate::{
    RunStatus, grace::in_grace, lease::Lease, store::CHECKPOINTS, stored_outcome::StoredOutcome,
};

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
    /// The calls that came back awaiting a person. Only a finished run replays those.
    waits: Vec<(Key, Entry)>,
}

impl Seen {
    fn put_off(&mut self, key: Key, entry: Entry) {
        self.unsaved.insert(self.outcomes, (key, entry));
        self.outcomes += 1;
    }

    fn keep_waits(&mut self) {
        for (key, entry) in std::mem::take(&mut self.waits) {
            self.put_off(key, entry);
        }
    }
}

/// One use of a name.
pub(crate) struct Checkpoint {
    /// `None` if the name has no fingerprint.
    key: Option<Key>,
    keep: Keep,
    /// The outcomes that the run had when it asked for this.
    builds_on: u64,
    /// When to stop waiting for the store, if sooner than the deadline.
    limit: Option<Instant>,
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
    pub(crate) fn next(
        &self,
        keep: Keep,
        name: &(impl Serialize + ?Sized),
        limit: Option<Instant>,
    ) -> Checkpoint {
        let name = Fingerprint::of(&(keep == Keep::Failures, name)).ok();
        let mut seen = self.seen.lock();
        let uses = seen.uses.entry(name).or_default();
        *uses += 1;
        Checkpoint {
            key: name.map(|name| self.lease.id.key(CHECKPOINTS, &format!("{name}/{uses}"))),
            keep,
            builds_on: seen.outcomes,
            limit,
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
        let outcome = match until(at.limit, within(self.replay(key, &at))).await {
            Ok(Ok(Some(outcome))) => outcome.inspect(|_| self.lease.pass_checkpoint()),
            Ok(Ok(None)) => {
                let outcome = (start(key.id).await).inspect(|_| self.lease.pass_checkpoint());
                let stored = (at.keep == Keep::Everything || outcome.is_err())
                    .then(|| to_raw_value(&StoredOutcome::from(&outcome)));
                if let Some(json) = stored.transpose().map_err(|_| no_json("value"))? {
                    self.store(key, encode(&json), outcome.as_ref().err(), at.limit)
                        .await;
                }
                outcome
            }
            // These are not the step's outcome, so they must not make the run forget that.
            Ok(Err(failure)) => return Err(failure),
            Err(expired) => return Err(expired.into()),
        };
        outcome.map_err(|failure| failure.at_step(key.id))
    }

    /// The stored outcome, or `None` once all is ready for the work to begin.
    async fn replay<T: DeserializeOwned>(
        &self,
        key: Key,
        at: &Checkpoint,
    ) -> Result<Option<Result<T, Failure>>, Failure> {
        let lease = &self.lease;
        lease.may_replay()?;
        if let Some(record) = lease
            .store
            .records
            .get(key)
            .await
            .map_err(LedgerError::from)?
        {
            let outcome: Result<T, _> = decode::<StoredOutcome<T>>(&record)
                .map_err(LedgerError::from)?
                .into();
            let was_wait = outcome.as_ref().is_err_and(Failure::awaits_person);
            if !was_wait || lease.opened.status == RunStatus::Finished {
                tracing::debug!(run = lease.id.run, "replayed a checkpoint");
                return Ok(Some(outcome));
            }
            drop(outcome);
            lease.store.delete(key).await?;
        }
        if at.keep == Keep::Everything {
            lease.check().await?;
        }
        self.flush(at.builds_on).await?;
        Ok(None)
    }

    /// Stores a success now if it can. A failure waits until the run goes on from it, so that until
    /// then a resume tries again.
    async fn store(
        &self,
        key: Key,
        entry: Entry,
        failure: Option<&Failure>,
        limit: Option<Instant>,
    ) {
        if failure.is_some_and(Failure::awaits_person) {
            return self.seen.lock().waits.push((key, entry));
        }
        let save = async {
            self.lease.save().await?;
            let insert = || self.lease.store.records.insert(key, entry.clone());
            Ok::<_, Failure>(failure.is_none() && insert().await.is_ok())
        };
        match in_grace(limit, save).await {
            Some(Ok(true)) => {}
            // The run has passed from this process, and may have been released.
            Some(Err(failure)) if failure.code() == Code::RunStopped => {}
            _ => self.seen.lock().put_off(key, entry),
        }
    }

    /// Stores all that a finished run has seen, or forgets the failure that ends this go, which is to
    /// be tried again.
    pub(crate) async fn close(&self, failure: Option<&Failure>) -> Result<(), LedgerError> {
        let Some(failure) = failure else {
            self.seen.lock().keep_waits();
            return self.flush(u64::MAX).await;
        };
        match failure.step().filter(|_| !failure.awaits_person()) {
            Some(id) => {
                self.lease
                    .store
                    .delete(Key {
                        id,
                        ..self.lease.id.key(CHECKPOINTS, "")
                    })
                    .await
            }
            None => Ok(()),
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

fn no_json(part: &str) -> Failure {
    Failure::fatal(format!("a checkpoint's {part} cannot be written as JSON"))
}
