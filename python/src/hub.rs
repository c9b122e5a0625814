//! The thread on which a process's harnesses run, and the mailboxes that they share.

use std::{
    collections::HashMap,
    future::pending,
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use futures_util::FutureExt;
use pyo3::prelude::*;
use tokio::{
    runtime::{self, Handle},
    time::{sleep, timeout},
};

use crate::{
    attempt::Attempt, call::Call, lock, log, log::LogRecord, mailbox::Mailbox, outcome::Outcome,
    store::Stores,
};

/// How often a thread that waits here lets Python handle signals.
pub(crate) const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// How long the calls that are cut short get to record that.
const TIME_TO_RECORD: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(2);

/// What Python's dispatching thread must see to.
#[derive(IntoPyObject)]
pub(crate) enum Event {
    Attempt(Attempt),
    Interruption(Interruption),
    Outcome(Outcome),
    Log(LogRecord),
}

/// The coroutine of this attempt must be cancelled.
#[pyclass(frozen, get_all, module = "tower_harness._native")]
pub(crate) struct Interruption {
    pub(crate) attempt: u64,
}

pub(crate) struct Shared {
    pub(crate) runtime: Handle,
    pub(crate) events: Mailbox<Event>,
    /// Where idle worker threads wait.
    pub(crate) workers: Mailbox<Attempt>,
    pub(crate) stores: Arc<Stores>,
    /// The calls that have not ended, by their owners' numbers.
    pub(crate) calls: Mutex<HashMap<u64, Call>>,
}

impl Shared {
    /// Runs `work` on the hub's thread. Ctrl-C ends the wait, and not the work.
    pub(crate) fn block_on<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> PyResult<T> {
        let answer = Arc::new(Mailbox::new());
        let (sender, work) = (answer.clone(), AssertUnwindSafe(work).catch_unwind());
        (self.runtime).spawn(async move { sender.push(work.await) });
        loop {
            match answer.pop(py, SIGNAL_PERIOD) {
                Some(answer) => return Ok(answer.unwrap_or_else(|panic| resume_unwind(panic))),
                None => py.check_signals()?,
            }
        }
    }

    /// Gives an attempt to an idle worker thread, or else asks for a new one.
    pub(crate) fn give_to_worker(&self, attempt: Attempt) {
        if let Err(attempt) = self.workers.offer(attempt) {
            self.events.push(Event::Attempt(attempt));
        }
    }

    /// Ends the calls of one engine, or of all. A write that is running on a thread gets `patience`
    /// to return, and is then recorded as in doubt.
    pub(crate) async fn end_calls(&self, engine: Option<u64>, patience: Duration) {
        let calls = || -> Vec<Call> {
            let is_meant = |call: &&Call| engine.is_none_or(|it| it == call.engine());
            let all = lock(&self.calls);
            all.values().filter(is_meant).cloned().collect()
        };
        let until_none = async |is_left: fn(&Call) -> bool| {
            while calls().iter().any(is_left) {
                sleep(POLL).await;
            }
        };
        calls().iter().for_each(Call::leave);
        if !patience.is_zero() && calls().iter().any(Call::is_blocked) {
            tracing::warn!(target: "tower_harness", ?patience, "waiting for the writes that are still running");
            let _ = timeout(patience, until_none(Call::is_blocked)).await;
        }
        calls().iter().for_each(Call::abandon);
        let recorded = async {
            until_none(|_| true).await;
            self.stores.become_idle().await;
        };
        let _ = timeout(TIME_TO_RECORD, recorded).await;
    }
}

#[pyclass(frozen, module = "tower_harness._native")]
pub(crate) struct Hub {
    pub(crate) shared: Arc<Shared>,
    /// Dropping it ends a pause.
    pause: Mutex<Option<mpsc::Sender<()>>>,
}

#[pymethods]
impl Hub {
    #[new]
    fn new() -> PyResult<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_keep_alive(Duration::from_millis(100))
            .build()?;
        let shared = Arc::new(Shared {
            runtime: runtime.handle().clone(),
            events: Mailbox::new(),
            workers: Mailbox::new(),
            stores: Arc::default(),
            calls: Mutex::default(),
        });
        let thread = thread::Builder::new().name("tower-harness".into());
        thread.spawn(move || runtime.block_on(pending::<()>()))?;
        log::send_to(&shared);
        let pause = Mutex::default();
        Ok(Self { shared, pause })
    }

    /// All that has happened, after up to `seconds` of waiting for the first.
    fn events(&self, py: Python<'_>, seconds: u64) -> Vec<Event> {
        let events = &self.shared.events;
        let first = events.pop(py, Duration::from_secs(seconds));
        first.into_iter().chain(events.take_all()).collect()
    }

    /// Makes this thread an idle worker for up to `seconds`.
    fn next_attempt(&self, py: Python<'_>, seconds: u64) -> Option<Attempt> {
        self.shared.workers.pop(py, Duration::from_secs(seconds))
    }

    /// Says whether an idle worker has taken it.
    fn offer(&self, attempt: Attempt) -> bool {
        self.shared.workers.offer(attempt).is_ok()
    }

    fn set_log_level(&self, level: i64) {
        log::set_level(level.clamp(0, 255) as u8);
    }

    /// Closes the SQLite files, and holds the hub's thread where it has no lock, for a `fork`.
    ///
    /// It keeps Python's lock, so that no other thread starts anything meanwhile.
    fn pause(&self) {
        let ((paused, is_paused), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        let stores = self.shared.stores.clone();
        self.shared.runtime.spawn(async move {
            let _closed = stores.pause().await;
            let _ = paused.send(());
            let _ = resumed.recv();
        });
        let _ = is_paused.recv();
        *lock(&self.pause) = Some(resume);
    }

    fn resume(&self) {
        lock(&self.pause).take();
    }

    /// Ends every call, and closes the SQLite files. A later call opens them again.
    fn wind_up(&self, py: Python<'_>, patience: u64) -> PyResult<()> {
        let shared = self.shared.clone();
        self.shared.block_on(py, async move {
            shared.end_calls(None, Duration::from_secs(patience)).await;
            let _ = timeout(TIME_TO_RECORD, shared.stores.pause()).await;
        })
    }
}
