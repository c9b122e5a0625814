//! A record's body, format 1.

mod action;
mod done;
mod encode;
mod json;
mod keep;
mod matches;
mod writer;

use std::time::Duration;

use serde::Deserialize;
use tower_state_store::{Entry, Record, Version};

use self::{action::ActionCow, json::present};
pub(crate) use self::{
    action::{Action, Alias, Edit, Sealed},
    done::Done,
    json::Json,
    keep::Keep,
    matches::Matches,
    writer::{Writer, name},
};
use crate::{LedgerError, transition::Status};

pub(crate) const SPACE: &str = "ledger";
pub(crate) const FORMAT: u16 = 1;
/// The tag of running records too, since one whose owner dies is in doubt with no further write.
pub(crate) const OPEN: &str = "open";

#[derive(Clone, Deserialize)]
pub(crate) struct Body<'a> {
    pub(crate) state: Status,
    pub(crate) action: ActionCow<'a>,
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

impl<'a> Body<'a> {
    #[inline]
    pub(crate) fn new(state: Status, action: &'a Sealed, attempt: u64) -> Self {
        Self {
            state,
            action: ActionCow::Sealed(action),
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

    pub(crate) fn into_owned(self) -> Body<'static> {
        Body {
            state: self.state,
            action: self.action.into_owned(),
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
    #[inline]
    pub(crate) fn succeed(&mut self, result: Option<Json>) {
        self.state = Status::Done;
        self.result = result;
        self.request = None;
    }

    #[inline]
    pub(crate) fn entry(&self, version: Version) -> Entry {
        let is_open = matches!(self.state, Status::Running | Status::InDoubt);
        let mut entry = Entry::new(FORMAT, encode::body(self));
        entry.version = version;
        entry.tag = (is_open && self.edited_to.is_none()).then_some(OPEN.into());
        entry.ttl = self.ttl();
        entry
    }

    #[inline]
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

#[inline]
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
