//! The part of a stored body that describes the action, whatever has become of it.

use std::{collections::BTreeMap, ops::Not, time::Duration};

use metrics::SharedString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Json, present};
use crate::repetition::Repeatable;

/// What a record is about, with all that another process needs to finish it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredAction {
    #[serde(with = "name")]
    pub(crate) tool: SharedString,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller: Option<String>,
    #[serde(default)]
    pub(crate) identity: Vec<Json>,
    pub(crate) lease_ms: u64,
    /// How long its owner may be silent, if a transaction ends the claim. Such a claim is never in
    /// doubt: it expires with its lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) heartbeat_ms: Option<u64>,
    /// How long the finished record lasts. `None` is for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) keep_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) held: bool,
    /// How long the downstream keeps the key, if the request was sent with one that it honours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resend_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) status_check: bool,
    /// Whether its request had something that is not stored, such as credentials.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) attached: bool,
    /// Whether its request may have gone to another downstream than its tool's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) has_fallback: bool,
    /// How many calls of the tool its run may make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_calls: Option<u32>,
    /// In format 1, the markers that this action's success moves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) reopens: Vec<String>,
    pub(crate) matches: Option<Digest>,
    /// The rule that made the key and `matches`, where there is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) recipe: Option<u64>,
    /// A short hash of each field, so that a conflict can name it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fields: BTreeMap<String, u32>,
    /// The step of a durable run that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) step: Option<u64>,
    /// The downstream key of the step that this action is to reverse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) undoes: Option<String>,
    /// In format 1, the marker that tells whether this action has been reopened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) watches: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) edit: Option<Box<Edit>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Box<Repeatable>>,
}

/// Names another record of the same call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) id: String,
    pub(crate) matches: Option<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) original: Link,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<Json>,
    /// Whether it led to an action that another call sent, perhaps in other words.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) was_not_sent: bool,
    /// The result as the original's caller saw it, if that is not the record's.
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) result: Option<Json>,
}

/// A hash of all that a repeat may not change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest(pub(crate) u128);

impl StoredAction {
    /// Whether the two would be one action in one run, as far as their records can tell.
    pub(crate) fn has_identity_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.identity.iter(), other.identity.iter());
        ours.map(|it| it.get()).eq(theirs.map(|it| it.get()))
            || self.recipe.is_some() && (self.recipe, self.matches) == (other.recipe, other.matches)
    }

    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    pub(crate) fn keep(&self) -> Option<Duration> {
        self.keep_ms.map(Duration::from_millis)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(const_hex::Buffer::<16>::new().format(&self.0.to_be_bytes()))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = const_hex::decode_to_array(<&str>::deserialize(deserializer)?);
        Ok(Self(u128::from_be_bytes(bytes.map_err(de::Error::custom)?)))
    }
}

mod name {
    use metrics::SharedString;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(name: &SharedString, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(name)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<SharedString, D::Error> {
        String::deserialize(from).map(Into::into)
    }
}
