use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower_classify::{Code, Failure};

use tokio::time::Instant;
use tower_idempotent::{LedgerError, until};
use tower_state_store::StoreError;

use crate::{
    OnFailure, Outcome, RunId, RunStatus,
    checkpoint::{Checkpoints, Keep},
    compensator::Compensators,
    earlier::{CheckpointOf, EarlierTries},
    grace::in_grace,
    job::Job,
    lease::Lease,
    rollback::conclude,
    store::RunStore,
    tries::UnkeptTries,
};

/// One go at a run, from [`Workflow::begin`](crate::Workflow::begin). Clones are the same.
///
/// If the last clone is dropped before [`end`](Self::end), the run is interrupted, as by a crash.
#[derive(Clone)]
pub struct Saga(Arc<Go>);

struct Go {
    lease: Arc<Lease>,
    checkpoints: Checkpoints,
    unkept: UnkeptTries,
    earlier: EarlierTries,
    compensators: Arc<Compensators>,
    live: LiveRuns,
}

/// The runs that have a handle in this process, for their steps to find.
#[derive(Clone, Default)]
pub(crate) struct LiveRuns(Arc<Mutex<HashMap<RunId, Weak<Go>>>>);

impl LiveRuns {
    /// The run, if it is under way here and its workflow has `step`.
    pub(crate) fn find(&self, id: &RunId, step: &str) -> Result<Saga, Failure> {
        let go = self.0.lock().get(id).and_then(Weak::upgrade);
        let go = go.ok_or_else(|| RunStatus::Interrupted.refusal())?;
        go.compensators.of(step)?;
        Ok(Saga(go))
    }
}

impl Saga {
    pub(crate) async fn begin(
        store: &RunStore,
        live: &LiveRuns,
        compensators: &Arc<Compensators>,
        id: RunId,
        on_failure: OnFailure,
        job: Option<&Job>,
    ) -> Result<Self, Failure> {
        if id.run.is_empty() {
            let message = "the run's id is empty";
            return Err(Failure::new(Code::InvalidArguments, message));
        }
        let lease = Lease::take(store.clone(), id.clone(), on_failure, job).await?;
        let go = Arc::new(Go {
            checkpoints: Checkpoints::new(lease.clone()),
            lease,
            unkept: UnkeptTries::default(),
            earlier: EarlierTries::default(),
            compensators: compensators.clone(),
            live: live.clone(),
        });
        live.0.lock().insert(id, Arc::downgrade(&go));
        Ok(Self(go))
    }

    /// The run's id and caller.
    pub fn id(&self) -> &RunId {
        &self.0.lease.id
    }

    /// What an earlier go at the run last [carried](Self::carry).
    pub fn carried(&self) -> Option<&Value> {
        self.0.lease.opened.carried.as_ref()
    }

    /// Stores what `snapshot` gives with each new checkpoint, with each renewal of the lease and at
    /// the end. It suits budgets that must carry over. Only the first call counts.
    pub fn carry(&self, snapshot: impl Fn() -> Value + Send + Sync + 'static) {
        self.0.lease.carry.get_or_init(|| Box::new(snapshot));
    }

    /// Runs `body` unless the run has begun to roll back, and then [ends](Self::end) this go.
    pub async fn run<T>(
        &self,
        body: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Outcome<T>, Failure> {
        let result = match self.0.lease.may_replay() {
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
        let lease = &self.0.lease;
        let (opened, failure) = (&lease.opened, result.as_ref().err());
        lease.decide(failure);
        let leave = async {
            // How the run ended matters more than these, which only shape a replay.
            if opened.status == RunStatus::Running
                && lease.check().await.is_ok()
                && let Err(error) = self.0.checkpoints.close(failure).await
            {
                tracing::warn!(%error, "a run's last checkpoints were not stored");
            }
            lease.give_up().await
        };
        let run = in_grace(None, leave)
            .await
            .ok_or(LedgerError::from(StoreError::too_slow()))??;
        let report = conclude(&lease.store, &run, &*self.0.compensators).await?;
        let stands = run.status == RunStatus::Finished
            && (run.owner == lease.owner || opened.status == RunStatus::Finished);
        let result =
            result.and_then(|value| (stands.then_some(value)).ok_or_else(|| run.status.refusal()));
        Ok(Outcome { result, report })
    }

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
        self.checkpoint_with(name, None, |_| work)
    }

    /// As [`checkpoint`](Self::checkpoint), and `start` is only called for new work. It gets a
    /// number for this use of the name, which is the same each time the run is run. The store is waited
    /// for until `limit`.
    #[doc(hidden)]
    pub fn checkpoint_with<N, T, F, Fut>(
        &self,
        name: &N,
        limit: Option<Instant>,
        start: F,
    ) -> impl Future<Output = Result<T, Failure>> + use<N, T, F, Fut>
    where
        N: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        F: FnOnce(u128) -> Fut,
        Fut: Future<Output = Result<T, Failure>>,
    {
        self.visit(Keep::Everything, name, limit, start)
    }

    pub(crate) fn visit<N, T, F, Fut>(
        &self,
        keep: Keep,
        name: &N,
        limit: Option<Instant>,
        start: F,
    ) -> impl Future<Output = Result<T, Failure>> + use<N, T, F, Fut>
    where
        N: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        F: FnOnce(u128) -> Fut,
        Fut: Future<Output = Result<T, Failure>>,
    {
        // Uses are counted as they are asked for, and not as they are polled.
        let (go, checkpoint) = (self.0.clone(), self.0.checkpoints.next(keep, name, limit));
        async move { go.checkpoints.visit(checkpoint, start).await }
    }

    /// The result of the step that an earlier go sent from `checkpoint`, if that succeeded, with any
    /// change that a reviewer made to it.
    #[doc(hidden)]
    pub async fn earlier_result(
        &self,
        checkpoint: u64,
        checkpoint_of: CheckpointOf,
    ) -> Result<Option<(Value, Option<Value>)>, Failure> {
        let success = (self.0.earlier).success(&self.0.lease, checkpoint, checkpoint_of);
        let success = tower_deadline::within(success).await??;
        Ok(success.and_then(|success| Some((success.result?, success.change))))
    }

    /// Notes that the call with this number may have to wait for a person. Until its wait
    /// [ends](Self::end_wait), a crash leaves the run suspended and rolls nothing back.
    #[doc(hidden)]
    pub async fn begin_wait(&self, call: u64) -> Result<(), Failure> {
        tower_deadline::within(self.0.lease.begin_wait(call)).await?
    }

    /// Notes that the call has its decision.
    #[doc(hidden)]
    pub fn end_wait(&self, call: u64) {
        self.0.lease.end_wait(call);
    }

    /// Makes a call that has claimed the ledger's `record` a step of the run, unless it may not be sent.
    ///
    /// What its undo will need is stored first, and the run's state is read after that. So a rollback
    /// either finds the step, or has refused it. [`StepLayer`](crate::StepLayer) does this. A stack
    /// with its own [`Compensator`](crate::Compensator) calls it just inside its `IdempotentLayer`.
    pub async fn admit(&self, record: &str, request: Value) -> Result<(), Failure> {
        let Lease {
            store, id, opened, ..
        } = &*self.0.lease;
        tower_deadline::within(async {
            let (name, key, is_new) = store.note_try(id, opened.goes, record, request).await?;
            self.0.unkept.add(&name, key);
            let allowed = self.0.lease.go_forward().await;
            if allowed.is_err() && is_new {
                // The note stays, since a rollback or another go may have found it and sent the try.
                store.expire_with_run(id, key).await?;
            }
            allowed
        })
        .await?
    }

    /// Makes `call` to the step called `name`, and [keeps its results](Self::keep_results).
    #[doc(hidden)]
    pub async fn keeping_tries<T>(
        &self,
        name: &str,
        limit: Option<Instant>,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        until(limit, tower_deadline::within(self.keep_results(name))).await??;
        let response = call.await?;
        // The success stands whatever becomes of this, and the ledger has it for now.
        in_grace(limit, self.keep_results(name)).await;
        Ok(response)
    }

    /// Copies the results of the run's steps called `name` out of the ledger, which forgets a try
    /// once its action is [reopened](tower_idempotent::Ledger::reopened_by) and sent again.
    ///
    /// [`StepLayer`](crate::StepLayer) does this. A stack with its own
    /// [`Compensator`](crate::Compensator) calls it before and after each call that can be reopened.
    pub async fn keep_results(&self, name: &str) -> Result<(), Failure> {
        let lease = &self.0.lease;
        match lease.check().await {
            Ok(()) => Ok(self.0.unkept.keep(&lease.store, &lease.id, name).await?),
            // Such a run only replays, so no try is replaced.
            Err(failure) if failure.code() == Code::RunStopped => Ok(()),
            Err(failure) => Err(failure),
        }
    }
}

impl Drop for Go {
    fn drop(&mut self) {
        let mut live = self.live.0.lock();
        if live
            .get(&self.lease.id)
            .is_some_and(|it| it.strong_count() == 0)
        {
            live.remove(&self.lease.id);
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
