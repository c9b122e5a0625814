//! The lines of a recording. A reader passes over members that it does not know.

use std::{ops::Not, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::reply::Reply;

/// How every line of a recording begins.
pub const LINE_START: &[u8] = br#"{"gateway":"#;

/// Besides `gateway` and `at`, it has one member. A number names a call of that gateway.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    /// Tells apart the processes that share a file, at once or one after another.
    pub(super) gateway: String,
    #[serde(with = "humantime_serde")]
    pub(super) at: SystemTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) offer: Option<Offer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<Call>,
    /// The call has passed the layers of an enforcing gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sent: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) progress: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) answer: Option<Answer>,
    /// How many lines could not be written before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lost: Option<u64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) stopped: bool,
}

impl Line {
    pub(super) fn now(gateway: &str) -> Self {
        Self {
            gateway: gateway.to_owned(),
            at: SystemTime::now().max(SystemTime::UNIX_EPOCH),
            offer: None,
            call: None,
            sent: None,
            progress: None,
            answer: None,
            lost: None,
            stopped: false,
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut text = serde_json::to_vec(self).unwrap_or_default();
        // Arguments are kept as they were written, and a line's end in JSON is only ever space.
        for byte in text.iter_mut().filter(|it| matches!(it, b'\n' | b'\r')) {
            *byte = b' ';
        }
        text.push(b'\n');
        text
    }
}

/// The servers' tools, from here on.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) tools: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) id: u64,
    pub(super) tool: String,
    pub(super) arguments: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) caller: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<String>,
    /// A hash of the turn's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) turn: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) timeout_ms: Option<u64>,
    /// Whether it went straight to its server.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) observed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) id: u64,
    pub(super) verdict: String,
    /// The failure that the client got, where the verdict does not name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) code: Option<String>,
    /// Whether it ran with a person's approval.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) approved: bool,
    /// The arguments that a reviewer put in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) edited: Option<Value>,
    /// Whether the client had left, or had cancelled the call.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) unread: bool,
    pub(super) reply: Reply,
}
