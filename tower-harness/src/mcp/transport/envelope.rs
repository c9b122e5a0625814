//! Finds out what kind of message a line is, without building a tree of it.

use rmcp::model::RequestId;
use serde::{Deserialize, de::IgnoredAny};

const MAX_OUTLINE_BYTES: usize = 8 << 10;

pub(super) enum Envelope {
    Request(RequestId),
    Response(RequestId),
    Notification,
    /// It has no method, result or error. JavaScript writes a result that is `undefined` so.
    OnlyId(RequestId),
    /// JSON of any other shape.
    Other,
}

impl Envelope {
    /// `None` unless it is JSON.
    pub(super) fn of(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Fields {
            jsonrpc: Option<IgnoredAny>,
            id: Option<RequestId>,
            method: Option<String>,
            result: Option<IgnoredAny>,
            error: Option<IgnoredAny>,
        }

        serde_json::from_slice::<IgnoredAny>(json).ok()?;
        let Ok(fields) = serde_json::from_slice::<Fields>(json) else {
            return Some(Self::Other);
        };
        Some(
            match (fields.id, fields.method, fields.result.or(fields.error)) {
                // A line of a server's log may have an `id` too.
                _ if fields.jsonrpc.is_none() => Self::Other,
                (Some(id), Some(_), None) => Self::Request(id),
                (Some(id), None, Some(_)) => Self::Response(id),
                (Some(id), None, None) => Self::OnlyId(id),
                (None, Some(method), _) if method.starts_with("notifications/") => {
                    Self::Notification
                }
                _ => Self::Other,
            },
        )
    }
}

/// The top level of a JSON text that is too long to keep, or cannot be parsed:
/// `{"result":{},"id":7}`.
///
/// The start of the text would not do, since the TypeScript SDK writes a response's id last.
#[derive(Default)]
pub(super) struct Outline {
    kept: Vec<u8>,
    depth: usize,
    /// Within a string, where its content begins in `kept`.
    string_start: Option<usize>,
    is_escaped: bool,
}

impl Outline {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.extend(text);
        outline
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let (depth_before, is_full) = (self.depth, self.kept.len() >= MAX_OUTLINE_BYTES);
            match (byte, self.string_start) {
                _ if self.is_escaped => self.is_escaped = false,
                (b'\\', Some(_)) => self.is_escaped = true,
                (b'"', Some(start)) => {
                    self.string_start = None;
                    // A long string is emptied, to leave room for the fields after it.
                    if is_full {
                        self.kept.truncate(start);
                    }
                }
                (b'"', None) => self.string_start = Some(self.kept.len() + 1),
                (b'{' | b'[', None) => self.depth += 1,
                (b'}' | b']', None) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.kept.len() < MAX_OUTLINE_BYTES {
                self.kept.push(byte);
            }
        }
    }

    pub(super) fn as_json(&self) -> &[u8] {
        &self.kept
    }
}
