use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::Fingerprint;

/// Longer budgets are cut to this, so that no deadline overflows.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 30);

/// A turn's time budget, which stands still while the run waits for a person.
pub(crate) struct Clock(Mutex<State>);

struct State {
    deadline: Instant,
    stopped_at: Option<Instant>,
    /// The calls that are waiting for a person.
    waiting: u32,
    /// The actions that came back undecided. While there is one, only work takes time: the run may
    /// tell its user and look things up, but when it idles, it is the person that it waits for.
    undecided: Vec<Fingerprint>,
    /// The work in flight that began while an action was undecided.
    working: u32,
}

impl State {
    fn deadline(&self) -> Instant {
        (self.stopped_at).map_or(self.deadline, |at| self.deadline + at.elapsed())
    }
}

impl Clock {
    pub(super) fn start(budget: Duration) -> Self {
        let deadline = Instant::now() + budget.min(LONGEST);
        Self(Mutex::new(State {
            deadline,
            stopped_at: None,
            waiting: 0,
            undecided: Vec::new(),
            working: 0,
        }))
    }

    /// When the time runs out, if nobody is waited for from now on.
    pub(crate) fn deadline(&self) -> Instant {
        self.0.lock().deadline()
    }

    /// Sets the time that is left, for a new turn or a run that is resumed.
    pub(crate) fn set_left(&self, left: Duration) {
        self.change(|state| {
            state.deadline = Instant::now() + left.min(LONGEST);
            state.undecided.clear();
        });
    }

    pub(super) fn begin_wait(&self) {
        self.change(|state| state.waiting += 1);
    }

    pub(super) fn end_wait(&self) {
        self.change(|state| state.waiting -= 1);
    }

    /// Notes whether a gated action still awaits a person, now that a call for it has ended.
    pub(crate) fn set_undecided(&self, action: Fingerprint, is_undecided: bool) {
        self.change(|state| {
            state.undecided.retain(|&other| other != action);
            state.undecided.extend(is_undecided.then_some(action));
        });
    }

    pub(super) fn is_spent(&self) -> bool {
        self.deadline() <= Instant::now()
    }

    /// Says whether the clock must be told when this work ends.
    pub(super) fn begin_work(&self) -> bool {
        let is_idling = !self.0.lock().undecided.is_empty();
        if is_idling {
            self.change(|state| state.working += 1);
        }
        is_idling
    }

    pub(super) fn end_work(&self) {
        self.change(|state| state.working -= 1);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        state.deadline = state.deadline();
        change(&mut state);
        let is_idle = !state.undecided.is_empty() && state.working == 0;
        state.stopped_at = (is_idle || state.waiting > 0).then(Instant::now);
    }
}
