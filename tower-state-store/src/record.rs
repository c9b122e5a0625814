use std::{
    borrow::Cow,
    fmt,
    time::{Duration, SystemTime},
};

use crate::{Key, StoreError, Version};

/// What a writer puts under a key.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Chosen by the writer, so that it can recognise a write whose answer was lost.
    pub version: Version,
    /// The version of the body's encoding.
    pub format: u16,
    /// The content: JSON, by convention, so that SQL can read it.
    pub body: String,
    /// Puts the record in an index, for [`Filter::Tag`](crate::Filter::Tag). Tag only what someone
    /// has to find, such as open work: an untagged record is cheaper to write.
    pub tag: Option<Cow<'static, str>>,
    /// How long the record lives after this write. `None` is for ever, and zero deletes it.
    pub ttl: Option<Duration>,
}

impl Entry {
    /// An untagged entry with a fresh version, which never expires.
    pub fn new(format: u16, body: String) -> Self {
        Self {
            version: Version::fresh(),
            format,
            body,
            tag: None,
            ttl: None,
        }
    }

    /// Sets the [`tag`](Self::tag).
    #[must_use]
    pub fn tagged(mut self, tag: impl Into<Cow<'static, str>>) -> Self {
        self.tag = Some(tag.into());
        self
    }

    /// Sets the [`ttl`](Self::ttl).
    #[must_use]
    pub fn expires_in(mut self, ttl: impl Into<Option<Duration>>) -> Self {
        self.ttl = ttl.into();
        self
    }
}

// The body holds arguments and results, which must stay out of logs.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("version", &self.version)
            .field("format", &self.format)
            .field("tag", &self.tag)
            .field("ttl", &self.ttl)
            .finish_non_exhaustive()
    }
}

/// A live entry as it was read. Every time is on the store's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its key.
    pub key: Key,
    /// What was last written.
    pub entry: Entry,
    /// When it was inserted. A swap keeps this.
    pub created_at: SystemTime,
    /// When it was last written.
    pub written_at: SystemTime,
    /// When it was read.
    pub read_at: SystemTime,
}

impl Record {
    /// How long ago it was last written.
    pub fn age(&self) -> Duration {
        self.read_at
            .duration_since(self.written_at)
            .unwrap_or_default()
    }

    /// The body, unless its format is newer than `supported`.
    pub fn body(&self, supported: u16) -> Result<&str, StoreError> {
        match self.entry.format {
            found if found > supported => Err(StoreError::NewerFormat { found, supported }),
            _ => Ok(&self.entry.body),
        }
    }
}

/// The answer to a conditional write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    /// The entry is stored, durably if the store is durable.
    Stored {
        /// When, on the store's clock.
        at: SystemTime,
    },
    /// The condition did not hold, and nothing changed. This is what the key holds instead.
    Refused(Option<Box<Record>>),
}
