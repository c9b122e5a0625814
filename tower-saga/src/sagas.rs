use std::fmt;

use futures_util::future::try_join_all;
use tower_idempotent::{Ledger, LedgerError};
use tower_state_store::{
    Filter, Key,
    records::{self, MAX_PAGE},
};

use crate::{
    PageToken, Report, RunId, RunRecord, RunStatus,
    saga::LiveRuns,
    store::{OPEN, RUNS, RunStore},
};

/// The runs in a ledger's store. Clones are the same.
///
/// The ledger's lease is also that of a run, and its retention that of a finished run's records.
#[derive(Clone)]
pub struct Sagas {
    pub(crate) store: RunStore,
    pub(crate) live: LiveRuns,
}

/// Part of a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The runs.
    pub runs: Vec<RunRecord>,
    /// Where the next page starts, if there may be one.
    pub next: Option<PageToken>,
}

impl Sagas {
    /// Keeps runs beside the records of `ledger`.
    pub fn new(ledger: Ledger) -> Self {
        Self {
            store: RunStore::new(ledger),
            live: LiveRuns::default(),
        }
    }

    /// The unfinished runs, oldest first. A page holds 1 to 1,000.
    pub async fn unfinished(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let (open, read) = (Filter::Tag(OPEN.into()), |it: &_| {
            RunRecord::read(it).map(Some)
        });
        let (after, limit) = (after.map(|token| token.0), limit.min(MAX_PAGE));
        let (mut runs, next) =
            records::page(&self.store.records, RUNS, open, after, limit, read).await?;
        try_join_all(runs.iter_mut().map(|run| self.store.add_job(run))).await?;
        let next = next.map(PageToken);
        Ok(Page { runs, next })
    }

    /// A run and its steps as they stand. It changes nothing.
    pub async fn report(&self, run: impl Into<RunId>) -> Result<Option<Report>, LedgerError> {
        self.store.report(run.into().key(RUNS, "")).await
    }

    /// As [`report`](Self::report), for an [`id`](RunRecord::id) from a listing.
    pub async fn report_by_id(&self, id: &str) -> Result<Option<Report>, LedgerError> {
        self.store.report(Key::parse(RUNS, id)?).await
    }

    /// Has a worker take up an unfinished run of a named workflow now, as after the cause of its
    /// failure has been mended. Says whether there is such a run.
    pub async fn wake(&self, run: impl Into<RunId>) -> Result<bool, LedgerError> {
        self.store.wake(&run.into()).await
    }

    /// Wakes the runs that [wait for](crate::job::Job::wait_for) `topic`.
    #[doc(hidden)]
    pub async fn wake_for(&self, topic: &str) -> Result<(), LedgerError> {
        self.store.ring_alarms_on(topic).await
    }

    /// Ends a rollback that a person has completed by hand, and lets the run's records expire.
    ///
    /// Gives the run's status afterwards. A run that has not begun to roll back is left as it is.
    pub async fn close(&self, run: impl Into<RunId>) -> Result<Option<RunStatus>, LedgerError> {
        let id = run.into();
        if self
            .store
            .read(&id)
            .await?
            .is_some_and(|run| run.status == RunStatus::RollingBack)
        {
            // What was not undone stands, and other runs may have it again.
            for action in self
                .store
                .journal(&id)
                .await?
                .into_iter()
                .filter_map(|line| line.action)
            {
                self.store.ledger.set_undoing(&action, false).await?;
            }
        }
        self.store.close(&id).await
    }
}

impl fmt::Debug for Sagas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sagas")
            .field("ledger", &self.store.ledger)
            .finish_non_exhaustive()
    }
}
