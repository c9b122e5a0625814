use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tower_loop_guard::{LoopGuard, Stop};
use tower_saga::Saga;

use super::{clock::Clock, log::Log, turns::Turns};
use crate::{
    Code, Failure,
    call::{CallContext, CallResult},
    durable::Setbacks,
};

/// A run that is in use. The loop guard does not forget a run while one of these exists.
pub(crate) struct RunState {
    pub(crate) id: String,
    pub(crate) caller: Option<String>,
    pub(crate) guard: tower_loop_guard::Run,
    /// Present if the run is durable.
    pub(crate) saga: Option<Saga>,
    pub(crate) setbacks: Setbacks,
    /// How often this go at a durable run has reported input from the user.
    inputs: AtomicU32,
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
            setbacks: Setbacks::default(),
            inputs: AtomicU32::new(0),
            progress,
        })
    }

    /// The same run for its rollback, which the run's time budget does not bind.
    pub(crate) fn untimed(mut self) -> Self {
        self.progress = Arc::new(Progress::new(Duration::MAX));
        self.unmeasured()
    }

    /// A run that only lends a call its name, and so is not counted in the metrics.
    pub(crate) fn unmeasured(self) -> Self {
        self.progress.measured.store(true, Relaxed);
        self
    }

    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// Begins a turn, unless a resumed run is only going through an input that it has had.
    pub(crate) fn user_input(&self) {
        if self.saga.is_some() {
            let nth = self.inputs.fetch_add(1, Relaxed) + 1;
            if nth <= self.progress.inputs.fetch_max(nth, Relaxed) {
                return self.guard.forget_repeats();
            }
        }
        // A count would give one name to two processes' turns.
        let name = RandomState::new().hash_one(&self.id);
        self.begin_turn(&mut self.progress.turns.lock(), Some(name));
    }

    /// Puts a call in its turn, which a gateway's client may begin with it.
    pub(crate) fn enter_turn(&self, context: &mut CallContext) -> Option<InFlight> {
        let mut turns = self.progress.turns.lock();
        if context.may_begin_turn && turns.is_begun_by(context.turn) {
            self.begin_turn(&mut turns, context.turn);
            self.progress.log.shorten();
        }
        context.turn = turns.current;
        context.may_begin_turn.then(|| {
            turns.begin_call();
            InFlight {
                progress: self.progress.clone(),
                was_admitted: true,
            }
        })
    }

    fn begin_turn(&self, turns: &mut Turns, name: Option<u64>) {
        tracing::debug!(run = self.id, named = name.is_some(), "a turn begins");
        turns.begin(name);
        self.progress.clock.set_left(self.progress.time);
        self.guard.user_input();
        if self.guard.stopped().is_none() {
            self.progress.closed.store(false, Relaxed);
        }
    }

    /// Stops the run if the turn's time is spent.
    pub(crate) fn check_time(&self) {
        // A turn that began between the look and the stop would start out stopped.
        let _turns = self.progress.turns.lock();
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

/// Keeps a run from being idle until it is dropped.
pub(crate) struct InFlight {
    progress: Arc<Progress>,
    was_admitted: bool,
}

impl InFlight {
    pub(crate) fn end(mut self, outcome: &CallResult) {
        let code = outcome.as_ref().err().map(Failure::code);
        self.was_admitted = !matches!(code, Some(Code::RunStopped | Code::BudgetExceeded));
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.progress.turns.lock().end_call(self.was_admitted);
    }
}

/// What the harness keeps of a run, for as long as the loop guard keeps the run.
pub(crate) struct Progress {
    /// What each turn gets.
    time: Duration,
    pub(crate) clock: Clock,
    turns: Mutex<Turns>,
    /// The inputs from the user that a durable run has had, in all of its goes.
    pub(crate) inputs: AtomicU32,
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
            time,
            clock: Clock::start(time),
            turns: Mutex::new(Turns::new()),
            inputs: AtomicU32::new(0),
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
