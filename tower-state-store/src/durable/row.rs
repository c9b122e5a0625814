use std::time::{Duration, SystemTime};

use crate::{Entry, Key, Record, Version};

/// A longer life counts as for ever, which keeps every time within the databases' range.
const LONGEST_TTL: Duration = Duration::from_secs(200 * 365 * 24 * 60 * 60);

/// A conditional write, in the databases' types.
pub(crate) struct Write {
    pub(crate) key: Key,
    /// `None` expects the key to be absent.
    pub(crate) expected: Option<i64>,
    pub(crate) version: i64,
    pub(crate) format: i32,
    pub(crate) body: String,
    pub(crate) tag: Option<std::borrow::Cow<'static, str>>,
    pub(crate) ttl_micros: Option<i64>,
}

impl Write {
    pub(crate) fn new(key: Key, expected: Option<Version>, entry: Entry) -> Self {
        let ttl = entry.ttl.filter(|&ttl| ttl <= LONGEST_TTL);
        Self {
            key,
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
    pub(crate) key: Key,
    pub(crate) version: i64,
    pub(crate) format: i32,
    pub(crate) body: String,
    pub(crate) tag: Option<String>,
    pub(crate) created_at: SystemTime,
    pub(crate) written_at: SystemTime,
    pub(crate) expires_at: Option<SystemTime>,
}

impl Row {
    pub(crate) fn into_record(self, now: SystemTime) -> Record {
        let life = |end: SystemTime| end.duration_since(self.written_at).unwrap_or_default();
        Record {
            key: self.key,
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
        }
    }
}
