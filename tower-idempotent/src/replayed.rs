use std::{fmt, time::Duration};

use serde_json::value::RawValue;

use crate::body::Edit;

pub(crate) type OnReplay<Res> = dyn Fn(&mut Res, &Replayed<'_>) + Send + Sync;

/// Says of a response that it is that of an earlier call.
pub struct Replayed<'a> {
    pub(crate) age: Duration,
    pub(crate) edit: Option<&'a Edit>,
}

impl Replayed<'_> {
    /// How long ago the result was recorded. Zero if this call recovered it.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Whether a reviewer edited the call that ran.
    pub fn was_edited(&self) -> bool {
        self.edit.is_some()
    }

    /// The change, if it was given to [`Intent::edited_from`](crate::Intent::edited_from).
    pub fn change(&self) -> Option<&RawValue> {
        self.edit?.change.as_deref()
    }

    /// Whether the edit made the call a repeat of another, which was sent in its own words.
    #[doc(hidden)]
    pub fn has_other_words(&self) -> bool {
        self.edit.is_some_and(|edit| edit.was_not_sent)
    }

    pub(crate) fn mark<Res>(self, mut response: Res, on_replay: Option<&OnReplay<Res>>) -> Res {
        if let Some(on_replay) = on_replay {
            on_replay(&mut response, &self);
        }
        response
    }
}

impl fmt::Debug for Replayed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replayed")
            .field("age", &self.age)
            .field("was_edited", &self.was_edited())
            .finish_non_exhaustive()
    }
}
