//! Finding the jobs that need a worker.

use std::{collections::HashMap, fmt, mem, time::Duration};

use serde_json::value::RawValue;
use tower_idempotent::LedgerError;
use tower_state_store::{
    Bounded, Filter, Record,
    records::{self, MAX_PAGE},
};

use super::{
    Job,
    record::{Silence, State, StoredJob, active_tag},
    store::JOBS,
};
use crate::{RunId, Sagas, store::RunStore};

/// One worker's view of a workflow's jobs.
pub struct Watch {
    store: RunStore,
    workflow: String,
    holders: HashMap<RunId, Silence>,
    /// For how much longer a holder may be stuck in an outage of the store that has just ended.
    excuse: Duration,
}

/// A job that was ready, or whose holder was dead, when it was last seen.
pub struct Due {
    store: RunStore,
    seen: StoredJob,
}

impl Watch {
    /// Begins to watch the jobs of `workflow`.
    pub fn new(sagas: &Sagas, workflow: &str) -> Self {
        Self {
            store: sagas.store.clone(),
            workflow: workflow.to_owned(),
            holders: HashMap::new(),
            excuse: Duration::ZERO,
        }
    }

    /// Up to `room` jobs that need a worker, oldest first. At least `pause` has passed since the
    /// last look.
    pub async fn look(&mut self, pause: Duration, room: usize) -> Result<Vec<Due>, LedgerError> {
        // If the store fails us it may be failing the holders too, so their silence starts afresh.
        let mut before = mem::take(&mut self.holders);
        let excuse = mem::replace(&mut self.excuse, Bounded::LIMIT);
        let silent_for = pause.saturating_sub(excuse);
        self.store.ring_alarms(&self.workflow).await?;
        let (mut due, mut after) = (Vec::new(), None);
        while due.len() < room {
            let active = Filter::Tag(active_tag(&self.workflow).into());
            let read = |record: &Record| StoredJob::read(record).map(Some);
            let (jobs, next) =
                records::page(&self.store.records, JOBS, active, after, MAX_PAGE, read).await?;
            for seen in jobs {
                let mut silence = before.remove(&seen.id).unwrap_or_default();
                let is_due = seen.state == State::Ready || silence.proves_death(&seen, silent_for);
                self.holders.insert(seen.id.clone(), silence);
                if is_due && due.len() < room {
                    let store = self.store.clone();
                    due.push(Due { store, seen });
                }
            }
            after = next;
            if after.is_none() {
                break;
            }
        }
        self.excuse = excuse.saturating_sub(pause);
        Ok(due)
    }
}

impl Due {
    /// The job and its run's input, unless another worker was first or the job is to rest.
    pub async fn take(self) -> Result<Option<(Job, Box<RawValue>)>, LedgerError> {
        let Self { store, seen } = self;
        if seen.heartbeat().is_some() {
            tracing::debug!(run = seen.id.run, "the run's process is silent");
            store.recover(&seen).await?;
        }
        let if_ready = |job: Option<StoredJob>| job.filter(|job| job.state == State::Ready);
        let Ok(job) = Job::take(&store, &seen.id, if_ready).await? else {
            return Ok(None);
        };
        match store.input(&seen.id).await? {
            Some(stored) => Ok(Some((job, stored.input))),
            // Its caller died before the run began.
            None => job.remove().await.map(|()| None),
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("workflow", &self.workflow)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Due {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Due")
            .field("id", &self.seen.id)
            .finish_non_exhaustive()
    }
}
