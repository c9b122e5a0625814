use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tower_loop_guard::{LoopGuard, Stop};
use tower_saga::Saga;

use super::{clock::Clock, log::Log};
use crate::{Code, Failure};

/// A run that is in use. The loop guard does not forget a run while one of these exists.
pub(crate) struct RunState {
    pub(crate) id: String,
    pub(crate) caller: Option<String>,
    pub(crate) guard: tower_loop_guard::Run,
    /// Present if the run is durable.
    pub(crate) saga: Option<Saga>,
    progress: Arc<Progress>,
}

impl RunState {
    pub(crate) fn open(
        guard: &LoopGuard,
        time: Duration,
        caller: Option<String>,
        id: String,
    ) -> Result<Self, Failure> {
        if id.is_empty() {
            return Err(Failure::new(
                Code::InvalidArguments,
                "the run's id is empty",
            ));
        }
        let guard = guard.run(caller.as_deref().unwrap_or_default(), &id)?;
        let progress = guard.local(|| Progress::new(time));
        Ok(Self {
            id,
            caller: caller.filter(|name| !name.is_empty()),
            guard,
            saga: None,
            progress,
        })
    }

    /// The same run for its rollback, which the run's time budget does not bind.
    pub(crate) fn untimed(mut self) -> Self {
        self.progress = Arc::new(Progress::new(Duration::MAX));
        self.progress.measured.store(true, Relaxed);
        self
    }

    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// Stops the run if its time is spent.
    pub(crate) fn check_time(&self) {
        if self.progress.clock.is_spent() {
            self.guard.stop(Stop::Time);
        }
    }

    /// Whether a model may be asked. A loop or the last step ends the tool calls, but leaves the
    /// means for the model to tell its user so.
    pub(crate) fn afford_attempt(&self) -> Result<(), Failure> {
        self.check_time();
        self.guard.check().or_else(|stopped| {
            let only_tools = matches!(self.guard.stopped(), Some(Stop::Loop | Stop::Steps));
            let has_means = self.guard.can_spend() && !self.progress.clock.is_spent();
            (only_tools && has_means).then_some(()).ok_or(stopped)
        })
    }

    /// Admits a model's turn. A stopped run gets one at most, so that an agent's loop still ends.
    pub(crate) fn admit_turn(&self) -> Result<(), Failure> {
        self.afford_attempt()?;
        match self.guard.stopped() {
            Some(stop) if self.progress.closed.swap(true, Relaxed) => Err(stop.into()),
            _ => Ok(()),
        }
    }

    /// Notes that a durable run's call to `tool` may wait for a person.
    pub(crate) async fn begin_wait(&self, step: u64, tool: &str) -> Result<(), Failure> {
        self.progress.waits.lock().insert(step, tool.to_owned());
        match &self.saga {
            Some(saga) => saga.begin_wait(step).await,
            None => Ok(()),
        }
    }

    pub(crate) fn end_wait(&self, step: u64) {
        self.progress.waits.lock().remove(&step);
        self.saga.iter().for_each(|saga| saga.end_wait(step));
    }

    pub(crate) fn cancel(&self) {
        self.progress.closed.store(true, Relaxed);
        self.guard.stop(Stop::Cancelled);
    }
}

/// What the harness keeps of a run, for as long as the loop guard keeps the run.
pub(crate) struct Progress {
    pub(crate) clock: Clock,
    pub(crate) log: Log,
    pub(crate) retries: AtomicU32,
    /// By step, the tools of a durable run's calls that await a person. The next go is not charged for them.
    pub(crate) waits: Mutex<HashMap<u64, String>>,
    measured: AtomicBool,
    /// Whether the run has had its closing turn, or is to get none.
    pub(crate) closed: AtomicBool,
}

impl Progress {
    fn new(time: Duration) -> Self {
        Self {
            clock: Clock::start(time),
            log: Log::default(),
            retries: AtomicU32::new(0),
            waits: Mutex::default(),
            measured: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }
    }

    pub(crate) fn count_retry(&self) {
        self.retries.fetch_add(1, Relaxed);
    }

    /// Stops the clock until the guard is dropped.
    pub(crate) fn pause(self: Arc<Self>) -> impl Send {
        struct Paused(Arc<Progress>);
        impl Drop for Paused {
            fn drop(&mut self) {
                self.0.clock.end_wait();
            }
        }
        self.clock.begin_wait();
        Paused(self)
    }

    /// Keeps the clock going until the guard is dropped, if it would otherwise stand still.
    pub(crate) fn work(self: &Arc<Self>) -> Option<impl Send + use<>> {
        struct Working(Arc<Progress>);
        impl Drop for Working {
            fn drop(&mut self) {
                self.0.clock.end_work();
            }
        }
        self.clock.begin_work().then(|| Working(self.clone()))
    }

    /// The run's retries. The first call also reports them as a metric.
    pub(crate) fn measure_retries(&self) -> u32 {
        let retries = self.retries.load(Relaxed);
        if !self.measured.swap(true, Relaxed) {
            metrics::histogram!("run_retries").record(retries);
        }
        retries
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.measure_retries();
    }
}
