//! A job's record, and the decisions about it, apart from all I/O.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tower_deadline::Backoff;
use tower_state_store::{Entry, Record, StoreError, records};

use crate::RunId;

const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const AFTER_FAILURES: Backoff = Backoff::new(Duration::from_secs(1), LONGEST_PAUSE);
const AFTER_CRASHES: Backoff = Backoff::new(Duration::from_secs(20), LONGEST_PAUSE);
/// The crashes in a row that may be bad luck, and so bring no pause.
const PARDONED_CRASHES: u32 = 2;
/// The retries of a run that gets no further. They take most of a day.
const MOST_RETRIES: u32 = 32;

/// What is to become of a run once a go at it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// Nothing: it has finished or been rolled back.
    End,
    /// Another go after a backoff, and no sooner than this.
    Retry(Duration),
    /// Another go when it is woken, or else at this time on the store's clock.
    Wait(Option<SystemTime>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredJob {
    #[serde(flatten)]
    pub(super) id: RunId,
    pub(super) workflow: String,
    pub(super) state: State,
    /// Names the latest go.
    pub(super) token: u64,
    /// Whether what the run waits for may have changed since that go began.
    pub(super) woken: bool,
    /// Whether somebody has asked for a rollback.
    pub(super) rolls_back: bool,
    /// When its alarm rings, in milliseconds on the store's clock.
    pub(super) alarm_ms: Option<u64>,
    /// How far the run had come when the two counts below were last cleared.
    reached: u64,
    pub(crate) crashes: u32,
    failures: u32,
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// A process is having a go at the run, or died in one.
    Held(Heartbeat),
    /// The next worker that looks is to take it.
    Ready,
    /// No worker looks at it.
    Resting,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) beats: u64,
    pub(super) lease_ms: u64,
    /// How long ago the last beat was. It is stored, since others also write the record.
    pub(super) silent_ms: u64,
}

impl StoredJob {
    pub(super) fn new(id: RunId, workflow: String) -> Self {
        Self {
            id,
            workflow,
            state: State::Ready,
            token: 0,
            woken: false,
            rolls_back: false,
            alarm_ms: None,
            reached: 0,
            crashes: 0,
            failures: 0,
            problem: None,
        }
    }

    pub(crate) fn read(record: &Record) -> Result<Self, StoreError> {
        let mut job: Self = records::decode(record)?;
        if let State::Held(heartbeat) = &mut job.state {
            heartbeat.silent_ms = heartbeat.silent_ms.saturating_add(millis(record.age()));
        }
        Ok(job)
    }

    /// Only the jobs that a worker must look at are tagged, so those that rest cost nothing.
    pub(super) fn entry(&self) -> Entry {
        match self.state {
            State::Resting => records::encode(self),
            _ => records::encode(self).tagged(active_tag(&self.workflow)),
        }
    }

    pub(super) fn heartbeat(&self) -> Option<Heartbeat> {
        match self.state {
            State::Held(heartbeat) => Some(heartbeat),
            _ => None,
        }
    }

    /// Differs after each sign of life from whoever holds the job. `None` if nobody does.
    pub(super) fn pulse(&self) -> Option<(u64, u64)> {
        self.heartbeat().map(|it| (self.token, it.beats))
    }

    pub(super) fn is_held_by(&self, token: u64) -> bool {
        self.token == token && self.heartbeat().is_some()
    }

    pub(crate) fn retry_at(&self) -> Option<SystemTime> {
        let alarm = self.alarm_ms.filter(|_| self.state == State::Resting)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(alarm))
    }

    pub(super) fn has_retries(&self) -> bool {
        self.failures < MOST_RETRIES
    }

    pub(super) fn taken(self, token: u64, lease: Duration) -> Self {
        Self {
            state: State::Held(Heartbeat {
                beats: 0,
                lease_ms: millis(lease),
                silent_ms: 0,
            }),
            token,
            woken: false,
            alarm_ms: None,
            ..self
        }
    }

    pub(super) fn renewed(mut self) -> Self {
        if let State::Held(heartbeat) = &mut self.state {
            (heartbeat.beats, heartbeat.silent_ms) = (heartbeat.beats + 1, 0);
        }
        self
    }

    /// A go that is under way may have looked too early, so it is followed by another.
    pub(super) fn awakened(mut self) -> Self {
        match self.state {
            State::Held(_) => self.woken = true,
            _ => self.state = State::Ready,
        }
        self
    }

    /// The job after a go that never came to its end. The run has `reached` so far.
    pub(super) fn after_crash(self, reached: u64, now: SystemTime) -> Self {
        let mut job = self.having_reached(reached);
        job.crashes = job.crashes.saturating_add(1);
        job.problem = Some("its process died, or its body panicked or was dropped".to_owned());
        match job.crashes.checked_sub(PARDONED_CRASHES + 1) {
            Some(more) => job.resting(Some(now + AFTER_CRASHES.delay_in_upper_half(more + 1))),
            None => job.resting(None).awakened(),
        }
    }

    /// The job after a go that left the run unfinished.
    pub(super) fn after(self, sequel: Sequel, reached: u64, now: SystemTime) -> Self {
        let mut job = self.having_reached(reached);
        job.crashes = 0;
        let until = match sequel {
            Sequel::Retry(least) if job.has_retries() => {
                job.failures += 1;
                now.checked_add(AFTER_FAILURES.delay_in_upper_half(job.failures).max(least))
            }
            Sequel::Wait(until) => until,
            _ => None,
        };
        job.resting(until)
    }

    /// The job as `plan` has it, with what others have asked for since the plan was made.
    pub(super) fn following(self, plan: &Self) -> Self {
        let job = Self {
            rolls_back: self.rolls_back,
            ..plan.clone()
        };
        if self.woken { job.awakened() } else { job }
    }

    /// A run that gets further is not one that keeps failing.
    fn having_reached(mut self, reached: u64) -> Self {
        if reached > self.reached {
            (self.reached, self.crashes, self.failures) = (reached, 0, 0);
        }
        self
    }

    fn resting(self, until: Option<SystemTime>) -> Self {
        Self {
            state: State::Resting,
            woken: false,
            alarm_ms: until.map(epoch_millis),
            ..self
        }
    }
}

/// A job's holder, as one process has seen it over time.
///
/// Only looks that the store answered are counted, and on the watcher's own clock. So neither an
/// outage of the store nor a step of its calendar makes a live holder seem dead.
#[derive(Clone, Copy, Default)]
pub(super) struct Silence {
    pulse: Option<(u64, u64)>,
    lasted: Duration,
    has_beaten: bool,
}

impl Silence {
    /// Takes in a look that came `pause` after the last, and says whether the holder is dead.
    pub(super) fn proves_death(&mut self, job: &StoredJob, pause: Duration) -> bool {
        let Some(heartbeat) = job.heartbeat() else {
            return false;
        };
        let (pulse, lease) = (job.pulse(), heartbeat.lease_ms);
        self.lasted = match self.pulse == pulse {
            true => self.lasted + pause,
            false => Duration::ZERO,
        };
        self.has_beaten |= self.pulse.is_some() && self.pulse != pulse;
        self.pulse = pulse;
        // What died while no worker was up need not be watched for a whole lease.
        let is_long_gone = !self.has_beaten && heartbeat.silent_ms >= lease.saturating_mul(5);
        millis(self.lasted) >= if is_long_gone { lease / 6 } else { lease }
    }
}

pub(super) fn active_tag(workflow: &str) -> String {
    format!("active:{workflow}")
}

pub(super) fn epoch_millis(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    millis(since.unwrap_or_default())
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
