use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use tower_loop_guard::Stop;

use super::{clock::Clock, log::Log};
use crate::{Code, Failure, harness::Shared};

/// A run that is in use. The loop guard does not forget a run while one of these exists.
pub(crate) struct RunState {
    pub(crate) id: String,
    pub(crate) caller: Option<String>,
    pub(crate) guard: tower_loop_guard::Run,
    progress: Arc<Progress>,
}

impl RunState {
    pub(crate) fn open(
        shared: &Shared,
        caller: Option<String>,
        id: String,
    ) -> Result<Self, Failure> {
        if id.is_empty() {
            return Err(Failure::new(
                Code::InvalidArguments,
                "the run's id is empty",
            ));
        }
        let guard = shared
            .guard
            .run(caller.as_deref().unwrap_or_default(), &id)?;
        let progress = guard.local(|| Progress {
            clock: Clock::start(shared.policy.run.deadline),
            log: Log::default(),
            retries: AtomicU32::new(0),
            measured: AtomicBool::new(false),
        });
        Ok(Self {
            id,
            caller,
            guard,
            progress,
        })
    }

    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// Marks the start of some work, and stops the run if its time is spent.
    pub(crate) fn start_work(&self) {
        if !self.progress.clock.resume() {
            self.guard.stop(Stop::Time);
        }
    }
}

/// What the harness keeps of a run, for as long as the loop guard keeps the run.
pub(crate) struct Progress {
    pub(crate) clock: Clock,
    pub(super) log: Log,
    retries: AtomicU32,
    measured: AtomicBool,
}

impl Progress {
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

    /// The run's retries. The first call also reports them as a metric.
    pub(super) fn measure_retries(&self) -> u32 {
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
