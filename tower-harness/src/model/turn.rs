use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_degrade::{Served, Source};
use tower_schema::Checked;

use crate::format::Reply;

/// A model's reply, and how it was come by.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// The reply.
    pub reply: Reply,
    /// The name of the model that gave it.
    pub model: String,
    /// If that is a fallback, a sentence that says so and why.
    pub degraded: Option<String>,
    /// The valid output, if there is a [schema](super::Model::output) and the reply is
    /// [final](Reply::is_final).
    pub output: Option<Value>,
    /// Whether the reply is the repair of one whose output was not valid.
    pub repaired: bool,
}

impl Turn {
    pub(super) fn new(first_model: &str, served: Served<Checked<Reply>>) -> Self {
        let model = match &served.source {
            Source::Live => first_model,
            fallback => fallback.name(),
        };
        Self {
            model: model.to_owned(),
            degraded: served.notice(),
            reply: served.value.response,
            output: served.value.value,
            repaired: served.value.repaired.is_some(),
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("reply", &self.reply)
            .field("model", &self.model)
            .field("degraded", &self.degraded.is_some())
            .field("repaired", &self.repaired)
            .finish_non_exhaustive()
    }
}
