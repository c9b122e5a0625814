//! The part of a body that stays the same from the claim to the outcome.

use std::{borrow::Cow, ops::Deref, time::Duration};

use metrics::SharedString;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Json, Matches, encode, json::present};

/// What a record is about, with all that another process needs to finish it.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Action {
    #[serde(deserialize_with = "shared")]
    pub(crate) tool: SharedString,
    pub(crate) run: Option<String>,
    pub(crate) caller: Option<String>,
    /// A list of the fields.
    pub(crate) identity: Option<Json>,
    pub(crate) matches: Option<Matches>,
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

impl Action {
    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    #[inline]
    pub(crate) fn keep(&self) -> Option<Duration> {
        self.keep_ms.map(Duration::from_millis)
    }
}

fn shared<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SharedString, D::Error> {
    String::deserialize(deserializer).map(Into::into)
}

/// Another intent, under which the same call is known.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub(crate) id: String,
    pub(crate) matches: Option<Matches>,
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

/// A call's action beside its JSON, which is written once for all of the call's writes.
pub(crate) struct Sealed {
    action: Box<Action>,
    pub(super) json: String,
}

impl Sealed {
    #[inline]
    pub(crate) fn new(action: Box<Action>) -> Self {
        let json = encode::action(&action);
        Self { action, json }
    }
}

impl Deref for Sealed {
    type Target = Action;

    #[inline]
    fn deref(&self) -> &Action {
        &self.action
    }
}

/// A body's action: the call's own, until it is changed, or one that was read.
#[derive(Clone, Deserialize)]
#[serde(from = "Box<Action>")]
pub(crate) enum ActionCow<'a> {
    Sealed(&'a Sealed),
    Owned(Box<Action>),
}

impl ActionCow<'_> {
    pub(crate) fn to_mut(&mut self) -> &mut Action {
        match self {
            Self::Sealed(sealed) => {
                *self = Self::Owned(sealed.action.clone());
                self.to_mut()
            }
            Self::Owned(action) => action,
        }
    }

    pub(super) fn into_owned(self) -> ActionCow<'static> {
        ActionCow::Owned(match self {
            Self::Sealed(sealed) => sealed.action.clone(),
            Self::Owned(action) => action,
        })
    }

    #[inline]
    pub(super) fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Sealed(sealed) => Cow::Borrowed(&sealed.json),
            Self::Owned(action) => Cow::Owned(encode::action(action)),
        }
    }
}

impl From<Box<Action>> for ActionCow<'_> {
    fn from(action: Box<Action>) -> Self {
        Self::Owned(action)
    }
}

impl Deref for ActionCow<'_> {
    type Target = Action;

    #[inline]
    fn deref(&self) -> &Action {
        match self {
            Self::Sealed(sealed) => sealed,
            Self::Owned(action) => action,
        }
    }
}
