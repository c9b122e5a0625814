//! The tasks in which keyed handlers outlive their clients.

use std::{
    mem,
    panic::{AssertUnwindSafe, resume_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, select},
};
use tokio::{
    sync::{oneshot, watch},
    task::LocalKey,
    time::{Instant, sleep, timeout_at},
};
use tower_classify::{Code, Failure};
use tracing::Instrument;

use crate::ResponseFuture;

/// How much sooner a task's deadline comes than its caller's, at most. Whoever waits in the task,
/// such as an approval gate, then has the time to tell the caller that nothing was done.
const TIME_TO_ANSWER: Duration = Duration::from_millis(50);

type Task = BoxFuture<'static, ()>;

#[derive(Clone)]
pub(super) struct Tasks {
    /// Each task holds a receiver.
    running: watch::Sender<()>,
    /// How long a handler may go on without its client.
    pub(super) run_on_for: Duration,
    carried: Vec<Arc<dyn Fn(Task) -> Task + Send + Sync>>,
}

impl Tasks {
    pub(super) fn new() -> Self {
        Self {
            running: watch::Sender::new(()),
            run_on_for: Duration::from_mins(10),
            carried: Vec::new(),
        }
    }

    pub(super) fn carry<T: Clone + Send>(&mut self, local: &'static LocalKey<T>) {
        self.carried
            .push(Arc::new(|task| match local.try_with(T::clone) {
                Ok(value) => Box::pin(local.scope(value, task)),
                Err(_) => task,
            }));
    }

    pub(super) async fn finished(&self) {
        self.running.closed().await;
    }

    /// Moves `work` to a task, and leaves in its place a future that waits for that.
    pub(super) fn take_over<T: Send + 'static>(&self, work: &mut ResponseFuture<T>) {
        let (mut tell, outcome) = oneshot::channel();
        let wait = outcome.map(|outcome| match outcome {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(panic)) => resume_unwind(panic),
            Err(_) => Err(Failure::new(Code::Cancelled, "the runtime has shut down")),
        });
        let work = run_past(
            tower_deadline::current(),
            mem::replace(work, Box::pin(wait)),
        );
        let (running, limit) = (self.running.subscribe(), self.run_on_for);
        let task: Task = Box::pin(async move {
            let abandoned = async {
                tell.closed().await;
                sleep(limit).await;
            };
            let work = AssertUnwindSafe(work).catch_unwind();
            let outcome = match select(pin!(work), pin!(abandoned)).await {
                Either::Left((outcome, _)) => Some(outcome),
                Either::Right(_) => None,
            };
            match outcome {
                Some(outcome) => drop(tell.send(outcome)),
                None => tracing::warn!(?limit, "cut off a keyed handler that its client had left"),
            }
            drop(running);
        });
        let task = self.carried.iter().fold(task, |task, carry| carry(task));
        tokio::spawn(task.in_current_span());
    }
}

/// Runs `work` to its end, with the caller's deadline as the ambient one until that has passed.
async fn run_past<T>(deadline: Option<Instant>, mut work: ResponseFuture<T>) -> Result<T, Failure> {
    if let Some(deadline) = deadline {
        let left = deadline.saturating_duration_since(Instant::now());
        let own = deadline - TIME_TO_ANSWER.min(left / 10);
        if let Ok(outcome) = timeout_at(deadline, tower_deadline::scope(own, &mut work)).await {
            return outcome;
        }
    }
    work.await
}
