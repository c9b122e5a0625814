//! What lets a named run go on without its caller. `tower-harness` builds its worker on this.
//!
//! An unfinished named run has a job: a record that says whether somebody is having a go at it,
//! whether one is due, or whether it rests. A job is held from before its run is taken until after
//! any rollback, and says nothing of what has happened. So two holders at once do no harm.

mod alarms;
mod record;
mod store;
mod watch;

use std::{fmt, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, value::RawValue};
use tokio::{
    runtime::Handle,
    task::AbortHandle,
    time::{Instant, sleep},
};
use tower_classify::{Code, Failure};
use tower_deadline::within;
use tower_idempotent::{LedgerError, poll_pause};
use tower_state_store::{Store, Version, Written, records};

pub use self::{
    record::Sequel,
    watch::{Due, Watch},
};
use self::{
    record::{Silence, StoredJob},
    store::Input,
};
use crate::{
    RunId, Sagas,
    grace::in_grace,
    renewal::{Renewal, keep_renewing},
    store::RunStore,
};

/// Short enough for a dead process's runs to be taken up within ten seconds.
const LEAST_LEASE: Duration = Duration::from_secs(6);

/// The duty to have a go at a named run. It renews itself, and to drop it counts as a crash.
pub struct Job {
    store: RunStore,
    taken: StoredJob,
    renewal: AbortHandle,
    has_ended: bool,
}

impl Job {
    /// Stores a run's workflow and input unless it has them, and takes its job once that is free.
    ///
    /// # Errors
    ///
    /// `CONFLICT` if the run was begun with others, `IN_PROGRESS` if a live process keeps it.
    pub async fn begin(
        sagas: &Sagas,
        id: &RunId,
        workflow: &str,
        input: &RawValue,
    ) -> Result<Self, Failure> {
        let store = &sagas.store;
        let given = Input {
            workflow: workflow.to_owned(),
            input: input.to_owned(),
        };
        if let Some(stored) = within(store.input(id)).await?? {
            given.must_match(&stored)?;
        }
        // The job goes first, since nothing would ever remove an input that had none.
        let job = Self::take_when_free(store, id, workflow).await?;
        let insert = store
            .records
            .insert(Input::key(id), records::encode(&given));
        if let Written::Refused(Some(held)) = within(insert).await?.map_err(LedgerError::from)? {
            given.must_match(&records::decode(&held).map_err(LedgerError::from)?)?;
        }
        Ok(job)
    }

    async fn take_when_free(store: &RunStore, id: &RunId, workflow: &str) -> Result<Self, Failure> {
        let new = StoredJob::new(id.clone(), workflow.to_owned());
        let if_free = |job: Option<StoredJob>| match job {
            Some(job) => Some(job).filter(|it| it.heartbeat().is_none() && it.workflow == workflow),
            None => Some(new.clone()),
        };
        let limit =
            tower_deadline::remaining().unwrap_or(store.ledger.lease_time().max(2 * LEAST_LEASE));
        let (began, mut silence, mut pause) = (Instant::now(), Silence::default(), Duration::ZERO);
        loop {
            let held = match within(Self::take(store, id, if_free)).await?? {
                Ok(job) => return Ok(job),
                Err(held) => held.ok_or(LedgerError::Changed)?,
            };
            if held.workflow != workflow {
                return Err(of_another_workflow(&held.workflow));
            }
            if silence.proves_death(&held, pause) {
                within(store.recover(&held)).await??;
                continue;
            }
            pause = poll_pause(began);
            if began.elapsed() > limit || within(sleep(pause)).await.is_err() {
                let message = "the run is under way elsewhere";
                return Err(Failure::new(Code::InProgress, message));
            }
        }
    }

    /// Takes the job that `choose` makes of the stored one, or else gives that.
    async fn take(
        store: &RunStore,
        id: &RunId,
        choose: impl Fn(Option<StoredJob>) -> Option<StoredJob>,
    ) -> Result<Result<Self, Option<StoredJob>>, LedgerError> {
        let (token, before) = (Version::fresh().0, Mutex::new(None));
        let lease = LEAST_LEASE.max(store.ledger.lease_time() / 5);
        let take = |job| {
            Some(
                before
                    .lock()
                    .insert(choose(job)?)
                    .clone()
                    .taken(token, lease),
            )
        };
        let taken = match store.update_job(id, take).await? {
            Some(job) if job.is_held_by(token) => job,
            other => return Ok(Err(other)),
        };
        let renewal = {
            let (store, id) = (store.clone(), id.clone());
            async move { keep_renewing(lease, || renew(&store, &id, token)).await }
        };
        let job = Self {
            store: store.clone(),
            taken,
            renewal: tokio::spawn(renewal).abort_handle(),
            has_ended: false,
        };
        if let Some(before) = before.into_inner() {
            // One that stays rings in vain.
            let _ = store.clear_alarm(&before).await;
        }
        if job.taken.rolls_back {
            store.update(id, |run| run?.reversed()).await?;
        }
        Ok(Ok(job))
    }

    /// The run.
    pub fn id(&self) -> &RunId {
        &self.taken.id
    }

    /// Whether a [retry](Sequel::Retry) would still be granted.
    pub fn has_retries(&self) -> bool {
        self.taken.has_retries()
    }

    pub(crate) fn token(&self) -> u64 {
        self.taken.token
    }

    pub(crate) fn workflow(&self) -> &str {
        &self.taken.workflow
    }

    /// Has the run woken by the next [news](Sagas::wake_for) on `topic`, unless it has another go first.
    pub async fn wait_for(&self, topic: &str) -> Result<(), LedgerError> {
        self.store.set_alarm_on(topic, &self.taken).await
    }

    /// Ends the go. `problem` is listed with the run.
    ///
    /// If the store fails, a worker takes the go for a crash, and has another.
    pub async fn end(mut self, sequel: Sequel, problem: Option<String>) {
        let (store, id, token) = (&self.store, self.id(), self.token());
        let is_ours = |job: &StoredJob| job.is_held_by(token);
        let plan = |mut job: StoredJob, reached, now| {
            job.problem = problem;
            job.after(sequel, reached, now)
        };
        let end = async {
            if sequel != Sequel::End {
                return store.end_go(id, is_ours, plan).await;
            }
            // An input that came after its run had ended was not there to be released.
            let input = store.records.get(Input::key(id)).await?;
            if let Some(input) = input.filter(|it| it.entry.ttl.is_none()) {
                let retention = store.ledger.retention_time();
                store.expire(input.key, Some(input), retention).await?;
            }
            store.remove_job(id, is_ours).await
        };
        let ended = in_grace(None, end).await;
        self.has_ended = matches!(ended, Some(Ok(())));
    }

    async fn remove(mut self) -> Result<(), LedgerError> {
        let is_ours = |job: &StoredJob| job.is_held_by(self.token());
        self.store.remove_job(self.id(), is_ours).await?;
        self.has_ended = true;
        Ok(())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.renewal.abort();
        // With no runtime left, or no store, a worker notices the silence instead.
        if !self.has_ended
            && let Ok(runtime) = Handle::try_current()
        {
            let (store, id, token) = (self.store.clone(), self.id().clone(), self.token());
            runtime.spawn(async move {
                let is_ours = |job: &StoredJob| job.is_held_by(token);
                let _ = store.end_go(&id, is_ours, StoredJob::after_crash).await;
            });
        }
    }
}

async fn renew(store: &RunStore, id: &RunId, token: u64) -> Renewal {
    let renewed = |job: Option<StoredJob>| Some(job.filter(|it| it.is_held_by(token))?.renewed());
    match store.update_job(id, renewed).await {
        Ok(Some(job)) if job.is_held_by(token) => Renewal::Kept,
        Ok(_) => Renewal::Lost,
        Err(_) => Renewal::Unknown,
    }
}

impl Input {
    fn must_match(&self, stored: &Self) -> Result<(), Failure> {
        if self.workflow != stored.workflow {
            return Err(of_another_workflow(&stored.workflow));
        }
        // A map may be written in another order each time.
        let (ours, theirs) = (self.input.get(), stored.input.get());
        let value = |json| serde_json::from_str::<Value>(json).ok();
        let is_same = ours == theirs || value(ours).is_some_and(|it| Some(it) == value(theirs));
        is_same
            .then_some(())
            .ok_or_else(|| conflict("the run was begun with another input".into()))
    }
}

fn of_another_workflow(name: &str) -> Failure {
    conflict(format!("the run belongs to the workflow {name:?}"))
}

fn conflict(message: String) -> Failure {
    Failure::new(Code::Conflict, message).with_next_step("Give a new run an id of its own.")
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("id", self.id())
            .finish_non_exhaustive()
    }
}
