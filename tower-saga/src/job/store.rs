//! Reading and changing jobs and their inputs.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tower_idempotent::LedgerError;
use tower_state_store::{Key, Store, records};

use super::record::{State, StoredJob};
use crate::{
    RunId, RunRecord, RunStatus,
    run::StoredRun,
    store::{CHECKPOINTS, RunStore},
};

pub(super) const JOBS: &str = "saga_job";

/// What a named run was begun with. It is kept as a checkpoint is, and for as long.
#[derive(Serialize, Deserialize)]
pub(super) struct Input {
    pub(super) workflow: String,
    pub(super) input: Box<RawValue>,
}

impl Input {
    pub(super) fn key(id: &RunId) -> Key {
        id.key(CHECKPOINTS, "input")
    }
}

impl RunStore {
    pub(super) async fn input(&self, id: &RunId) -> Result<Option<Input>, LedgerError> {
        let record = self.records.get(Input::key(id)).await?;
        Ok(record.as_ref().map(records::decode).transpose()?)
    }

    /// Writes what `change` makes of a run's job, if anything, and gives the job as it then is.
    pub(super) async fn update_job(
        &self,
        id: &RunId,
        change: impl Fn(Option<StoredJob>) -> Option<StoredJob>,
    ) -> Result<Option<StoredJob>, LedgerError> {
        records::update(&self.records, id.key(JOBS, ""), |record| {
            let old = record.map(StoredJob::read).transpose()?;
            let new = change(old.clone()).filter(|new| Some(new) != old.as_ref());
            Ok((new.as_ref().map(StoredJob::entry), new.or(old)))
        })
        .await
    }

    pub(super) async fn remove_job(
        &self,
        id: &RunId,
        is_spent: impl Fn(&StoredJob) -> bool,
    ) -> Result<(), LedgerError> {
        records::update(&self.records, id.key(JOBS, ""), |record| {
            let job = record.map(StoredJob::read).transpose()?.filter(&is_spent);
            let gone = job.map(|job| records::encode(&job).expires_in(Duration::ZERO));
            Ok((gone, ()))
        })
        .await
    }

    /// Ends a go, unless `is_ours` says that the job has moved on. `plan` gets the job, how far the
    /// run has come and the store's time.
    pub(super) async fn end_go(
        &self,
        id: &RunId,
        is_ours: impl Fn(&StoredJob) -> bool,
        plan: impl FnOnce(StoredJob, u64, SystemTime) -> StoredJob,
    ) -> Result<(), LedgerError> {
        let reached = self.read(id).await?.map_or(0, |run| run.reached);
        let Some(record) = self.records.get(id.key(JOBS, "")).await? else {
            return Ok(());
        };
        let Some(job) = Some(StoredJob::read(&record)?).filter(&is_ours) else {
            return Ok(());
        };
        let plan = plan(job, reached, record.read_at);
        // The alarm goes first, so that no crash leaves the job resting without it.
        self.set_alarm(&plan).await?;
        let follow = |job: Option<StoredJob>| Some(job.filter(&is_ours)?.following(&plan));
        self.update_job(id, follow).await?;
        let (run, crashes) = (&id.run, plan.crashes);
        if crashes > 0 && plan.state == State::Resting {
            tracing::warn!(run, crashes, "a run keeps crashing, so its next go waits");
        } else {
            tracing::debug!(run, crashes, retry_at = ?plan.retry_at(), "a go at the run has ended");
        }
        Ok(())
    }

    /// Frees a job, and its run, from a holder that has died.
    pub(super) async fn recover(&self, dead: &StoredJob) -> Result<(), LedgerError> {
        let interrupted = |run: Option<StoredRun>| {
            let mut run = run.filter(|run| run.owner.token == dead.token)?;
            let was_running = run.status == RunStatus::Running;
            run.status = RunStatus::Interrupted;
            was_running.then_some(run)
        };
        self.update(&dead.id, interrupted).await?;
        let is_still_silent = |job: &StoredJob| job.pulse() == dead.pulse();
        self.end_go(&dead.id, is_still_silent, StoredJob::after_crash)
            .await
    }

    /// Has a worker take the run up. Says whether the run has a job, without which none can.
    pub(crate) async fn wake(&self, id: &RunId) -> Result<bool, LedgerError> {
        let job = self.update_job(id, |job| Some(job?.awakened())).await?;
        Ok(job.is_some())
    }

    /// Has a worker see to the run's rollback, in case whoever begins it cannot end it.
    pub(crate) async fn wake_to_roll_back(&self, id: &RunId) -> Result<(), LedgerError> {
        let ask = |job: Option<StoredJob>| {
            let mut job = job?;
            job.rolls_back = true;
            Some(job.awakened())
        };
        self.update_job(id, ask).await.map(drop)
    }

    /// Removes the job of a run that has ended, unless a go is under way, which will.
    pub(crate) async fn retire_job(&self, id: &RunId) -> Result<(), LedgerError> {
        self.remove_job(id, |job| job.heartbeat().is_none()).await
    }

    /// Adds to `run` what its job says.
    pub(crate) async fn add_job(&self, run: &mut RunRecord) -> Result<(), LedgerError> {
        if run.workflow.is_some()
            && let Some(record) = self.records.get(RunId::from(&*run).key(JOBS, "")).await?
        {
            // A damaged job must not hide its run.
            match StoredJob::read(&record) {
                Ok(job) => {
                    (run.crashes, run.retry_at) = (job.crashes, job.retry_at());
                    run.problem = job.problem;
                }
                Err(error) => run.problem = Some(error.to_string()),
            }
        }
        Ok(())
    }
}
