//! A record's body, as it is stored.

mod action;

use std::{
    ops::Not,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use tower_state_store::{Entry, Version, records};

pub(crate) use self::action::{Digest, Edit, Link, StoredAction};
use crate::{ledger::Doubt, marker::Mark, transition::Status, uptime};

pub(crate) const SPACE: &str = "ledger";
/// The tag of running records too, since one whose owner dies is in doubt with no further write.
pub(crate) const OPEN: &str = "open";

/// How long a try that did not happen is kept, where it must be and its action is once-ever.
const FAILED_TRY: Duration = Duration::from_hours(7 * 24);

pub(crate) type Json = Box<RawValue>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Body {
    pub(crate) state: Status,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) result: Option<Json>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) request: Option<Json>,
    /// Tells apart the tries at an action, each of which has its own downstream key.
    pub(crate) attempt: u64,
    /// When the attempt began, if that is not when the record was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) began_ms: Option<u64>,
    /// When it was last claimed for a resend, which may have been its first arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resent_ms: Option<u64>,
    /// The writer's [uptime](crate::uptime), where a status check will have to wait from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) uptime: Option<u64>,
    /// How long its owner may be silent, if that is less than its lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) silence_ms: Option<u64>,
    /// For how long after this write an earlier owner, who fell silent, may still be sending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lease_left_ms: Option<u64>,
    /// How long it had been in doubt before this write, which only marked it so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) aged_ms: Option<u64>,
    /// The request for approval that this attempt was last sent under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<String>,
    /// Where this attempt stands among the calls that bear on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) marks: Vec<Mark>,
    /// The other runs that were given this action as their own. `None` is a call outside any run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shared_with: Vec<Option<String>>,
    /// Whether a rollback has begun to reverse it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) undoing: bool,
    /// Whether no caller has had the answer, where the action is meant to repeat.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) unread: bool,
    /// The spell in which such an action ended in its tool's own error, or succeeded unread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) spell: Option<u64>,
    /// In format 1, the last reopening before the action was done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reopening: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) settled_by: Option<String>,
    /// The first failure that left this attempt in doubt, for an operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resent_by: Option<String>,
    /// Whether its tool has just refused it.
    #[serde(skip)]
    pub(crate) was_refused: bool,
    /// Makes this record a pointer to that of the edited call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) edited_to: Option<Box<Link>>,
    pub(crate) action: Arc<StoredAction>,
    #[serde(skip)]
    pub(crate) doubt: Doubt,
}

impl Body {
    pub(crate) fn new(state: Status, action: Arc<StoredAction>, attempt: u64) -> Self {
        Self {
            state,
            unread: action.repeats.is_some(),
            spell: None,
            action,
            attempt,
            began_ms: None,
            resent_ms: None,
            uptime: None,
            silence_ms: None,
            lease_left_ms: None,
            aged_ms: None,
            approval: None,
            marks: Vec::new(),
            shared_with: Vec::new(),
            undoing: false,
            reopening: None,
            settled_by: None,
            cause: None,
            resent_by: None,
            was_refused: false,
            edited_to: None,
            request: None,
            result: None,
            doubt: Doubt::None,
        }
    }

    pub(crate) fn action_mut(&mut self) -> &mut StoredAction {
        Arc::make_mut(&mut self.action)
    }

    /// Records the effect. The request was only kept to recover it.
    pub(crate) fn succeed(&mut self, result: Option<Json>) {
        self.state = Status::Done;
        self.result = result;
        self.request = None;
    }

    /// Whether a person allowed only other runs to send it, so that `run` may not resend it unasked.
    pub(crate) fn is_approved_for_others(&self, run: Option<&str>) -> bool {
        // `None` also stands for the runs that are too many to name.
        let mut sharers = self.shared_with.iter().flatten();
        self.approval.is_some()
            && self.action.run.as_deref() != run
            && !sharers.any(|sharer| Some(&**sharer) == run)
    }

    /// Notes that a call in `run` counts on a once-ever action, which its own run must then not undo.
    /// Says whether that is news.
    pub(crate) fn share_with(&mut self, run: Option<&String>) -> bool {
        const MOST_NAMED: usize = 16;
        let is_noted = |run| self.shared_with.iter().any(|other| other.as_ref() == run);
        let is_news = self.action.keep_ms.is_none()
            && run != self.action.run.as_ref()
            && !is_noted(run)
            && !is_noted(None);
        if is_news {
            let run = run.filter(|_| self.shared_with.len() < MOST_NAMED);
            self.shared_with.push(run.cloned());
        }
        is_news
    }

    pub(crate) fn entry(&mut self, version: Version) -> Entry {
        let is_open = matches!(self.state, Status::Running | Status::InDoubt)
            && self.action.heartbeat_ms.is_none();
        self.uptime = (is_open && self.action.status_check).then(uptime::now);
        self.silence_ms.take_if(|_| self.state != Status::Running);
        self.lease_left_ms.take_if(|_| !is_open);
        let mut entry = self.encode().expires_in(self.ttl());
        entry.version = version;
        entry.tag =
            (is_open && self.edited_to.is_none() && self.spell.is_none()).then_some(OPEN.into());
        entry
    }

    /// The result may be long, so it is appended. serde would check its text once more, and leave
    /// it in a buffer of twice its size.
    fn encode(&mut self) -> Entry {
        let result = self.result.take();
        let mut entry = records::encode(self);
        if let Some(result) = &result {
            let member = [r#","result":"#, result.get(), "}"];
            entry.body.pop();
            (entry.body).reserve_exact(member.iter().map(|part| part.len()).sum());
            entry.body.extend(member);
        }
        self.result = result;
        entry
    }

    fn ttl(&self) -> Option<Duration> {
        match self.state {
            // Such a doubt ends by itself.
            Status::Running | Status::InDoubt if self.action.repeats.is_some() => {
                self.action.keep()
            }
            Status::Running if self.action.heartbeat_ms.is_some() => Some(self.action.lease()),
            Status::Running | Status::InDoubt => None,
            // No record says as much, unless there is an operator's word or an approval to keep. But
            // where this try replaced another, a late copy of that one's claim must find the key taken.
            Status::NotDone if self.settled_by.is_none() => {
                Some(match (&self.approval, self.began_ms) {
                    (None, None) => Duration::ZERO,
                    _ => self.action.keep().unwrap_or(FAILED_TRY),
                })
            }
            _ if self.action.held => None,
            _ => self.action.keep(),
        }
    }
}

pub(crate) fn unix_millis(time: SystemTime) -> u64 {
    millis(
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    )
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Keeps a stored `null`, such as the result `()`, apart from a missing field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}
