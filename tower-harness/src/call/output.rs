use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::Error};
use serde_json::Value;

/// A tool's result, and how it was come by.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub(crate) value: Arc<Value>,
    #[serde(skip)]
    pub(crate) replayed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) edit: Option<Arc<Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) degraded: Option<String>,
    /// Whether the value is a status check's answer, and may lack what the tool's own would have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_stand_in: bool,
    /// Whether the value only describes a result that has no JSON form. Such an output cannot be
    /// written, so the ledger records the success without it.
    #[serde(
        default,
        skip_serializing_if = "std::ops::Not::not",
        serialize_with = "refuse"
    )]
    pub(crate) is_description: bool,
}

fn refuse<S: Serializer>(_: &bool, _: S) -> Result<S::Ok, S::Error> {
    Err(S::Error::custom("the result has no JSON form"))
}

impl ToolOutput {
    /// A fresh result of the tool that was called.
    pub fn new(value: Value) -> Self {
        Self {
            value: Arc::new(value),
            replayed: false,
            edit: None,
            degraded: None,
            is_stand_in: false,
            is_description: false,
        }
    }

    /// What the tool returned.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// What the tool returned, without its [`notes`](Self::notes).
    pub fn into_value(self) -> Value {
        Arc::unwrap_or_clone(self.value)
    }

    /// Whether this is the stored result of an earlier call, so that nothing ran now.
    pub fn is_replay(&self) -> bool {
        self.replayed
    }

    /// The arguments that the tool ran with, if a reviewer changed them or approved an earlier
    /// wording.
    pub fn edited_arguments(&self) -> Option<&Value> {
        self.edit.as_deref()
    }

    /// Whether the result came from the cache or from a fallback tool.
    pub fn is_degraded(&self) -> bool {
        self.degraded.is_some()
    }

    /// Whether the value only [describes](crate::Host::gave_description) the result.
    #[doc(hidden)]
    pub fn is_description(&self) -> bool {
        self.is_description
    }

    /// What a model must be told along with the value: one line for each way in which this is not
    /// the fresh result of the call as it was made.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let replay = self.replayed.then(|| {
            "REPLAYED: this action was already done and was not repeated. This is its result."
                .to_owned()
        });
        let edit = self.edit.as_ref().map(|arguments| {
            format!(
                "EDITED: it did not run as you wrote it, but as a reviewer approved it: {arguments}. \
                 Go by that, and do not make up the difference."
            )
        });
        let degraded = self
            .degraded
            .as_ref()
            .map(|how| format!("DEGRADED: {how} Say so if you pass it on."));
        [replay, edit, degraded].into_iter().flatten()
    }
}

impl fmt::Debug for ToolOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolOutput")
            .field("replayed", &self.replayed)
            .field("edited", &self.edit.is_some())
            .field("degraded", &self.degraded)
            .finish_non_exhaustive()
    }
}
