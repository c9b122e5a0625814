use std::{
    borrow::Cow,
    fmt,
    time::{Duration, SystemTime},
};

use crate::{Key, Record};

/// Asks for one page of a space's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// The [space](Key::space) to list.
    pub space: &'static str,
    /// Which of its records, and in what order.
    pub filter: Filter,
    /// The last record of the page before.
    pub after: Option<Cursor>,
    /// The most records to return. A shorter page is the last one.
    pub limit: usize,
}

/// Which records a [`Query`] lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// All, in key order.
    All,
    /// Those of one [group](Key::group), in key order.
    Group(u64),
    /// Those with this tag, oldest first by creation time, then in key order.
    Tag(Cow<'static, str>),
    /// Those with this tag, in the reverse of that order.
    TagNewestFirst(Cow<'static, str>),
}

/// A place in a listing. It stays valid when its record changes or goes. As text, it is safe in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// The record's creation time.
    pub created_at: SystemTime,
    /// The record's key.
    pub key: Key,
}

impl Cursor {
    /// Reads what `Display` writes, as a place in `space`.
    pub fn parse(space: &'static str, text: &str) -> Option<Self> {
        let (nanos, key) = text.split_once('-')?;
        let created = Duration::from_nanos(nanos.parse().ok()?);
        Some(Self {
            created_at: SystemTime::UNIX_EPOCH.checked_add(created)?,
            key: Key::parse(space, key).ok()?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let created = self.created_at.duration_since(SystemTime::UNIX_EPOCH);
        write!(f, "{}-{}", created.unwrap_or_default().as_nanos(), self.key)
    }
}

impl From<&Record> for Cursor {
    fn from(record: &Record) -> Self {
        Self {
            created_at: record.created_at,
            key: record.key,
        }
    }
}
