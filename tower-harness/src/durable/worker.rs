//! The tasks that take up a named workflow's runs.

use std::{fmt::Display, pin::pin, sync::Arc, time::Duration};

use futures_util::future::select;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Notify, task::JoinSet, time::sleep};
use tower_classify::warning::WarningLimit;
use tower_saga::job::{Due, Watch};

use super::{NamedWorkflow, news::News, sequel::describe};
use crate::{Failure, Outcome, RunId, RunReport};

/// The time between two looks at the store. News takes two looks to become a go.
const PAUSE: Duration = Duration::from_millis(500);
/// The most runs that one worker has under way. The rest wait, or go to another.
const MOST_RUNS: usize = 1000;

type OnOutcome<T> = dyn Fn(RunId, Outcome<T, RunReport>) + Send + Sync;

/// Takes up the runs of a [`NamedWorkflow`] until it is [stopped](Self::stop) or dropped.
///
/// To drop it interrupts the runs that it has under way, as a crash would.
#[derive(Debug)]
#[must_use = "the worker stops when this is dropped"]
pub struct Worker {
    task: JoinSet<()>,
    stop: Arc<Notify>,
}

impl Worker {
    /// Takes up no more runs, and waits until those under way have ended or been suspended.
    pub async fn stop(self) {
        self.stop.notify_one();
        self.task.join_all().await;
    }
}

impl<I, T> NamedWorkflow<I, T>
where
    I: Serialize + DeserializeOwned + Send + 'static,
    T: Send + 'static,
{
    /// Starts a worker for this workflow. Any number of them can share a store.
    ///
    /// It takes up a run whose process died within 10 s, and one whose approval was decided or whose
    /// doubt ended within 2 s. After a failure that may pass, it tries again with backoff.
    ///
    /// # Errors
    ///
    /// If no store is named.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start_worker(&self) -> Result<Worker, Failure> {
        self.start_worker_with(|_, _| {})
    }

    /// As [`start_worker`](Self::start_worker), and calls `on_outcome` after each of its goes.
    ///
    /// A crash can lose that call, so put what must happen in the body.
    pub fn start_worker_with(
        &self,
        on_outcome: impl Fn(RunId, Outcome<T, RunReport>) + Send + Sync + 'static,
    ) -> Result<Worker, Failure> {
        self.workflow.sagas().map(drop)?;
        let work = Arc::new(Work {
            workflow: self.clone(),
            on_outcome: Box::new(on_outcome),
            warnings: WarningLimit::per_minute(1),
        });
        let (mut task, stop) = (JoinSet::new(), Arc::new(Notify::new()));
        task.spawn(work.until(stop.clone()));
        Ok(Worker { task, stop })
    }
}

struct Work<I, T> {
    workflow: NamedWorkflow<I, T>,
    on_outcome: Box<OnOutcome<T>>,
    warnings: WarningLimit,
}

impl<I, T> Work<I, T>
where
    I: Serialize + DeserializeOwned + Send + 'static,
    T: Send + 'static,
{
    async fn until(self: Arc<Self>, stop: Arc<Notify>) {
        let mut goes = JoinSet::new();
        {
            let (listen, watch) = (pin!(self.listen()), pin!(self.watch(&mut goes)));
            select(pin!(stop.notified()), select(listen, watch)).await;
        }
        while goes.join_next().await.is_some() {}
    }

    async fn listen(&self) {
        let mut news = News::new(self.workflow.harness());
        loop {
            let delivered = news.deliver().await.map_err(|error| self.warn(&error));
            if delivered != Ok(true) {
                sleep(PAUSE).await;
            }
        }
    }

    /// Each go has a task of its own, so a body that panics takes no other with it.
    async fn watch(self: &Arc<Self>, goes: &mut JoinSet<()>) {
        let mut watch = Watch::new(self.workflow.harness().sagas(), &self.workflow.name);
        loop {
            while goes.try_join_next().is_some() {}
            let due = watch.look(PAUSE, MOST_RUNS - goes.len()).await;
            for due in due.map_err(|error| self.warn(&error)).unwrap_or_default() {
                let work = self.clone();
                goes.spawn(async move {
                    if let Err(failure) = work.take_up(due).await {
                        work.warn(&describe(&failure));
                    }
                });
            }
            sleep(PAUSE).await;
        }
    }

    async fn take_up(&self, due: Due) -> Result<(), Failure> {
        if let Some((job, input)) = due.take().await? {
            let (id, workflow) = (job.id().clone(), &*self.workflow.name);
            tracing::debug!(workflow, run = id.run, "a worker takes up the run");
            let outcome = self.workflow.resume(job, &input).await?;
            (self.on_outcome)(id, outcome);
        }
        Ok(())
    }

    fn warn(&self, error: &dyn Display) {
        if let Some(suppressed) = self.warnings.admit() {
            let workflow = &*self.workflow.name;
            tracing::warn!(workflow, %error, suppressed, "a worker is held up, and will try again");
        }
    }
}
