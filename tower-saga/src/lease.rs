//! Owning a run: taking it, keeping it and giving it up.

use std::{
    collections::HashSet,
    mem,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    runtime::Handle,
    task::AbortHandle,
    time::{Instant, sleep},
};
use tower_classify::{Code, Failure};
use tower_idempotent::{LedgerError, poll_pause};
use tower_state_store::Version;

use crate::{
    OnFailure, RunId, RunStatus,
    job::Job,
    renewal::{Renewal, keep_renewing, pause_after_failure},
    run::{Owner, StoredRun},
    store::RunStore,
};

type Carry = dyn Fn() -> Value + Send + Sync;

/// The right to take a run forward, which ends when another takes the run or rolls it back.
///
/// It renews itself. If it is dropped before it is [given up](Self::give_up), the run is interrupted.
pub(crate) struct Lease {
    pub(crate) store: RunStore,
    pub(crate) id: RunId,
    pub(crate) owner: Owner,
    /// The run's record when it was taken.
    pub(crate) opened: StoredRun,
    pub(crate) carry: OnceLock<Box<Carry>>,
    /// Keeps this process's own writes of the run's record from racing.
    writing: tokio::sync::Mutex<()>,
    renewal: AbortHandle,
    is_given_up: AtomicBool,
    standing: Mutex<Standing>,
}

/// What the run's record is to say when it is next written.
struct Standing {
    /// The status to leave it in.
    last: RunStatus,
    waiting: bool,
    /// The calls that are at a gate, or came back from one undecided.
    at_gates: HashSet<u64>,
    /// The checkpoints that this go has passed.
    reached: u64,
}

impl Lease {
    /// Begins the run or takes it up again, once no live process has it.
    pub(crate) async fn take(
        store: RunStore,
        id: RunId,
        on_failure: OnFailure,
        job: Option<&Job>,
    ) -> Result<Arc<Self>, Failure> {
        let owner = Owner {
            token: job.map_or_else(|| Version::fresh().0, Job::token),
            lease_ms: store.ledger.lease_time().as_millis() as u64,
        };
        let taken = |run: Option<StoredRun>| {
            let mut run = match run {
                Some(run) => run.taken_by(owner)?,
                None => StoredRun::new(id.clone(), on_failure, owner),
            };
            run.workflow = job.map(|job| job.workflow().to_owned()).or(run.workflow);
            Some(run)
        };
        let (began, limit) = (Instant::now(), tower_deadline::remaining());
        let opened = loop {
            let waited = began.elapsed();
            let run = tower_deadline::within(store.update(&id, taken))
                .await??
                .ok_or(LedgerError::Changed)?;
            if run.status != RunStatus::Running || run.owner == owner {
                break run;
            }
            let pause = tower_deadline::within(sleep(poll_pause(began)));
            if waited > limit.unwrap_or(run.owner.lease()) || pause.await.is_err() {
                let message = "the run is under way elsewhere";
                return Err(Failure::new(Code::InProgress, message));
            }
        };
        tracing::debug!(run = id.run, status = %opened.status, "took up the run");
        Ok(Arc::new_cyclic(|this| Self {
            renewal: Self::start_renewing(this.clone(), owner),
            store,
            id,
            owner,
            standing: Mutex::new(Standing {
                last: RunStatus::Interrupted,
                waiting: opened.waiting,
                at_gates: HashSet::new(),
                reached: 0,
            }),
            opened,
            carry: OnceLock::new(),
            writing: tokio::sync::Mutex::default(),
            is_given_up: AtomicBool::new(false),
        }))
    }

    fn start_renewing(this: Weak<Self>, owner: Owner) -> AbortHandle {
        tokio::spawn(keep_renewing(owner.lease(), move || renew(this.clone()))).abort_handle()
    }

    /// Notes that `call` may have to wait for a person. Until it is over, a crash rolls nothing back.
    pub(crate) async fn begin_wait(&self, call: u64) -> Result<(), Failure> {
        let was_waiting = {
            let mut standing = self.standing.lock();
            standing.at_gates.insert(call);
            mem::replace(&mut standing.waiting, true)
        };
        if was_waiting {
            Ok(())
        } else {
            self.renew().await
        }
    }

    pub(crate) fn end_wait(&self, call: u64) {
        self.standing.lock().at_gates.remove(&call);
    }

    pub(crate) fn pass_checkpoint(&self) {
        self.standing.lock().reached += 1;
    }

    /// As [`check`](Self::check), for a step that is about to be sent.
    pub(crate) async fn go_forward(&self) -> Result<(), Failure> {
        let ends_wait = {
            let mut standing = self.standing.lock();
            standing.at_gates.is_empty() && mem::take(&mut standing.waiting)
        };
        if ends_wait {
            self.renew().await
        } else {
            self.check().await
        }
    }

    /// Decides the status that the run is left in, also if the lease is then dropped.
    pub(crate) fn decide(&self, failure: Option<&Failure>) {
        let mut standing = self.standing.lock();
        standing.last = self.opened.on_failure.status_after(failure);
        standing.waiting = failure.is_some_and(Failure::awaits_person);
    }

    /// Writes what was [decided](Self::decide), and gives the run's record as it then is.
    pub(crate) async fn give_up(&self) -> Result<StoredRun, LedgerError> {
        let status = self.standing.lock().last;
        let run = self.write(status).await?.ok_or(LedgerError::Changed)?;
        self.is_given_up.store(true, Relaxed);
        self.renewal.abort();
        tracing::debug!(run = self.id.run, status = %run.status, "left the run");
        Ok(run)
    }

    /// Refuses unless what the run did before may be replayed.
    pub(crate) fn may_replay(&self) -> Result<(), Failure> {
        match self.opened.status {
            status if status.is_reversed() => Err(status.refusal()),
            _ if self.is_given_up.load(Relaxed) => Err(RunStatus::Suspended.refusal()),
            _ => Ok(()),
        }
    }

    /// Refuses unless the store says that the run may go forward.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        self.verify(self.store.read(&self.id).await?)
    }

    /// As [`check`](Self::check), and stores what the run carries.
    pub(crate) async fn save(&self) -> Result<(), Failure> {
        match self.carry.get() {
            Some(_) => self.renew().await,
            None => self.check().await,
        }
    }

    async fn renew(&self) -> Result<(), Failure> {
        self.verify(self.write(RunStatus::Running).await?)
    }

    fn verify(&self, run: Option<StoredRun>) -> Result<(), Failure> {
        match run {
            Some(run) if run.is_held_by(self.owner) => Ok(()),
            Some(run) => Err(run.status.refusal()),
            None => Err(RunStatus::Interrupted.refusal()),
        }
    }

    async fn write(&self, status: RunStatus) -> Result<Option<StoredRun>, LedgerError> {
        let _alone = self.writing.lock().await;
        self.store.update(&self.id, self.change_to(status)).await
    }

    /// The change that sets the run's status, if the lease still holds by then.
    fn change_to(
        &self,
        status: RunStatus,
    ) -> impl Fn(Option<StoredRun>) -> Option<StoredRun> + use<> {
        let (owner, carried) = (self.owner, self.carry.get().map(|snapshot| snapshot()));
        let Standing {
            waiting, reached, ..
        } = *self.standing.lock();
        move |run| {
            let mut run = run.filter(|run| run.is_held_by(owner))?;
            (run.status, run.waiting) = (status, waiting);
            run.carried = carried.clone().or(run.carried);
            if run.workflow.is_some() {
                run.reached = run.reached.max(reached);
            }
            Some(run)
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewal.abort();
        // With no runtime left, or no store, the lease lapses instead.
        if !*self.is_given_up.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            let (store, id) = (self.store.clone(), self.id.clone());
            let last = self.standing.get_mut().last;
            let (leave, lease) = (self.change_to(last), self.owner.lease());
            runtime.spawn(async move {
                let began = Instant::now();
                while store.update(&id, &leave).await.is_err() && began.elapsed() < lease {
                    sleep(pause_after_failure(lease)).await;
                }
            });
        }
    }
}

async fn renew(lease: Weak<Lease>) -> Renewal {
    let Some(lease) = lease.upgrade() else {
        return Renewal::Lost;
    };
    match lease.renew().await {
        Ok(()) => Renewal::Kept,
        Err(failure) if failure.code() == Code::RunStopped => Renewal::Lost,
        Err(_) => Renewal::Unknown,
    }
}
