//! The work that a harness does with no caller.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::Harness;

/// A harness's background work, which goes on until this is [stopped](Self::stop) or dropped.
#[must_use = "the work stops when this is dropped"]
pub struct Background {
    latest: LatestHarness,
    jobs: Mutex<JoinSet<()>>,
}

/// Gives a job the harness with the tools of this moment.
#[derive(Clone)]
pub(crate) struct LatestHarness(Arc<Mutex<Harness>>);

impl LatestHarness {
    pub(crate) fn new(harness: &Harness) -> Self {
        Self(Arc::new(Mutex::new(harness.clone())))
    }

    pub(crate) fn get(&self) -> Harness {
        self.0.lock().clone()
    }
}

impl Harness {
    /// Starts the work that needs no caller, such as asking status checks about doubts. It never
    /// sends a write. A gateway starts it by itself.
    ///
    /// Start it once in each process. The processes on one store share the work.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start_background(&self) -> Background {
        let background = Background::idle(self);
        background.start();
        background
    }
}

impl Background {
    /// One with no jobs yet, for a gateway that has still to learn its tools.
    pub(crate) fn idle(harness: &Harness) -> Self {
        Self {
            latest: LatestHarness::new(harness),
            jobs: Mutex::default(),
        }
    }

    /// Starts every job. A job may be dropped at any await, as in a crash, so it keeps in the store
    /// whatever must not be lost.
    pub(crate) fn start(&self) {
        let harness = self.latest.get();
        tracing::debug!(?harness, "starting the background work");
        self.spawn(super::doubts::ask_in_turns(self.latest.clone()));
        #[cfg(feature = "notify")]
        for receiver in &harness.shared.receivers {
            self.spawn(receiver.clone().deliver(harness.clone()));
        }
    }

    pub(crate) fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        self.jobs.lock().spawn(job);
    }

    #[cfg(all(feature = "mcp", feature = "web"))]
    pub(crate) fn latest(&self) -> LatestHarness {
        self.latest.clone()
    }

    /// Goes on with the tools of `harness`, which [`Harness::with_tools`] has made.
    pub fn use_tools_of(&self, harness: &Harness) {
        *self.latest.0.lock() = harness.clone();
    }

    /// Stops the work, and waits until it has let go of the store and the tools.
    pub async fn stop(&self) {
        let mut jobs = std::mem::take(&mut *self.jobs.lock());
        jobs.shutdown().await;
    }
}

impl fmt::Debug for Background {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Background")
            .field("jobs", &self.jobs.lock().len())
            .finish_non_exhaustive()
    }
}
