//! Runs that outlive their process.

mod budgets;
mod named;
mod news;
mod replay;
mod report;
mod sequel;
mod setbacks;
mod undo;
mod worker;

use std::{any::Any, fmt, sync::Arc};

use tower_approval::Request;
use tower_saga::{Report, Sagas, job::Job};

pub(crate) use self::setbacks::Setbacks;
use self::undo::Undoer;
pub use self::{named::NamedWorkflow, worker::Worker};
use crate::{
    Failure, Harness, OnFailure, Outcome, Run, RunId, RunReport, RunStatus, policy::StorePolicy,
    run::RunState,
};

/// Durable runs: each can be resumed after a crash, or rolled back by its tools' `undo`.
///
/// Running again under the same id replays the run's calls, reads included, its model turns and its
/// [checkpoints](Run::checkpoint). A replay is charged to no budget, and what was spent stays spent.
///
/// ```
/// use serde_json::json;
/// use tower_harness::{Harness, OnFailure, Tool, ToolCall, ToolError};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Trip { city: String }
/// #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// struct Ticket { ticket: u64 }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let policy = r#"
///     store.url = "memory:"   # or "sqlite:harness.db", to outlive the process
///
///     [tools]
///     book_flight = { effect = "write", risk = "auto", identity = "all", undo = "cancel_flight" }
///     cancel_flight = { effect = "write", risk = "auto", identity = ["ticket"] }
///     book_hotel = { effect = "write", risk = "auto", identity = "all" }
/// "#;
/// let harness = Harness::builder(policy.parse()?)
///     .tool(Tool::new("book_flight", "", async |_: Trip| Ok(Ticket { ticket: 4711 })))
///     .tool(Tool::new("cancel_flight", "", async |_: Ticket| Ok(())))
///     .tool(Tool::new("book_hotel", "", async |_: Trip| Err::<(), _>(ToolError::rejected("full"))))
///     .build()
///     .await?;
///
/// let outcome = harness.workflow(OnFailure::Compensate).run("trip-7", async |run| {
///     for tool in ["book_flight", "book_hotel"] {
///         run.call(ToolCall::new(tool, json!({ "city": "Lisbon" }))).await.outcome?;
///     }
///     Ok(())
/// })
/// .await?;
/// assert_eq!(outcome.report.undone[0].tool, "book_flight");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    undoer: Undoer,
    on_failure: OnFailure,
}

impl Harness {
    /// Makes durable runs. They need a named store, and outlive the process if that does.
    pub fn workflow(&self, on_failure: OnFailure) -> Workflow {
        let undoer = Undoer {
            harness: self.clone(),
            attachment: None,
        };
        Workflow { undoer, on_failure }
    }

    /// The durable runs, to list and inspect.
    pub fn sagas(&self) -> &Sagas {
        &self.shared.sagas
    }
}

impl Workflow {
    /// Gives the calls of a rollback an [attachment](crate::ToolCall::with_attachment), such as
    /// credentials. Those of the steps were never stored.
    pub fn attachment(mut self, attachment: impl Any + Send + Sync) -> Self {
        self.undoer.attachment = Some(Arc::new(attachment));
        self
    }

    /// Runs `body` as the run with this id, or with this pair of caller and id. If the run has begun
    /// to roll back, this goes on with that instead.
    ///
    /// Make every call through the `Run` that `body` gets: no other handle is durable.
    ///
    /// # Errors
    ///
    /// If no store is named, a live process keeps the run (`IN_PROGRESS`), or the store fails. The
    /// body's own failure is in the outcome.
    pub async fn run<T, Fut>(
        &self,
        id: impl Into<RunId>,
        body: impl FnOnce(Run) -> Fut,
    ) -> Result<Outcome<T, RunReport>, Failure>
    where
        Fut: Future<Output = Result<T, Failure>>,
    {
        let Outcome { result, report } = self.go(&id.into(), None, body).await?;
        let report = report::of(&report);
        Ok(Outcome { result, report })
    }

    /// One go at a run, by the holder of its job if it has a name.
    async fn go<T, Fut>(
        &self,
        id: &RunId,
        job: Option<&Job>,
        body: impl FnOnce(Run) -> Fut,
    ) -> Result<Outcome<T>, Failure>
    where
        Fut: Future<Output = Result<T, Failure>>,
    {
        let harness = &self.undoer.harness;
        let mut state = self.undoer.open(id)?;
        let saga = self.sagas()?.begin_for(id_of(&state), job).await?;
        budgets::carry_over(&saga, &state, harness.policy().run.deadline)?;
        state.saga = Some(saga.clone());
        let run = Run {
            harness: harness.clone(),
            state: Arc::new(state),
        };
        let state = run.state.clone();
        let Outcome { result, report } = saga.run(async move { body(run).await }).await?;
        if report.run.status != RunStatus::Suspended {
            state.guard.end();
            state.progress().measure_retries();
        }
        self.conclude(&state, &report).await;
        Ok(Outcome { result, report })
    }

    /// Rolls back an unfinished run, also one that is under way, or goes on with its rollback.
    ///
    /// # Errors
    ///
    /// If no store is named, there is no such run, it has finished, or the store fails.
    pub async fn roll_back(&self, id: impl Into<RunId>) -> Result<RunReport, Failure> {
        let state = self.undoer.open(&id.into())?;
        let report = self.sagas()?.roll_back(id_of(&state)).await?;
        self.conclude(&state, &report).await;
        Ok(report::of(&report))
    }

    async fn conclude(&self, state: &RunState, report: &Report) {
        let status = report.run.status;
        if status.is_reversed() {
            // This also bars the handles that are not durable.
            state.cancel();
        }
        if status.is_reversed() || status == RunStatus::Finished {
            let (harness, id) = (self.undoer.harness.clone(), id_of(state));
            let withdraw = tokio::spawn(withdraw_requests(harness, id, status));
            let _ = tower_deadline::within(withdraw).await;
        }
    }

    fn sagas(&self) -> Result<tower_saga::Workflow, Failure> {
        let shared = &self.undoer.harness.shared;
        if !shared.store_is_named {
            return Err(Failure::fatal(format!(
                "a durable run needs a store, and none is named: {}",
                StorePolicy::HOW_TO_NAME
            )));
        }
        let workflow = tower_saga::Workflow::new(&shared.sagas, self.on_failure);
        Ok(workflow.other_steps(self.undoer.clone()))
    }
}

/// Nobody should be asked about a step that will never be sent. Until a rollback ends, its undos may be.
async fn withdraw_requests(harness: Harness, id: RunId, status: RunStatus) {
    let is_undo = |name: &String| {
        harness
            .policy()
            .tools
            .values()
            .any(|tool| tool.undo.as_ref() == Some(name))
    };
    let is_obsolete =
        |request: &Request| status != RunStatus::RollingBack || !is_undo(&request.tool);
    let withdrawn = harness
        .shared
        .approvals
        .withdraw(id.caller.as_deref(), &id.run, is_obsolete);
    if let Err(error) = withdrawn.await {
        tracing::warn!(%error, "an ended run's requests stay in the queue until they expire");
    }
}

/// The id as the run's ledger records have it: an empty caller is none.
fn id_of(state: &RunState) -> RunId {
    RunId {
        caller: state.caller.clone(),
        run: state.id.clone(),
    }
}

impl fmt::Debug for Workflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workflow")
            .field("on_failure", &self.on_failure)
            .finish_non_exhaustive()
    }
}
