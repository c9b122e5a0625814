//! What the layers are set up with. A layer, its services and their calls share one.

use std::{collections::HashMap, sync::Arc};

use tower_classify::Failure;

use crate::{
    DownstreamKey, Intent, Ledger, Recovery, ResponseFuture,
    body::millis,
    ledger::{Target, record_on_span},
    recovery::RecoveryBudget,
    replayed::OnReplay,
};

pub(crate) type IntentOf<Req> = dyn Fn(&Req) -> Intent + Send + Sync;
type Revision = dyn Fn() -> ResponseFuture<u64> + Send + Sync;
type WithKey<Req> = dyn Fn(&mut Req, DownstreamKey) + Send + Sync;

pub(crate) struct Config<Req, Res> {
    pub(crate) ledger: Ledger,
    pub(crate) intent: Arc<IntentOf<Req>>,
    pub(crate) with_key: Option<Arc<WithKey<Req>>>,
    pub(crate) on_replay: Option<Arc<OnReplay<Res>>>,
    /// Brings the recipes that `intent` uses up to date, and gives their revision.
    pub(crate) revision: Option<Arc<Revision>>,
    pub(crate) budget: Arc<RecoveryBudget>,
    pub(crate) recovery: Option<Recovery<Req, Res>>,
    pub(crate) recovery_by_tool: HashMap<String, Recovery<Req, Res>>,
}

impl<Req, Res> Config<Req, Res> {
    pub(crate) fn new(ledger: Ledger, intent: Arc<IntentOf<Req>>) -> Self {
        Self {
            ledger,
            intent,
            with_key: None,
            on_replay: None,
            revision: None,
            budget: Arc::default(),
            recovery: None,
            recovery_by_tool: HashMap::new(),
        }
    }

    pub(crate) fn recovery(&self, tool: &str) -> Option<&Recovery<Req, Res>> {
        self.recovery_by_tool.get(tool).or(self.recovery.as_ref())
    }

    pub(crate) fn target(&self, request: &Req) -> Result<Target, Failure> {
        let mut intent = (self.intent)(request);
        if let Some(recovery) = self.recovery(&intent.action.tool) {
            intent.action.resend_ms = recovery.key_lifetime.map(millis);
            intent.action.status_check = recovery.check.is_some();
        }
        let target = self.ledger.target(intent)?;
        record_on_span(target.key);
        Ok(target)
    }
}

impl<Req, Res> Clone for Config<Req, Res> {
    fn clone(&self) -> Self {
        Self {
            ledger: self.ledger.clone(),
            intent: self.intent.clone(),
            with_key: self.with_key.clone(),
            on_replay: self.on_replay.clone(),
            revision: self.revision.clone(),
            budget: self.budget.clone(),
            recovery: self.recovery.clone(),
            recovery_by_tool: self.recovery_by_tool.clone(),
        }
    }
}
