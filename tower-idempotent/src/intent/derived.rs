//! What an intent says when it is derived from a schema and a policy, and not written by hand.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tower_classify::Fingerprint;

use super::{Intent, MAX_SHOWN_FIELD, Scope};
use crate::{
    body::{Digest, millis},
    marker::{Details, Role},
    repetition::Repeatable,
};

/// When a record that matches under another recipe is surely the same action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Whenever it matches.
    Always,
    /// If it was made in the same run.
    InSameRun,
    /// The other recipe ignored something that counts now.
    Never,
}

impl Proof {
    pub(crate) fn holds(self, same_run: bool) -> bool {
        self == Self::Always || self == Self::InSameRun && same_run
    }
}

/// Something that several calls are about.
#[derive(Clone, Debug)]
pub struct Topic {
    pub(crate) role: Role,
    pub(crate) tool: String,
    pub(crate) subject: Option<Fingerprint>,
    pub(crate) details: Details,
    pub(crate) scope: Option<Scope>,
}

impl Topic {
    pub(crate) fn new(role: Role, tool: &str, subject: Option<Fingerprint>) -> Self {
        Self {
            role,
            tool: tool.to_owned(),
            subject,
            details: Details::new(),
            scope: None,
        }
    }

    /// The action is `tool`'s, and a later success with this subject reopens it.
    pub fn watches(tool: &str, subject: Fingerprint, details: Details) -> Self {
        Self {
            details,
            ..Self::new(Role::Watches, tool, Some(subject))
        }
    }

    /// The action's success reopens those of `tool` with this subject and its details. Given the
    /// `scope` that they are done once in, it also reaches those that were not watching.
    pub fn reopens(
        tool: &str,
        subject: Fingerprint,
        details: Details,
        scope: Option<Scope>,
    ) -> Self {
        Self {
            details,
            scope,
            ..Self::new(Role::Reopens, tool, Some(subject))
        }
    }

    /// The tool `checker` is asked about this subject, with these details, to find the action.
    pub fn checked_by(checker: &str, subject: Fingerprint, details: Details) -> Self {
        Self {
            details,
            ..Self::new(Role::SharesCheck, checker, Some(subject))
        }
    }
}

#[doc(hidden)]
impl Intent {
    /// Relates the action to others.
    pub fn about(mut self, topics: impl IntoIterator<Item = Topic>) -> Self {
        self.naming.topics.extend(topics);
        self
    }

    /// Sets the scope.
    pub fn within(mut self, scope: Scope) -> Self {
        self.naming.scope = scope;
        self
    }

    /// Names the rule that made this intent, with a short hash of each field that it compares.
    pub fn by_recipe(mut self, recipe: u64, fields: BTreeMap<String, u32>) -> Self {
        (self.action.recipe, self.action.fields) = (Some(recipe), fields);
        self
    }

    /// Puts `shown` before operators in place of the identity, which may have been simplified.
    pub fn showing<T: Serialize>(mut self, shown: &T) -> Self {
        let json = to_raw_value(shown)
            .ok()
            .filter(|json| json.get().len() <= MAX_SHOWN_FIELD);
        self.action.identity = vec![json.unwrap_or_else(|| RawValue::NULL.to_owned())];
        self
    }

    /// Gives the same call by every other recipe that may have records. `revision` tells that list
    /// from later ones, and a record that differs in one of the `exact` fields is another action.
    pub fn or_earlier(
        mut self,
        revision: u64,
        earlier: Vec<(Self, Proof)>,
        exact: Vec<String>,
    ) -> Self {
        (self.naming.revision, self.naming.earlier, self.naming.exact) = (revision, earlier, exact);
        self
    }

    /// Says that the action is meant to repeat. `words` stands for all of the call's arguments, and
    /// `window` is how long an answer that was lost, or came when the caller `has_left`, holds a
    /// repeat back.
    pub fn repeatable(
        mut self,
        words: Fingerprint,
        window: Duration,
        turn: Option<u64>,
        has_left: Arc<dyn Fn() -> bool + Send + Sync>,
    ) -> Self {
        self.action.repeats = Some(Box::new(Repeatable {
            window_ms: millis(window),
            words: Digest(words.to_u128()),
            turn,
        }));
        self.naming.has_left = Some(has_left);
        self
    }

    /// Names the step of its run that this is. Nothing reopens an action for the step that sent it.
    pub fn sent_by(mut self, step: Option<u64>) -> Self {
        self.action.step = step;
        self
    }

    /// Lets the action's run make at most this many calls of its tool, over all processes.
    pub fn max_calls(mut self, limit: Option<u32>) -> Self {
        self.action.max_calls = limit;
        self
    }

    /// Says whether the request has something that is not stored, such as credentials. Only another
    /// such call may then resend it, or believe "not applied".
    pub fn attached(mut self, is_attached: bool) -> Self {
        self.action.attached = is_attached;
        self
    }

    /// Says whether another downstream may get the request. No status check can then show that it
    /// did not happen.
    pub fn with_fallback(mut self, has_fallback: bool) -> Self {
        self.action.has_fallback = has_fallback;
        self
    }

    /// Says that the action reverses the step that was sent with this key.
    pub fn undoing(mut self, step_key: &str) -> Self {
        self.action.undoes = Some(step_key.to_owned());
        self
    }

    /// What [`undoing`](Self::undoing) has set.
    pub fn undoes(&self) -> Option<&str> {
        self.action.undoes.as_deref()
    }
}
