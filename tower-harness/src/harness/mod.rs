//! What users hold: the harness, its builder and its runs.

pub(crate) mod background;
mod builder;
mod dispatch;
mod doubts;
mod gauges;
#[cfg(feature = "web")]
mod review_page;
mod run;
mod settle;

use std::{
    collections::BTreeMap,
    fmt,
    future::ready,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tower::Service;
use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_state_store::Store;

pub(crate) use self::doubts::UNDO;
pub use self::{
    background::Background,
    builder::{BuildError, HarnessBuilder},
    run::Run,
    settle::{RecordRef, SettleError},
};
use crate::{
    Failure, Policy, Tool, ToolCall, ToolDefinition, ToolOutput, ToolResult,
    call::CallFuture,
    policy::{PolicyError, ToolPolicy},
    stack::{Resources, Toolbox},
};

/// Every tool behind every layer, by one policy. Clones share everything.
///
/// As a `Service` it is always ready, since it cannot know a call's tool in advance. A call waits
/// for its own tool's limits, within its deadline.
#[derive(Clone)]
pub struct Harness {
    pub(crate) shared: Arc<Resources>,
    pub(crate) tools: Arc<Toolbox>,
}

impl Harness {
    /// Starts to build a harness.
    pub fn builder(policy: Policy) -> HarnessBuilder {
        HarnessBuilder::new(policy)
    }

    /// Starts the run with this id, or takes it up again.
    ///
    /// # Errors
    ///
    /// If the id is empty, or the loop guard has no room for another run.
    pub fn run(&self, id: impl Into<String>) -> Result<Run, Failure> {
        self.open(None, id.into())
    }

    /// As [`run`](Self::run), for one of several callers. Callers share no record, approval, cached
    /// result or budget, even under the same run id.
    pub fn run_as(&self, caller: impl Into<String>, id: impl Into<String>) -> Result<Run, Failure> {
        self.open(Some(caller.into()), id.into())
    }

    fn open(&self, caller: Option<String>, id: String) -> Result<Run, Failure> {
        let state = Arc::new(self.shared.open_run(caller, id)?);
        Ok(Run {
            harness: self.clone(),
            state,
        })
    }

    /// Makes a call, in the run that it names if any.
    pub fn answer(&self, call: ToolCall) -> impl Future<Output = ToolResult> + Send + use<> {
        ToolResult::of(call, &|call| self.send(call))
    }

    /// Gives the id of the request that a call would wait for now, and files it if it is new.
    /// Nothing is sent, and no step is used.
    ///
    /// It is for a framework that must know before any call of a batch runs. `None` promises nothing:
    /// the call itself still passes the gate.
    pub async fn request_approval(&self, mut call: ToolCall) -> Option<String> {
        self.tools.get(&call.name)?.ask.as_ref()?;
        call.context.only_asks = true;
        let failure = self.send(call.without_waiting()).await.err()?;
        let id = failure.request_id().filter(|_| failure.awaits_person());
        id.map(str::to_owned)
    }

    fn send(&self, mut call: ToolCall) -> CallFuture {
        let run = call
            .run
            .take()
            .map(|id| self.shared.open_run(call.context.caller.take(), id));
        match run.transpose() {
            Ok(run) => self.dispatch(call, run.map(Arc::new)),
            Err(failure) => ready(Err(failure)).boxed(),
        }
    }

    /// The tools as a model should be told of them: without any `key_argument`, and with the status
    /// tools that the policy offers.
    pub fn definitions(&self) -> Vec<ToolDefinition> {
        self.tools
            .stacks
            .iter()
            .map(|stack| stack.spec.definition.clone())
            .collect()
    }

    /// A harness with other tools, and the same runs, ledger and approvals. A tool that stays keeps
    /// its breaker, limits and cache.
    ///
    /// # Errors
    ///
    /// With every fault of the policy against these tools.
    pub fn with_tools(&self, tools: impl IntoIterator<Item = Tool>) -> Result<Self, PolicyError> {
        let tools = Toolbox::build(tools.into_iter().collect(), &self.shared, &self.tools)?;
        Ok(Self {
            shared: self.shared.clone(),
            tools: Arc::new(tools),
        })
    }

    /// As [`with_tools`](Self::with_tools), with `policies` in place of the policy's `[tools]`, for
    /// a program that learns its tools' keys as it learns of the tools.
    ///
    /// # Errors
    ///
    /// With every fault of the new policy against these tools.
    pub fn with_tool_policies(
        &self,
        policies: BTreeMap<String, ToolPolicy>,
        tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Self, PolicyError> {
        let mut shared = Resources::clone(&self.shared);
        shared.policy.tools = policies;
        shared.guard = builder::cap_reads(shared.guard, &shared.policy);
        let (shared, earlier) = (Arc::new(shared), self.tools.clone());
        Self {
            shared,
            tools: earlier,
        }
        .with_tools(tools)
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.shared.policy
    }

    /// The store that holds the ledger and the approvals.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.shared.store
    }

    /// The ledger, to list and settle what is in doubt.
    pub fn ledger(&self) -> &Ledger {
        &self.shared.ledger
    }

    /// The approvals, for people to decide. An edit is checked against its tool's schema at once.
    pub fn approvals(&self) -> Approvals {
        let tools = self.tools.clone();
        self.shared
            .approvals
            .clone()
            .validate_edits(move |request, arguments| {
                // Only a request from an older release comes without its schema.
                tools
                    .get(&request.tool)
                    .filter(|_| request.schema().is_none())
                    .map_or(Ok(()), |stack| stack.spec.check_edit(arguments))
            })
    }
}

impl Service<ToolCall> for Harness {
    type Response = ToolOutput;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<ToolOutput, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        self.send(call)
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self
            .tools
            .stacks
            .iter()
            .map(|stack| &stack.spec.name)
            .collect();
        f.debug_struct("Harness")
            .field("tools", &tools)
            .field("store", self.store())
            .finish_non_exhaustive()
    }
}
