//! One call: who runs its attempts, and how its caller is answered.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use pyo3::prelude::*;
use serde_json::Value;
use tokio::{sync::watch, time::timeout};
use tower_harness::{Failure, Host, Invocation, LateResult, ToolError, ToolResult};

use crate::{
    attempt::{self, Attempt, Ending, not_sent},
    hub::{Event, SIGNAL_PERIOD, Shared},
    lock,
    mailbox::Mailbox,
    outcome::{Answer, Outcome},
};

/// How long a cancelled coroutine may clean up before its caller is answered without it.
const TIME_TO_CANCEL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// The caller waits, and a worker thread runs the function.
    Blocking,
    /// The caller runs the function itself.
    Inline,
    /// The caller is a task of an event loop.
    Async,
}

#[pyclass(frozen, module = "tower_harness._native")]
#[derive(Clone)]
pub(crate) struct Call(Arc<Inner>);

struct Inner {
    hub: Arc<Shared>,
    engine: u64,
    owner: u64,
    mode: Mode,
    mailbox: Mailbox<Event>,
    has_left: watch::Sender<bool>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The latest attempt, until its ending has been passed on.
    open: Option<Arc<attempt::State>>,
    /// The latest attempt that returned.
    returned: Option<Returned>,
    is_answered: bool,
}

#[derive(Clone)]
pub(crate) struct Returned {
    pub(crate) attempt: u64,
    pub(crate) tool: String,
    is_description: bool,
}

/// Interrupts an attempt when the harness stops waiting for it.
struct InterruptOnDrop<'a>(&'a attempt::State);

impl Drop for InterruptOnDrop<'_> {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

/// The service of every tool. `engine` owns the attempts that have no caller.
pub(crate) async fn send(
    hub: Arc<Shared>,
    engine: u64,
    reads: bool,
    invocation: Invocation,
) -> Result<Value, ToolError> {
    if let Some(call) = invocation.attachment::<Call>() {
        return call.send(reads, &invocation).await;
    }
    let attempt = attempt::State::new(&hub, engine, &invocation);
    let _interrupt = InterruptOnDrop(&attempt);
    (hub.events).push(Event::Attempt(Attempt::new(attempt.clone())));
    attempt.ending().await.into_result()
}

impl Call {
    pub(crate) fn new(hub: Arc<Shared>, engine: u64, owner: u64, mode: Mode) -> Self {
        Self(Arc::new(Inner {
            hub,
            engine,
            owner,
            mode,
            mailbox: Mailbox::new(),
            has_left: watch::Sender::new(false),
            progress: Mutex::default(),
        }))
    }

    pub(crate) fn engine(&self) -> u64 {
        self.0.engine
    }

    async fn send(&self, reads: bool, invocation: &Invocation) -> Result<Value, ToolError> {
        // A retry waits for a write that is still running, and takes its result.
        let earlier = self.open().filter(|it| it.tool == invocation.name());
        if let Some(earlier) = earlier {
            match self.close(&earlier).await {
                Ending::Stopped | Ending::NotSent => {}
                ending => return ending.into_result(),
            }
        }
        let Inner { hub, mode, .. } = &*self.0;
        let attempt = attempt::State::new(hub, self.0.owner, invocation);
        // A read that hangs on another thread is simply made again.
        let is_awaited = !reads || *mode == Mode::Inline;
        lock(&self.0.progress).open = is_awaited.then(|| attempt.clone());
        // After the line above, so that a caller who leaves now finds the attempt or is seen here.
        if self.has_left() {
            attempt.stop();
        } else {
            let offer = Attempt::new(attempt.clone());
            match mode {
                Mode::Blocking => hub.give_to_worker(offer),
                Mode::Inline => self.0.mailbox.push(Event::Attempt(offer)),
                Mode::Async => hub.events.push(Event::Attempt(offer)),
            }
        }
        let _interrupt = InterruptOnDrop(&attempt);
        self.close(&attempt).await.into_result()
    }

    fn open(&self) -> Option<Arc<attempt::State>> {
        lock(&self.0.progress).open.clone()
    }

    async fn close(&self, attempt: &attempt::State) -> Ending {
        let ending = attempt.ending().await;
        let mut progress = lock(&self.0.progress);
        progress.open = None;
        if matches!(ending, Ending::Returned(_) | Ending::Described(_)) {
            progress.returned = Some(Returned {
                attempt: attempt.id,
                tool: attempt.tool.clone(),
                is_description: matches!(ending, Ending::Described(_)),
            });
        }
        ending
    }

    /// Only the first answer counts.
    pub(crate) fn answer(&self, answer: Answer) {
        let mut progress = lock(&self.0.progress);
        if std::mem::replace(&mut progress.is_answered, true) {
            return;
        }
        let outcome = Outcome::new(self.0.owner, answer, progress.returned.clone());
        match self.0.mode {
            Mode::Async => self.0.hub.events.push(Event::Outcome(outcome)),
            _ => self.0.mailbox.push(Event::Outcome(outcome)),
        }
    }

    pub(crate) fn fail(&self, failure: Failure) {
        self.answer(Answer::Result(ToolResult {
            id: None,
            name: String::new(),
            outcome: Err(failure),
        }));
    }

    /// Whether it waits for a function that is running on a thread.
    pub(crate) fn is_blocked(&self) -> bool {
        self.open().is_some_and(|attempt| attempt.is_blocked())
    }

    /// Stops waiting for its function, which leaves a write in doubt.
    pub(crate) fn abandon(&self) {
        self.open().inspect(|attempt| attempt.stop());
    }
}

#[pymethods]
impl Call {
    /// The outcome, or an attempt for the caller to run. `None` is a chance to handle signals.
    fn wait(&self, py: Python<'_>) -> Option<Event> {
        self.0.mailbox.pop(py, SIGNAL_PERIOD)
    }

    /// Nothing more is sent. What is running on a thread goes on, and its result is recorded.
    pub(crate) fn leave(&self) {
        self.0.has_left.send_replace(true);
        self.open().inspect(|attempt| attempt.interrupt());
    }
}

impl Host for Call {
    fn has_left(&self) -> bool {
        *self.0.has_left.borrow()
    }

    fn departure(&self) -> BoxFuture<'static, Failure> {
        let mut has_left = self.0.has_left.subscribe();
        Box::pin(async move {
            let _ = has_left.wait_for(|has_left| *has_left).await;
            not_sent()
        })
    }

    fn late_result(&self, failure: &Failure) -> Option<BoxFuture<'static, LateResult>> {
        let (attempt, call, failure) = (self.open()?, self.clone(), failure.clone());
        let late = async move {
            // A caller that runs the function itself cannot take an answer before it returns.
            let is_prompt = call.0.mode == Mode::Inline
                || !attempt.is_blocked() && timeout(TIME_TO_CANCEL, attempt.ending()).await.is_ok();
            if !is_prompt {
                tracing::warn!(target: "tower_harness", tool = attempt.tool, "a write is still running after its time, and cannot be stopped");
                call.0.has_left.send_replace(true);
                call.fail(failure.clone().with_hint("It is still running."));
            }
            match call.close(&attempt).await {
                Ending::Stopped => None,
                Ending::NotSent => Some(Err(ToolError::nothing_happened(failure.never_sent()))),
                ending => Some(ending.into_result()),
            }
        };
        Some(late.boxed())
    }

    fn gave_description(&self) -> bool {
        let progress = lock(&self.0.progress);
        progress
            .returned
            .as_ref()
            .is_some_and(|it| it.is_description)
    }
}
