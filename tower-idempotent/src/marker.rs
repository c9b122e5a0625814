//! The order of calls that bear on each other, apart from all I/O.
//!
//! A marker is a record about one subject, such as the booking of order 7. Between its claim and
//! its request, a call that can reopen the subject takes the marker's next number, and a call that
//! can be reopened notes the last one taken. So the order is that of the claims, however late an
//! outcome is learned. Actions that one status check cannot tell apart share a marker in the same way.

use std::{collections::BTreeMap, ops::Not, time::Duration};

use serde::{Deserialize, Serialize};

use crate::transition::Reopening;

/// The lifetime that stands for "for ever".
pub(crate) const FOR_EVER: u64 = u64::MAX;
/// A marker outlives its records by this much, since some are written just after it.
const MARGIN: Duration = Duration::from_secs(60);
/// Calls with no record have nobody to settle them, so only so many are remembered as open.
const MOST_UNRECORDED: usize = 64;

/// By field, a hash of what a call is about and one of how it is spelled.
pub type Details = BTreeMap<String, (u64, u64)>;

/// A call's part in one marker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) id: String,
    pub(crate) role: Role,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) details: Details,
    /// For how long a reopener makes the marker, if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) keep_ms: Option<u64>,
    /// The last number taken once the call had joined. `None` until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) number: Option<u64>,
    /// Whether it is that of another run, which resent the attempt.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) is_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// A later success reopens it.
    Watches,
    /// Its success reopens the earlier ones.
    Reopens,
    /// A status check would take any other's effect for its own.
    SharesCheck,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marker {
    /// The last attempt to succeed, which is all that records of format 1 know of.
    pub(crate) last: Option<u64>,
    count: u64,
    /// The longest that a record which relies on this lasts, once it is finished.
    pub(crate) keep_ms: u64,
    /// The store's time until which it must last besides, after a step back of the calendar.
    #[serde(skip_serializing_if = "Option::is_none")]
    until_ms: Option<u64>,
    /// The unfinished attempts that rely on it.
    watchers: Vec<u64>,
    /// The caller whose unfinished run relies on it, or an empty name.
    pub(crate) held_by: Option<String>,
    /// The calls whose outcome it has not been told.
    open: Vec<Turn>,
    /// For each set of details, the success with the highest number.
    done: Vec<Turn>,
}

/// A call that has taken a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub(crate) attempt: u64,
    pub(crate) tool: String,
    pub(crate) record: Option<String>,
    pub(crate) details: Details,
    pub(crate) number: u64,
    /// When, on the store's clock. Zero if the call made the marker.
    pub(crate) at_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) late: Option<Late>,
}

/// What places a turn that was taken after its claim: by a resend, or in a run that was given
/// another's once-ever action. A call with a lower number may still have come after the effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Late {
    /// By marker, the last number taken when the action was claimed.
    watched: BTreeMap<String, u64>,
    /// Whether it was sent again, so that its effect may be as late as the turn.
    was_sent: bool,
}

impl Late {
    /// For the attempt that has these marks.
    pub(crate) fn of(marks: &[Mark], was_sent: bool) -> Self {
        let watched = marks.iter().filter(|mark| mark.role == Role::Watches);
        let watched = watched.filter_map(|mark| Some((mark.id.clone(), mark.number?)));
        Self {
            watched: watched.collect(),
            was_sent,
        }
    }

    /// Whether it has a bearing on no action at all.
    pub(crate) fn says_nothing(&self) -> bool {
        self.watched.is_empty() && !self.was_sent
    }

    /// Whether the action with these marks is known to have been claimed first.
    fn follows(&self, marks: &[Mark]) -> bool {
        let mut turns = marks.iter().filter(|mark| mark.role == Role::Reopens);
        turns.any(|mark| {
            (mark.number.zip(self.watched.get(&mark.id))).is_some_and(|(own, &last)| own <= last)
        })
    }
}

/// Where an action stands among a marker's turns.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    After(u64),
    /// It never joined, since nothing could reopen it then. Only the clock can place it: this is
    /// when it was claimed, and when the marker was made.
    At {
        claimed_ms: u64,
        made_ms: u64,
    },
}

impl Turn {
    /// What this call's success does to an action that was there before the turn was taken. The
    /// action has `marks`, and watches with these `details`.
    pub(crate) fn reopens(&self, details: &Details, marks: &[Mark]) -> Option<Reopening> {
        let success = self.bearing_on(details)?;
        match &self.late {
            Some(late) if !late.follows(marks) => late.was_sent.then_some(Reopening::Unordered),
            _ => Some(success),
        }
    }

    /// What this call's success does to an action with these details, if anything.
    pub(crate) fn bearing_on(&self, action: &Details) -> Option<Reopening> {
        let (mut shared, mut is_exact) = (0, true);
        for (field, ours) in &self.details {
            match action.get(field) {
                Some(theirs) if theirs.0 != ours.0 => return None,
                theirs => {
                    shared += usize::from(theirs.is_some());
                    is_exact &= theirs == Some(ours);
                }
            }
        }
        // Calls that share no field are like tools that share none.
        Some(match is_exact || shared == 0 {
            true => Reopening::Done,
            false => Reopening::Alike,
        })
    }
}

impl Position {
    fn precedes(self, turn: &Turn) -> bool {
        match self {
            Self::After(number) => number < turn.number,
            Self::At {
                claimed_ms,
                made_ms,
            } => claimed_ms <= turn.at_ms.max(made_ms),
        }
    }
}

impl Marker {
    /// Makes the marker last for as long as the attempt's record. Gives the last number taken.
    pub(crate) fn watch(&mut self, attempt: u64, keep_ms: u64) -> u64 {
        if !self.watchers.contains(&attempt) {
            self.watchers.push(attempt);
        }
        self.keep_ms = self.keep_ms.max(keep_ms);
        self.count
    }

    /// Gives `turn` the next number, unless its attempt has one. A late turn replaces the last.
    pub(crate) fn take_turn(&mut self, turn: &Turn) -> u64 {
        let is_own = |other: &Turn| other.attempt == turn.attempt;
        if turn.late.is_some() {
            self.open.retain(|it| !is_own(it) || it.late.is_none());
        } else if let Some(taken) = self.open.iter().find(|it| is_own(it)) {
            return taken.number;
        }
        self.count += 1;
        self.open.push(Turn {
            number: self.count,
            ..turn.clone()
        });
        let unrecorded = |turn: &Turn| turn.record.is_none();
        if self.open.iter().filter(|turn| unrecorded(turn)).count() > MOST_UNRECORDED
            && let Some(oldest) = self.open.iter().position(unrecorded)
        {
            self.open.remove(oldest);
        }
        self.count
    }

    /// Records an attempt's success. Those before it no longer matter, whatever became of them.
    pub(crate) fn succeed(&mut self, attempt: u64) {
        let own: Vec<_> = (self.open.extract_if(.., |it| it.attempt == attempt)).collect();
        for turn in own {
            // A late one may say less than an earlier one, so it takes the place of none.
            if turn.late.is_none() {
                let matters =
                    |other: &Turn| other.details != turn.details || other.number > turn.number;
                self.open.retain(matters);
                self.done.retain(matters);
                self.last = Some(attempt);
            }
            self.done.push(turn);
        }
    }

    /// Whether it has been told of the attempt's success.
    pub(crate) fn has_success_of(&self, attempt: u64) -> bool {
        self.done.iter().any(|turn| turn.attempt == attempt)
    }

    /// Forgets an attempt whose record says how it ended.
    pub(crate) fn leave(&mut self, attempt: u64) {
        self.watchers.retain(|&other| other != attempt);
        self.open.retain(|other| other.attempt != attempt);
    }

    pub(crate) fn ttl(&self) -> Option<Duration> {
        let can_expire =
            self.watchers.is_empty() && self.held_by.is_none() && self.keep_ms != FOR_EVER;
        can_expire.then(|| Duration::from_millis(self.keep_ms) + MARGIN)
    }

    /// As [`ttl`](Self::ttl), for a marker that was to expire at `end_ms`. After a step back of the
    /// calendar, the records that were written before it last longer, and so must this.
    pub(crate) fn ttl_after(&mut self, end_ms: u64, now_ms: u64) -> Option<Duration> {
        let left = |end_ms: u64| Duration::from_millis(end_ms.saturating_sub(now_ms));
        if left(end_ms) > Duration::from_millis(self.keep_ms) + MARGIN {
            self.until_ms = self.until_ms.max(Some(end_ms));
        }
        Some(self.ttl()?.max(left(self.until_ms.unwrap_or_default())))
    }

    /// The successes that came after `position`.
    pub(crate) fn done_after(&self, position: Position) -> impl Iterator<Item = &Turn> {
        self.done.iter().filter(move |turn| position.precedes(turn))
    }

    /// The calls that came after `position`, and whose records must say what became of them.
    pub(crate) fn open_after(&self, position: Position) -> impl Iterator<Item = &Turn> {
        self.open.iter().filter(move |turn| position.precedes(turn))
    }
}
