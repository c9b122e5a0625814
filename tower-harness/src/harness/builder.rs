use std::{fmt, sync::Arc};

use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_loop_guard::LoopGuard;
use tower_saga::Sagas;
use tower_state_store::{MemoryStore, Retrying, Store, StoreError, open_now_or_later};

use crate::{
    Effect, Harness, Policy, Tool, policy::PolicyError, run::cost_units, stack::Resources,
    tool::edits,
};

type Options<T> = Box<dyn FnOnce(T) -> T + Send>;

/// Collects the tools of a [`Harness`].
#[must_use]
pub struct HarnessBuilder {
    pub(crate) policy: Policy,
    tools: Vec<Tool>,
    store: Option<Arc<dyn Store>>,
    /// Whether it is built even if its database is down, to serve what needs no store meanwhile.
    pub(crate) store_may_be_late: bool,
    ledger: Options<Ledger>,
    approvals: Options<Approvals>,
}

/// Why a harness could not be built.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The policy is unsafe, does not fit the tools, or needs a store and names none.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The policy's store could not be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl HarnessBuilder {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            policy,
            tools: Vec::new(),
            store: None,
            store_may_be_late: false,
            ledger: Box::new(|ledger| ledger),
            approvals: Box::new(|approvals| approvals),
        }
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Keeps records in `store`, and not in the policy's. With neither, whatever
    /// [needs a store](crate::policy::StorePolicy) is refused.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Sets the ledger's own options, such as its lease.
    pub fn ledger(mut self, options: impl FnOnce(Ledger) -> Ledger + Send + 'static) -> Self {
        self.ledger = Box::new(options);
        self
    }

    /// Sets the approvals' own options, such as [`on_request`](Approvals::on_request).
    pub fn approvals(
        mut self,
        options: impl FnOnce(Approvals) -> Approvals + Send + 'static,
    ) -> Self {
        self.approvals = Box::new(options);
        self
    }

    /// Checks the policy against the tools, and opens the store.
    ///
    /// # Errors
    ///
    /// With every fault of an unsafe policy, or if the store cannot be opened.
    pub async fn build(self) -> Result<Harness, BuildError> {
        let Self {
            policy,
            tools,
            store,
            store_may_be_late,
            ledger,
            approvals,
        } = self;
        #[cfg(feature = "notify")]
        let receivers = crate::notify::Receiver::all(&policy)?;
        let store_is_named = store.is_some() || policy.store.is_named();
        let store = match store {
            Some(store) => store,
            // Building will fail below with the full list of faults, and should leave no database.
            None if policy.check().is_err() => Arc::new(MemoryStore::new()),
            None if store_may_be_late => open_now_or_later(&policy.store_url()?).await?,
            None => tower_state_store::open(&policy.store_url()?).await?,
        };
        let ledger = ledger(new_ledger(&policy, &store));
        let shared = Resources {
            sagas: Sagas::new(ledger.clone()),
            approvals: approvals(new_approvals(&policy, &store).ledger(ledger.clone())),
            ledger,
            guard: new_guard(&policy),
            store,
            store_is_named,
            #[cfg(feature = "notify")]
            receivers,
            policy,
        };
        let empty = Harness {
            shared: Arc::new(shared),
            tools: Arc::default(),
        };
        let harness = empty.with_tools(tools)?;
        #[cfg(feature = "notify")]
        for receiver in &harness.shared.receivers {
            receiver.subscribe(&harness).await;
        }
        Ok(harness)
    }
}

impl From<Policy> for HarnessBuilder {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

fn new_ledger(policy: &Policy, store: &Arc<dyn Store>) -> Ledger {
    Ledger::new(Retrying::new(store.clone())).window_without_run(policy.run.window)
}

fn new_approvals(policy: &Policy, store: &Arc<dyn Store>) -> Approvals {
    let limits = policy.arguments.limits();
    Approvals::new(Retrying::new(store.clone()))
        .validate_fields(move |request, arguments| {
            let schema = request.schema();
            schema.map_or_else(Vec::new, |schema| {
                edits::faults(schema, limits, &request.arguments, arguments)
            })
        })
        .expires_after(policy.approval.expires_after)
        .window_without_run(policy.run.window)
}

fn new_guard(policy: &Policy) -> LoopGuard {
    let mut guard = LoopGuard::new().max_steps(policy.run.max_steps);
    if let Some(tokens) = policy.run.max_tokens {
        guard = guard.max_tokens(tokens);
    }
    if let Some(cost) = policy.run.max_cost {
        guard = guard.max_cost(cost_units(cost));
    }
    cap_reads(guard, policy)
}

pub(super) fn cap_reads(mut guard: LoopGuard, policy: &Policy) -> LoopGuard {
    for (name, tool) in &policy.tools {
        // The calls of a write are counted in the store.
        if let Some(calls) = tool.max_calls.filter(|_| tool.effect == Effect::Read) {
            guard = guard.max_tool_calls(name, calls);
        }
    }
    guard
}

impl fmt::Debug for HarnessBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HarnessBuilder")
            .field("policy", &self.policy)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}

// `main` prints an error with `Debug`, and a person has to read this one.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
