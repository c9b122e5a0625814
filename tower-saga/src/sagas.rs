use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tower_idempotent::{Ledger, LedgerError};
use tower_state_store::{Filter, Key, Query};

use crate::{
    PageToken, Report, RunId, RunRecord, RunStatus,
    head::Head,
    records::{CHECKPOINTS, MAX_PAGE, OPEN, RUNS, STEPS},
    saga::Shared,
};

/// The runs in a ledger's store. Clones are the same.
///
/// The ledger's lease is also that of a run, and its retention that of a finished run's records.
#[derive(Clone)]
pub struct Sagas {
    pub(crate) ledger: Ledger,
    /// The runs that have a handle in this process, for their steps to find.
    pub(crate) live: Arc<Mutex<HashMap<RunId, Weak<Shared>>>>,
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
            ledger,
            live: Arc::default(),
        }
    }

    /// The unfinished runs, oldest first. A page holds 1 to 1,000.
    pub async fn unfinished(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let limit = limit.clamp(1, MAX_PAGE);
        let query = Query {
            space: RUNS,
            filter: Filter::Tag(OPEN.into()),
            after: after.map(|token| token.in_space(RUNS)),
            limit,
        };
        let records = self.list(query).await?;
        Ok(Page {
            runs: records
                .iter()
                .map(RunRecord::read)
                .collect::<Result<_, _>>()?,
            next: records.get(limit - 1).map(PageToken::from),
        })
    }

    /// A run and its steps as they stand. It changes nothing.
    pub async fn report(&self, run: impl Into<RunId>) -> Result<Option<Report>, LedgerError> {
        self.report_at(run.into().key(RUNS, "")).await
    }

    /// As [`report`](Self::report), for an [`id`](RunRecord::id) from a listing.
    pub async fn report_by_id(&self, id: &str) -> Result<Option<Report>, LedgerError> {
        self.report_at(Key::parse(RUNS, id)?).await
    }

    async fn report_at(&self, key: Key) -> Result<Option<Report>, LedgerError> {
        let Some(record) = self.get(key).await? else {
            return Ok(None);
        };
        let run = RunRecord::read(&record)?;
        let journal = self.journal(&RunId::from(&run)).await?;
        let steps = journal.into_iter().filter_map(|line| line.step).collect();
        Ok(Some(Report { run, steps }))
    }

    /// Ends a rollback that a person has completed by hand, and lets the run's records expire.
    ///
    /// Gives the run's status afterwards. A run that has not begun to roll back is left as it is.
    pub async fn close(&self, run: impl Into<RunId>) -> Result<Option<RunStatus>, LedgerError> {
        let id = run.into();
        let closed = |head: Option<Head>| {
            let mut head = head.filter(|head| head.status == RunStatus::RollingBack)?;
            head.status = RunStatus::RolledBack;
            Some(head)
        };
        let Some(head) = self.update(&id, closed).await? else {
            return Ok(None);
        };
        if head.status == RunStatus::RolledBack {
            self.release(&head).await?;
        }
        Ok(Some(head.status))
    }

    /// Lets an ended run's records expire. Its own goes last, so that it outlives the rest and the
    /// run stays listed until this has been done.
    pub(crate) async fn release(&self, head: &Head) -> Result<(), LedgerError> {
        if head.released {
            return Ok(());
        }
        let (id, retention) = (&head.id, self.ledger.retention_time());
        (self.ledger.release_run(id.caller.as_deref(), &id.run)).await?;
        for space in [STEPS, CHECKPOINTS] {
            self.each_page(id, space, |record| async move {
                match self.expire(&record, retention).await {
                    // Another process is doing the same.
                    Err(LedgerError::Changed) => Ok(()),
                    other => other,
                }
            })
            .await?;
        }
        let released = true;
        self.update(id, |head| Some(Head { released, ..head? }))
            .await?;
        Ok(())
    }
}

impl fmt::Debug for Sagas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sagas")
            .field("ledger", &self.ledger)
            .finish_non_exhaustive()
    }
}
