//! Owning a run: taking it, keeping it and giving it up.

use std::{sync::Weak, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, sleep};
use tower_classify::{Code, Failure};
use tower_idempotent::LedgerError;
use tower_state_store::Version;

use crate::{
    OnFailure, RunId, RunStatus, Saga, Sagas,
    head::{Head, Owner},
    saga::Shared,
};

/// The right to take a run forward, which ends when another takes the run or rolls it back.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) sagas: Sagas,
    pub(crate) id: RunId,
    pub(crate) owner: Owner,
}

/// The wait before the store is worth reading again, which grows with the time spent.
pub(crate) fn poll_pause(began: Instant) -> Duration {
    (began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(250))
}

impl Lease {
    pub(crate) fn new(sagas: Sagas, id: RunId) -> Self {
        let owner = Owner {
            token: Version::fresh().0,
            lease_ms: sagas.ledger.lease_time().as_millis() as u64,
        };
        Self { sagas, id, owner }
    }

    /// Begins the run or takes it up again, once no live process has it.
    pub(crate) async fn take(&self, on_failure: OnFailure) -> Result<Head, Failure> {
        let new = Head {
            id: self.id.clone(),
            status: RunStatus::Running,
            on_failure,
            owner: self.owner,
            released: false,
            carried: None,
        };
        let taken = |head: Option<Head>| match head {
            Some(head) => head.taken_by(self.owner),
            None => Some(new.clone()),
        };
        let (began, limit) = (Instant::now(), tower_deadline::remaining());
        loop {
            let waited = began.elapsed();
            let head = self.sagas.update(&self.id, taken).await?;
            let head = head.ok_or(LedgerError::Changed)?;
            if head.status != RunStatus::Running || head.owner == self.owner {
                return Ok(head);
            }
            let pause = tower_deadline::within(sleep(poll_pause(began)));
            if waited > limit.unwrap_or(head.owner.lease()) || pause.await.is_err() {
                let message = "the run is under way elsewhere";
                return Err(Failure::new(Code::InProgress, message));
            }
        }
    }

    /// Writes the run's status if the lease still holds, and gives the record as it then is.
    pub(crate) async fn write(
        &self,
        status: RunStatus,
        carried: Option<Value>,
    ) -> Result<Option<Head>, LedgerError> {
        let change = |head: Option<Head>| {
            let mut head = head.filter(|head| head.is_held_by(self.owner))?;
            head.status = status;
            head.carried = carried.clone().or(head.carried);
            Some(head)
        };
        self.sagas.update(&self.id, change).await
    }

    /// Refuses unless `head` still gives this lease the run.
    pub(crate) fn verify(&self, head: Option<Head>) -> Result<(), Failure> {
        match head {
            Some(head) if head.is_held_by(self.owner) => Ok(()),
            Some(head) => Err(head.status.refusal()),
            None => Err(RunStatus::Interrupted.refusal()),
        }
    }
}

/// Renews a lease until it is lost, or the run has no handle left.
pub(crate) async fn keep(saga: Weak<Shared>, lease: Duration) {
    let mut pause = lease / 3;
    loop {
        sleep(pause).await;
        let Some(saga) = saga.upgrade().map(Saga) else {
            return;
        };
        pause = match saga.renew().await {
            Ok(()) => lease / 3,
            Err(failure) if failure.code() == Code::RunStopped => return,
            Err(_) => lease / 24,
        };
    }
}
