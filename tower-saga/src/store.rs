//! Where runs are kept: beside the ledger's records, in its store.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use serde::Serialize;
use tower_idempotent::{Ledger, LedgerError};
use tower_state_store::{
    Bounded, Entry, Filter, Key, Record, Retrying, Store, Written,
    records::{self, MAX_PAGE, encode},
};

use crate::{RunId, RunStatus, run::StoredRun};

pub(crate) const RUNS: &str = "saga";
pub(crate) const STEPS: &str = "saga_step";
pub(crate) const CHECKPOINTS: &str = "saga_checkpoint";
pub(crate) const OPEN: &str = "open";

#[derive(Clone)]
pub(crate) struct RunStore {
    pub(crate) ledger: Ledger,
    pub(crate) records: Bounded,
}

impl RunStore {
    pub(crate) fn new(ledger: Ledger) -> Self {
        let records = Bounded::new(Arc::new(Retrying::new(ledger.shared_store().clone())));
        Self { ledger, records }
    }

    /// Gives a record another body for the same lifetime. Says whether it was still as it was read.
    pub(crate) async fn rewrite(
        &self,
        old: &Record,
        body: &impl Serialize,
    ) -> Result<bool, LedgerError> {
        let entry = encode(body).expires_in(old.entry.ttl);
        let written = self.records.swap(old.key, old.entry.version, entry).await?;
        Ok(matches!(written, Written::Stored { .. }))
    }

    pub(crate) async fn delete(&self, key: Key) -> Result<(), LedgerError> {
        self.expire(key, self.records.get(key).await?, Duration::ZERO)
            .await
    }

    pub(crate) async fn expire(
        &self,
        key: Key,
        read: Option<Record>,
        ttl: Duration,
    ) -> Result<(), LedgerError> {
        records::update_from(&self.records, key, read, |record| {
            let same = record.map(|it| Entry::new(it.entry.format, it.entry.body.clone()));
            Ok((same.map(|entry| entry.expires_in(ttl)), ()))
        })
        .await
    }

    /// Lets a record expire with its run, if that has ended and may have been released without it.
    pub(crate) async fn expire_with_run(&self, id: &RunId, key: Key) -> Result<(), LedgerError> {
        let ttl = match self.records.get(id.key(RUNS, "")).await? {
            Some(run) if !StoredRun::read(&run)?.status.has_ended() => return Ok(()),
            Some(run) => (run.entry.ttl).map_or(self.ledger.retention_time(), |ttl| {
                ttl.saturating_sub(run.age())
            }),
            None => Duration::ZERO,
        };
        self.expire(key, self.records.get(key).await?, ttl).await
    }

    /// Visits all of a run's records in `space`.
    pub(crate) async fn each<T, Fut>(
        &self,
        id: &RunId,
        space: &'static str,
        visit: impl Fn(Record) -> Fut,
    ) -> Result<Vec<T>, LedgerError>
    where
        Fut: Future<Output = Result<T, LedgerError>>,
    {
        self.each_in_group(space, id.key(space, "").group, visit)
            .await
    }

    pub(crate) async fn each_in_group<T, Fut>(
        &self,
        space: &'static str,
        group: u64,
        visit: impl Fn(Record) -> Fut,
    ) -> Result<Vec<T>, LedgerError>
    where
        Fut: Future<Output = Result<T, LedgerError>>,
    {
        let (mut visited, mut after) = (Vec::new(), None);
        loop {
            let (group, whole) = (Filter::Group(group), |it: &Record| Ok(Some(it.clone())));
            let (page, next) =
                records::page(&self.records, space, group, after, MAX_PAGE, whole).await?;
            // Together, so that a database serves them in groups.
            visited.extend(try_join_all(page.into_iter().map(&visit)).await?);
            after = next;
            if after.is_none() {
                return Ok(visited);
            }
        }
    }

    pub(crate) async fn read(&self, id: &RunId) -> Result<Option<StoredRun>, LedgerError> {
        self.update(id, |_| None).await
    }

    /// Writes what `change` makes of a run's record, if anything, and gives the record as it then is.
    pub(crate) async fn update(
        &self,
        id: &RunId,
        change: impl Fn(Option<StoredRun>) -> Option<StoredRun>,
    ) -> Result<Option<StoredRun>, LedgerError> {
        records::update(&self.records, id.key(RUNS, ""), |record| {
            let old = record.map(StoredRun::read).transpose()?;
            let new = change(old.clone());
            let entry = new.as_ref().map(|new| match new.released {
                true => encode(new).expires_in(self.ledger.retention_time()),
                false => encode(new).tagged(OPEN),
            });
            Ok((entry, new.or(old)))
        })
        .await
    }

    /// Ends a rollback, and gives the run's status afterwards.
    pub(crate) async fn close(&self, id: &RunId) -> Result<Option<RunStatus>, LedgerError> {
        let closed = |run: Option<StoredRun>| {
            let mut run = run.filter(|run| run.status == RunStatus::RollingBack)?;
            run.status = RunStatus::RolledBack;
            Some(run)
        };
        let Some(run) = self.update(id, closed).await? else {
            return Ok(None);
        };
        if run.status == RunStatus::RolledBack {
            self.release(&run).await?;
        }
        Ok(Some(run.status))
    }

    /// Lets an ended run's records expire. Its own goes last, so that it outlives the rest and the
    /// run stays listed until this has been done.
    pub(crate) async fn release(&self, run: &StoredRun) -> Result<(), LedgerError> {
        if run.released {
            return Ok(());
        }
        let (id, retention) = (&run.id, self.ledger.retention_time());
        (self.ledger.release_run(id.caller.as_deref(), &id.run)).await?;
        for space in [STEPS, CHECKPOINTS] {
            let expire = |record: Record| self.expire(record.key, Some(record), retention);
            self.each(id, space, expire).await?;
        }
        let released = true;
        self.update(id, |run| Some(StoredRun { released, ..run? }))
            .await?;
        match run.workflow {
            Some(_) => self.retire_job(id).await,
            None => Ok(()),
        }
    }
}
