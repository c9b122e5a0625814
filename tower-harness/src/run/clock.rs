use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Longer budgets are cut to this, so that no deadline overflows.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 30);

/// A run's time budget, which stands still while the run waits for a person.
pub(crate) struct Clock(Mutex<State>);

struct State {
    deadline: Instant,
    stopped_at: Option<Instant>,
    /// The calls that are waiting for a person.
    waiting: u32,
    /// Whether a call has come back undecided, and the run has done nothing since.
    parked: bool,
}

impl State {
    fn deadline(&self) -> Instant {
        self.deadline + self.stopped_at.map_or(Duration::ZERO, |at| at.elapsed())
    }
}

impl Clock {
    pub(super) fn start(budget: Duration) -> Self {
        let deadline = Instant::now() + budget.min(LONGEST);
        Self(Mutex::new(State {
            deadline,
            stopped_at: None,
            waiting: 0,
            parked: false,
        }))
    }

    /// When the time runs out, if nobody is waited for from now on.
    pub(crate) fn deadline(&self) -> Instant {
        self.0.lock().deadline()
    }

    pub(super) fn begin_wait(&self) {
        self.change(|state| state.waiting += 1);
    }

    pub(super) fn end_wait(&self) {
        self.change(|state| state.waiting -= 1);
    }

    /// Stops the clock until the run's next call: it is the person that the run now waits for.
    pub(crate) fn park(&self) {
        self.change(|state| state.parked = true);
    }

    /// Notes that the run is at work, and says whether it has time left.
    pub(super) fn resume(&self) -> bool {
        self.change(|state| state.parked = false) > Instant::now()
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Instant {
        let mut state = self.0.lock();
        state.deadline = state.deadline();
        change(&mut state);
        state.stopped_at = (state.parked || state.waiting > 0).then(Instant::now);
        state.deadline
    }
}
