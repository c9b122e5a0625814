//! Replaying what a run has seen, so that it takes the same way again.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::to_raw_value;
use tower_classify::{Code, Failure, Fingerprint};
use tower_state_store::{Entry, Key};

use crate::{
    Saga,
    records::{CHECKPOINTS, decode, encode},
    stored::Stored,
};

/// What one go at a run has asked for and been told.
#[derive(Default)]
pub(crate) struct Trail {
    uses: HashMap<Option<Fingerprint>, u64>,
    /// Outcomes that must be stored before the run builds on them, in the order in which they came.
    unsaved: BTreeMap<u64, (Key, Entry)>,
    outcomes: u64,
    /// Where each kind of failure was last met.
    failures: HashMap<(Code, String), Key>,
}

/// One use of a name.
pub(crate) struct Place {
    saga: Saga,
    /// `None` if the name has no fingerprint.
    key: Option<Key>,
    /// The outcomes that the run had when it asked for this.
    builds_on: u64,
}

/// What a [`Place`] keeps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Everything,
    /// For a step, whose success is in the ledger.
    Failures,
}

impl Saga {
    /// Does `work` once in the run. When the run is run again, this gives the stored outcome and
    /// never polls `work`.
    ///
    /// It is for work that is safe to repeat but may not give the same answer, or is costly: a crash
    /// in the middle of it does it again. A name that is used twice is two checkpoints, in the order
    /// of the calls. Do not put a step or another checkpoint inside `work`.
    pub fn checkpoint<N, T, Fut>(
        &self,
        name: &N,
        work: Fut,
    ) -> impl Future<Output = Result<T, Failure>> + use<N, T, Fut>
    where
        N: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        self.checkpoint_with(name, |_| work)
    }

    /// As [`checkpoint`](Self::checkpoint), and `start` is only called for new work. It gets a
    /// number for this use of the name, which is the same each time the run is run.
    pub fn checkpoint_with<N, T, F, Fut>(
        &self,
        name: &N,
        start: F,
    ) -> impl Future<Output = Result<T, Failure>> + use<N, T, F, Fut>
    where
        N: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        F: FnOnce(u128) -> Fut,
        Fut: Future<Output = Result<T, Failure>>,
    {
        self.place(Keep::Everything, name)
            .visit(Keep::Everything, start)
    }

    pub(crate) fn place(&self, keep: Keep, name: &(impl Serialize + ?Sized)) -> Place {
        let name = Fingerprint::of(&(keep == Keep::Failures, name)).ok();
        let mut trail = self.0.trail.lock();
        let uses = trail.uses.entry(name).or_default();
        *uses += 1;
        Place {
            saga: self.clone(),
            key: name.map(|name| self.id().key(CHECKPOINTS, &format!("{name}/{uses}"))),
            builds_on: trail.outcomes,
        }
    }

    /// Stores all that the run has seen, except the failure that ends it, which is to be tried again.
    pub(crate) async fn close_trail(&self, failure: Option<&Failure>) -> Result<(), Failure> {
        let last = failure.and_then(|failure| {
            let mut trail = self.0.trail.lock();
            let key = trail.failures.remove(&kind(failure))?;
            trail.unsaved.retain(|_, (other, _)| *other != key);
            Some(key)
        });
        match (failure, last) {
            (None, _) => self.flush(u64::MAX).await,
            (_, Some(key)) => Ok(self.sagas().delete(key).await?),
            (_, None) => Ok(()),
        }
    }

    async fn flush(&self, before: u64) -> Result<(), Failure> {
        let due: Vec<_> = (self.0.trail.lock().unsaved.range(..before))
            .map(|(&order, (key, entry))| (order, *key, entry.clone()))
            .collect();
        let write = |(order, key, entry)| async move {
            // A refusal means that a call beside this one has stored it.
            let _ = self.sagas().insert(key, entry).await?;
            self.0.trail.lock().unsaved.remove(&order);
            Ok::<_, Failure>(())
        };
        try_join_all(due.into_iter().map(write)).await.map(drop)
    }
}

impl Place {
    pub(crate) async fn visit<T, Fut>(
        self,
        keep: Keep,
        start: impl FnOnce(u128) -> Fut,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        let key = self.key.ok_or_else(|| no_json("name"))?;
        let outcome = self.replay_or_do(key, keep, start).await;
        if let Err(failure) = &outcome {
            self.saga.0.trail.lock().failures.insert(kind(failure), key);
        }
        outcome
    }

    async fn replay_or_do<T, Fut>(
        &self,
        key: Key,
        keep: Keep,
        start: impl FnOnce(u128) -> Fut,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        let saga = &self.saga;
        saga.may_replay()?;
        if let Some(record) = saga.sagas().get(key).await? {
            return decode::<Stored<T>>(&record)?.into();
        }
        if keep == Keep::Everything {
            saga.check().await?;
        }
        saga.flush(self.builds_on).await?;

        let outcome = start(key.id).await;
        if keep == Keep::Failures && outcome.is_ok() {
            return outcome;
        }
        let json = to_raw_value(&Stored::from(&outcome)).map_err(|_| no_json("value"))?;
        let entry = encode(&json);
        let is_due = match saga.save().await {
            // The run has passed from this process, and may have been released.
            Err(failure) if failure.code() == Code::RunStopped => return outcome,
            // A failure waits until the run goes on from it. Until then, a resume tries again.
            saved => saved.is_ok() && outcome.is_ok(),
        };
        if is_due && saga.sagas().insert(key, entry.clone()).await.is_ok() {
            return outcome;
        }
        let mut trail = saga.0.trail.lock();
        let order = trail.outcomes;
        trail.outcomes += 1;
        trail.unsaved.insert(order, (key, entry));
        outcome
    }
}

fn kind(failure: &Failure) -> (Code, String) {
    (failure.code(), failure.message().to_owned())
}

fn no_json(part: &str) -> Failure {
    Failure::fatal(format!("a checkpoint's {part} cannot be written as JSON"))
}
