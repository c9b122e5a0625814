use std::sync::Arc;

use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_loop_guard::LoopGuard;
use tower_saga::Sagas;
use tower_state_store::Store;

use crate::{Failure, Policy, run::RunState};

/// What the stacks of all tools share. It outlives a change of the tool list.
#[derive(Clone)]
pub(crate) struct Resources {
    pub(crate) policy: Policy,
    pub(crate) store: Arc<dyn Store>,
    /// If not, `store` is in memory and nothing may rely on it.
    pub(crate) store_is_named: bool,
    pub(crate) ledger: Ledger,
    pub(crate) approvals: Approvals,
    pub(crate) guard: LoopGuard,
    pub(crate) sagas: Sagas,
    #[cfg(feature = "notify")]
    pub(crate) receivers: Vec<crate::notify::Receiver>,
}

impl Resources {
    pub(crate) fn open_run(&self, caller: Option<String>, id: String) -> Result<RunState, Failure> {
        RunState::open(&self.guard, self.policy.run.deadline, caller, id)
    }
}
