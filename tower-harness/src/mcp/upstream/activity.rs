//! When a server last answered, and whether it may still be working on a request.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::mcp::departure::Departure;

pub(super) struct Activity(Mutex<State>);

struct State {
    answered_at: Instant,
    awaited: usize,
    given_up: Option<GivenUp>,
}

/// The requests that were sent and that nobody waits for any more. The server may not know that.
struct GivenUp {
    last_at: Instant,
    last_deadline: Instant,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State {
            answered_at: Instant::now(),
            awaited: 0,
            given_up: None,
        }))
    }

    /// Only an answer counts. Another thread may go on logging for a server that hangs.
    pub(super) fn note_answer(&self) {
        self.0.lock().answered_at = Instant::now();
    }

    pub(super) fn answered_at(&self) -> Instant {
        self.0.lock().answered_at
    }

    pub(super) async fn silent_for(&self, time: Duration) {
        while self.answered_at().elapsed() < time {
            sleep_until(self.answered_at() + time).await;
        }
    }

    /// Notes an answer to what was sent at `sent_at`. So no request that had been given up by then
    /// keeps the server from answering.
    pub(super) fn note_caught_up(&self, sent_at: Instant) {
        let given_up = &mut self.0.lock().given_up;
        given_up.take_if(|it| it.last_at < sent_at);
    }

    /// Whether a request that may keep the server from answering is still within its time.
    pub(super) fn may_be_working(&self) -> bool {
        let state = self.0.lock();
        let has_time = |it: &GivenUp| Instant::now() < it.last_deadline;
        state.awaited > 0 || state.given_up.as_ref().is_some_and(has_time)
    }

    /// Notes a request that has `time` to be answered, or to report progress.
    pub(super) fn begin<'a>(&'a self, departure: &'a Departure, time: Duration) -> Work<'a> {
        self.0.lock().awaited += 1;
        let began = Instant::now();
        Work {
            activity: self,
            departure,
            began,
            progressed_at: began,
            time: Some(time),
        }
    }
}

pub(super) struct Work<'a> {
    activity: &'a Activity,
    departure: &'a Departure,
    began: Instant,
    progressed_at: Instant,
    /// `None` once it is answered.
    time: Option<Duration>,
}

impl Work<'_> {
    pub(super) fn progressed(&mut self) {
        self.progressed_at = Instant::now();
    }

    pub(super) fn answered(&mut self) {
        self.time = None;
        self.activity.note_caught_up(self.began);
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        let time = self.time.filter(|_| self.departure.has_left());
        let mut state = self.activity.0.lock();
        state.awaited -= 1;
        if let Some(deadline) = time.and_then(|time| self.progressed_at.checked_add(time)) {
            let earlier = state.given_up.as_ref().map(|it| it.last_deadline);
            state.given_up = Some(GivenUp {
                last_at: Instant::now(),
                last_deadline: earlier.map_or(deadline, |it| it.max(deadline)),
            });
        }
    }
}
