use std::time::{Duration, SystemTime};

use super::{Fault, Reach};
use crate::{Entry, Key, Record, StoreError, Version};

/// The columns of a [`Row`], in its order.
pub(crate) const COLUMNS: &str =
    "id, version, format, body, tag, created_at, written_at, expires_at";

/// A longer life counts as for ever, which keeps every time within the databases' range.
const LONGEST_TTL: Duration = Duration::from_secs(200 * 365 * 24 * 60 * 60);

/// A conditional write, in the databases' types.
pub(crate) struct Write {
    pub(crate) space: &'static str,
    pub(crate) id: String,
    /// `None` expects the key to be absent.
    pub(crate) expected: Option<i64>,
    pub(crate) version: i64,
    pub(crate) format: i32,
    pub(crate) body: String,
    pub(crate) tag: Option<std::borrow::Cow<'static, str>>,
    pub(crate) ttl_micros: Option<i64>,
}

impl Write {
    pub(super) fn new(key: Key, expected: Option<Version>, entry: Entry) -> Self {
        let ttl = entry.ttl.filter(|&ttl| ttl <= LONGEST_TTL);
        Self {
            space: key.space,
            id: key.to_string(),
            expected: expected.map(|version| version.0.cast_signed()),
            version: entry.version.0.cast_signed(),
            format: entry.format.into(),
            body: entry.body,
            tag: entry.tag,
            ttl_micros: ttl.map(|ttl| ttl.as_nanos().div_ceil(1000) as i64),
        }
    }
}

/// A record, in the databases' types.
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) version: i64,
    pub(crate) format: i32,
    pub(crate) body: String,
    pub(crate) tag: Option<String>,
    pub(crate) created_at: SystemTime,
    pub(crate) written_at: SystemTime,
    pub(crate) expires_at: Option<SystemTime>,
}

impl Row {
    pub(crate) fn into_record(self, space: &'static str, now: SystemTime) -> Result<Record, Fault> {
        let key = Key::parse(space, &self.id).map_err(|error| Fault {
            reach: Reach::Record,
            error: StoreError::backend(error),
        })?;
        let life = |end: SystemTime| end.duration_since(self.written_at).unwrap_or_default();
        Ok(Record {
            key,
            entry: Entry {
                version: Version(self.version.cast_unsigned()),
                // A format that no release wrote reads as too new, so its body is left alone.
                format: self.format.try_into().unwrap_or(u16::MAX),
                body: self.body,
                tag: self.tag.map(Into::into),
                ttl: self.expires_at.map(life),
            },
            created_at: self.created_at,
            written_at: self.written_at,
            read_at: now,
        })
    }
}
