use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{runtime::Handle, task::AbortHandle};
use tower_classify::{Code, Failure};
use tower_idempotent::LedgerError;

use crate::{
    Outcome, RunId, RunStatus, Sagas, Workflow,
    checkpoint::Trail,
    head::Head,
    lease::{Lease, keep},
    tries::Unkept,
};

type Carry = dyn Fn() -> Value + Send + Sync;

/// One go at a run, from [`Workflow::begin`]. Clones are the same.
///
/// If the last clone is dropped before [`end`](Self::end), the run is interrupted, as by a crash.
#[derive(Clone)]
pub struct Saga(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) workflow: Workflow,
    pub(crate) trail: Mutex<Trail>,
    pub(crate) unkept: Unkept,
    lease: Lease,
    /// The run's record when this go began.
    opened: Head,
    carry: OnceLock<Box<Carry>>,
    /// Keeps this process's own writes of the run's record from racing.
    writing: tokio::sync::Mutex<()>,
    keeper: AbortHandle,
    ended: AtomicBool,
}

impl Saga {
    pub(crate) async fn begin(workflow: &Workflow, id: RunId) -> Result<Self, Failure> {
        if id.run.is_empty() {
            let message = "the run's id is empty";
            return Err(Failure::new(Code::InvalidArguments, message));
        }
        let lease = Lease::new(workflow.sagas.clone(), id.clone());
        let opened = lease.take(workflow.on_failure).await?;
        let shared = Arc::new_cyclic(|this| Shared {
            workflow: workflow.clone(),
            trail: Mutex::default(),
            unkept: Unkept::default(),
            keeper: tokio::spawn(keep(this.clone(), lease.owner.lease())).abort_handle(),
            lease,
            opened,
            carry: OnceLock::new(),
            writing: tokio::sync::Mutex::default(),
            ended: AtomicBool::new(false),
        });
        (workflow.sagas.live.lock()).insert(id, Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    /// The run's id and caller.
    pub fn id(&self) -> &RunId {
        &self.0.lease.id
    }

    pub(crate) fn sagas(&self) -> &Sagas {
        &self.0.lease.sagas
    }

    /// What an earlier go at the run last [carried](Self::carry).
    pub fn carried(&self) -> Option<&Value> {
        self.0.opened.carried.as_ref()
    }

    /// Stores what `snapshot` gives with each new checkpoint, with each renewal of the lease and at
    /// the end. It suits budgets that must carry over. Only the first call counts.
    pub fn carry(&self, snapshot: impl Fn() -> Value + Send + Sync + 'static) {
        self.0.carry.get_or_init(|| Box::new(snapshot));
    }

    /// Runs `body` unless the run has begun to roll back, and then [ends](Self::end) this go.
    pub async fn run<T>(
        &self,
        body: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Outcome<T>, Failure> {
        let result = match self.may_replay() {
            Ok(()) => body.await,
            Err(refusal) => Err(refusal),
        };
        self.end(result).await
    }

    /// Finishes, suspends or rolls back the run, as `result` and its [`OnFailure`](crate::OnFailure)
    /// say.
    ///
    /// # Errors
    ///
    /// If the store fails. Running again under the same id takes up what is left.
    pub async fn end<T>(&self, result: Result<T, Failure>) -> Result<Outcome<T>, Failure> {
        let Shared {
            workflow,
            lease,
            opened,
            ..
        } = &*self.0;
        if opened.status == RunStatus::Running && self.check().await.is_ok() {
            self.close_trail(result.as_ref().err()).await?;
        }
        let wanted = opened.on_failure.status_after(result.as_ref().err());
        let head = self.write(wanted).await?.ok_or(LedgerError::Changed)?;
        self.0.ended.store(true, Relaxed);
        self.0.keeper.abort();

        let report = workflow.conclude(&head).await?;
        let stands = head.status == RunStatus::Finished
            && (head.owner == lease.owner || opened.status == RunStatus::Finished);
        let result =
            result.and_then(|value| (stands.then_some(value)).ok_or_else(|| head.status.refusal()));
        Ok(Outcome { result, report })
    }

    pub(crate) fn may_replay(&self) -> Result<(), Failure> {
        match self.0.opened.status {
            status if status.is_reversed() => Err(status.refusal()),
            _ if self.0.ended.load(Relaxed) => Err(RunStatus::Suspended.refusal()),
            _ => Ok(()),
        }
    }

    /// Refuses unless the store says that this go may take the run forward.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        let head = self.sagas().update(self.id(), |_| None).await?;
        self.0.lease.verify(head)
    }

    pub(crate) async fn renew(&self) -> Result<(), Failure> {
        self.0.lease.verify(self.write(RunStatus::Running).await?)
    }

    /// As [`check`](Self::check), and stores what the run carries.
    pub(crate) async fn save(&self) -> Result<(), Failure> {
        match self.0.carry.get() {
            Some(_) => self.renew().await,
            None => self.check().await,
        }
    }

    async fn write(&self, status: RunStatus) -> Result<Option<Head>, LedgerError> {
        let _alone = self.0.writing.lock().await;
        self.0.lease.write(status, self.0.snapshot()).await
    }
}

impl Shared {
    fn snapshot(&self) -> Option<Value> {
        self.carry.get().map(|snapshot| snapshot())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.keeper.abort();
        let lease = self.lease.clone();
        let mut live = lease.sagas.live.lock();
        if live.get(&lease.id).is_some_and(|it| it.strong_count() == 0) {
            live.remove(&lease.id);
        }
        drop(live);
        // With no runtime left, or no store, the lease lapses instead.
        if !*self.ended.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            let carried = self.snapshot();
            runtime.spawn(async move { lease.write(RunStatus::Interrupted, carried).await.ok() });
        }
    }
}

impl fmt::Debug for Saga {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saga")
            .field("id", self.id())
            .finish_non_exhaustive()
    }
}
