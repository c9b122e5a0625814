//! A record's body, format 1.

mod encode;
mod json;

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};
use tower_classify::Fingerprint;
use tower_state_store::{Entry, Record};

pub(crate) use self::json::Json;
use crate::{LedgerError, transition::Status};

pub(crate) const SPACE: &str = "ledger";
pub(crate) const FORMAT: u16 = 1;
/// The tag of running records too, since one whose owner dies is in doubt with no further write.
pub(crate) const OPEN: &str = "open";

#[derive(Clone, Deserialize)]
pub(crate) struct Body<'a> {
    pub(crate) state: Status,
    /// Boxed, so that a body is cheap to move.
    pub(crate) action: Cow<'a, Box<Action>>,
    /// Tells apart the tries at an action, each of which has its own downstream key.
    pub(crate) attempt: u64,
    /// When the attempt began, if that is not when the record was made.
    pub(crate) began_ms: Option<u64>,
    /// The last reopening before the action was done.
    pub(crate) reopening: Option<u64>,
    pub(crate) settled_by: Option<String>,
    /// Makes this record a pointer to that of the edited call.
    pub(crate) edited_to: Option<Box<Alias>>,
    #[serde(default, deserialize_with = "present")]
    pub(crate) request: Option<Json>,
    #[serde(default, deserialize_with = "present")]
    pub(crate) result: Option<Json>,
}

/// What a record is about, with all that another process needs to finish it.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Action {
    pub(crate) tool: Cow<'static, str>,
    pub(crate) run: Option<String>,
    pub(crate) caller: Option<String>,
    pub(crate) identity: Vec<Json>,
    pub(crate) matches: Option<Fingerprint>,
    pub(crate) lease_ms: u64,
    /// How long the finished record lasts. `None` is for ever.
    pub(crate) keep_ms: Option<u64>,
    #[serde(default)]
    pub(crate) held: bool,
    /// How long the downstream keeps the key, if the request was sent with one that it honours.
    pub(crate) resend_ms: Option<u64>,
    #[serde(default)]
    pub(crate) status_check: bool,
    pub(crate) edit: Option<Box<Edit>>,
    /// The marker that tells whether this action has been reopened.
    pub(crate) watches: Option<String>,
    /// The markers that this action's success moves.
    #[serde(default)]
    pub(crate) reopens: Vec<String>,
}

/// Another intent, under which the same call is known.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub(crate) id: String,
    pub(crate) matches: Option<Fingerprint>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) original: Alias,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<Json>,
    /// The result as the original's caller saw it, if that is not the record's.
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) result: Option<Json>,
}

impl<'a> Body<'a> {
    #[expect(clippy::borrowed_box, reason = "it is what the `Cow` borrows")]
    pub(crate) fn new(state: Status, action: &'a Box<Action>, attempt: u64) -> Self {
        Self::of(state, Cow::Borrowed(action), attempt)
    }

    fn of(state: Status, action: Cow<'a, Box<Action>>, attempt: u64) -> Self {
        Self {
            state,
            action,
            attempt,
            began_ms: None,
            reopening: None,
            settled_by: None,
            edited_to: None,
            request: None,
            result: None,
        }
    }

    pub(crate) fn read(record: &Record) -> Result<Self, LedgerError> {
        // The parser's error may quote the body, so it is left out.
        serde_json::from_str(record.body(FORMAT)?)
            .map_err(|_| LedgerError::Unreadable(record.key.to_string()))
    }

    /// Reads the usual record that a repeat meets without parsing it: `action`, plainly done.
    pub(crate) fn read_done(record: &Record, action: &Action) -> Option<Self> {
        let rest = record
            .body(FORMAT)
            .ok()?
            .strip_prefix(&encode::start(Status::Done, action, 0).0)?;
        let (attempt, rest) = rest.strip_prefix(",\"attempt\":")?.split_once(',')?;
        let result = rest.strip_prefix("\"result\":")?.strip_suffix('}')?;
        Some(Self {
            result: Some(Json(result.into())),
            ..Self::of(
                Status::Done,
                Cow::Owned(Box::new(action.clone())),
                attempt.parse().ok()?,
            )
        })
    }

    pub(crate) fn into_owned(self) -> Body<'static> {
        Body {
            state: self.state,
            action: Cow::Owned(self.action.into_owned()),
            attempt: self.attempt,
            began_ms: self.began_ms,
            reopening: self.reopening,
            settled_by: self.settled_by,
            edited_to: self.edited_to,
            request: self.request,
            result: self.result,
        }
    }

    /// Records the effect. The request was only kept to recover it.
    pub(crate) fn succeed(&mut self, result: Option<Json>) {
        self.state = Status::Done;
        self.result = result;
        self.request = None;
    }

    pub(crate) fn entry(&self) -> Entry {
        let entry = Entry::new(FORMAT, encode::body(self)).expires_in(self.ttl());
        match self.state {
            Status::Running | Status::InDoubt if self.edited_to.is_none() => entry.tagged(OPEN),
            _ => entry,
        }
    }

    fn ttl(&self) -> Option<Duration> {
        match self.state {
            Status::Running | Status::InDoubt => None,
            // No record says as much, unless there is an operator's word to keep.
            Status::NotDone if self.settled_by.is_none() => Some(Duration::ZERO),
            _ if self.action.held => None,
            _ => self.action.keep(),
        }
    }
}

impl Action {
    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    pub(crate) fn keep(&self) -> Option<Duration> {
        self.keep_ms.map(Duration::from_millis)
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Keeps a stored `null`, such as the result `()`, apart from a missing field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}
