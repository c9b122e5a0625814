//! One try at a call, which Python runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use pyo3::{exceptions::PyValueError, prelude::*};
use serde_json::Value;
use tokio::{sync::watch, time::Instant};
use tower_harness::{Code, Failure, Invocation, ToolError, numbers};

use crate::{
    hub::{Event, Interruption, Shared},
    outcome,
};

/// A record wraps a result, and the parser that reads it goes 128 levels deep.
const MAX_RESULT_DEPTH: usize = 120;

#[derive(Clone)]
pub(crate) enum Stage {
    Offered,
    /// On a thread, which nothing can stop.
    Blocked,
    /// In a coroutine.
    Running,
    Cancelling,
    Ended(Ending),
}

#[derive(Clone)]
pub(crate) enum Ending {
    Returned(Arc<Value>),
    /// It returned something with no JSON form.
    Described(String),
    Raised(ToolError),
    Stopped,
    NotSent,
}

pub(crate) struct State {
    pub(crate) id: u64,
    pub(crate) tool: String,
    owner: u64,
    arguments: String,
    pub(crate) deadline: Option<Instant>,
    /// A change that leaves it as it was is a report of progress.
    stage: watch::Sender<Stage>,
    hub: Arc<Shared>,
}

impl State {
    pub(crate) fn new(hub: &Arc<Shared>, owner: u64, call: &Invocation) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Relaxed),
            tool: call.name().to_owned(),
            owner,
            arguments: call.arguments().to_string(),
            deadline: tower_deadline::current(),
            stage: watch::Sender::new(Stage::Offered),
            hub: hub.clone(),
        })
    }

    pub(crate) fn is_blocked(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Blocked)
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Ended(_))
    }

    pub(crate) async fn ending(&self) -> Ending {
        let mut stages = self.stage.subscribe();
        loop {
            if let Stage::Ended(ending) = &*stages.borrow_and_update() {
                return ending.clone();
            }
            // `self` has the sender, so this cannot fail.
            let _ = stages.changed().await;
            tower_harness::progress();
        }
    }

    /// Moves to the stage that `next` gives, and says whether it gave one.
    fn advance(&self, next: impl FnOnce(&Stage) -> Option<Stage>) -> bool {
        let mut has_moved = false;
        self.stage.send_if_modified(|stage| {
            if let Some(next) = next(stage) {
                (*stage, has_moved) = (next, true);
            }
            // Nothing waits for any other change, and a wake costs a switch of threads.
            has_moved && matches!(stage, Stage::Ended(_))
        });
        has_moved
    }

    /// Withdraws it if it has not begun, and cancels it if it can be.
    pub(crate) fn interrupt(&self) {
        self.advance(|stage| match stage {
            Stage::Offered => Some(Stage::Ended(Ending::NotSent)),
            Stage::Running => {
                let interruption = Interruption { attempt: self.id };
                self.hub.events.push(Event::Interruption(interruption));
                Some(Stage::Cancelling)
            }
            _ => None,
        });
    }

    /// Ends it with no result, unless it has ended.
    pub(crate) fn stop(&self) {
        self.advance(|stage| match stage {
            Stage::Offered => Some(Stage::Ended(Ending::NotSent)),
            Stage::Ended(_) => None,
            _ => Some(Stage::Ended(Ending::Stopped)),
        });
    }

    fn end(&self, ending: Ending) {
        self.advance(|stage| (!matches!(stage, Stage::Ended(_))).then_some(Stage::Ended(ending)));
    }
}

impl Ending {
    pub(crate) fn into_result(self) -> Result<Value, ToolError> {
        match self {
            Self::Returned(value) => Ok(Arc::unwrap_or_clone(value)),
            Self::Described(text) => Ok(text.into()),
            Self::Raised(error) => Err(error),
            Self::Stopped => {
                let failure = Failure::new(Code::Cancelled, "the call was cancelled as it ran");
                Err(failure.stopped_by_caller().without_retries().into())
            }
            Self::NotSent => Err(ToolError::nothing_happened(not_sent())),
        }
    }
}

pub(crate) fn not_sent() -> Failure {
    let failure = Failure::retryable("the call was withdrawn before its function began");
    failure.never_sent().without_retries()
}

/// Python's hold on an attempt. One that Python loses, as with an event loop, is stopped.
#[pyclass(frozen, from_py_object, module = "tower_harness._native")]
#[derive(Clone)]
pub(crate) struct Attempt(Arc<StopOnDrop>);

struct StopOnDrop {
    state: Arc<State>,
    process: u32,
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        // In a child process, its locks may be held by threads that are gone.
        if self.process == std::process::id() {
            self.state.stop();
        }
    }
}

impl Attempt {
    pub(crate) fn new(state: Arc<State>) -> Self {
        let process = std::process::id();
        Self(Arc::new(StopOnDrop { state, process }))
    }

    pub(crate) fn state(&self) -> &State {
        &self.0.state
    }
}

#[pymethods]
impl Attempt {
    #[getter]
    fn id(&self) -> u64 {
        self.state().id
    }

    #[getter]
    fn owner(&self) -> u64 {
        self.state().owner
    }

    #[getter]
    fn tool(&self) -> &str {
        &self.state().tool
    }

    #[getter]
    fn arguments(&self) -> &str {
        &self.state().arguments
    }

    /// Says whether the function may be called. It may not once the attempt has been withdrawn.
    fn begin(&self, is_coroutine: bool) -> bool {
        self.state().advance(|stage| match (stage, is_coroutine) {
            (Stage::Offered, true) => Some(Stage::Running),
            (Stage::Offered, false) => Some(Stage::Blocked),
            _ => None,
        })
    }

    fn progress(&self) {
        self.state().stage.send_modify(|_| {});
    }

    /// Raises, and ends nothing, unless the JSON could be stored and read again exactly.
    fn succeed(&self, json: &str) -> PyResult<()> {
        let value = serde_json::from_str(json).ok();
        let value =
            value.filter(|it| numbers::check_text(json).is_ok() && depth(it) <= MAX_RESULT_DEPTH);
        let value = value.ok_or_else(|| PyValueError::new_err("the result cannot be stored"))?;
        self.state().end(Ending::Returned(Arc::new(value)));
        Ok(())
    }

    fn succeed_without_json(&self, description: String) {
        self.state().end(Ending::Described(description));
    }

    #[pyo3(signature = (kind, message, retry_after=None))]
    fn fail(&self, kind: &str, message: String, retry_after: Option<f64>) {
        let definite = ToolError::nothing_happened;
        let error = match kind {
            "rejected" => ToolError::rejected(message),
            "reported" => ToolError::reported(message),
            "unavailable" => {
                match retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok()) {
                    Some(wait) => definite(Failure::retryable(message).with_retry_after(wait)),
                    None => ToolError::unavailable(message),
                }
            }
            "input_required" => definite(Failure::new(Code::InputRequired, message)),
            "invalid_arguments" => definite(Failure::new(Code::InvalidArguments, message)),
            _ => Failure::ambiguous(message).into(),
        };
        self.state().end(Ending::Raised(error));
    }

    /// Fails with the failure of a call that the function made.
    fn pass_on(&self, failure: &outcome::Failure, is_only_request: bool) {
        let error = match is_only_request {
            true => ToolError::nothing_happened(failure.0.clone()),
            // The mark spoke for the function that failed, and not for this one.
            false => tower_classify::Failure::from_error(failure.0.clone()).into(),
        };
        self.state().end(Ending::Raised(error));
    }

    fn stop(&self) {
        self.state().stop();
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
