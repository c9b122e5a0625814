use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Filter, Query};

/// Sorts after every hex digit.
const AFTER_HEX: &str = "g";

/// The year 9999.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_799);

/// A [`Query`] as one range of one index.
pub(super) struct Listing {
    /// Uses `?2` to `?4`, or to `?3` if there is no [`time`](Self::time). `?1` is the space.
    pub(super) condition: &'static str,
    pub(super) order: &'static str,
    pub(super) texts: [String; 2],
    pub(super) time: Option<SystemTime>,
    pub(super) limit: i64,
}

impl Listing {
    pub(super) fn of(query: &Query) -> Self {
        let limit = query.limit.try_into().unwrap_or(i64::MAX);
        let id = query.after.map(|cursor| cursor.key.to_string());
        let id = id.unwrap_or_default();
        let time = query.after.map(|cursor| cursor.created_at);
        let by_key = |prefix: String, id: String| Self {
            condition: "id > ?2 AND id < ?3",
            order: "id",
            texts: [id.max(prefix.clone()), prefix + AFTER_HEX],
            time: None,
            limit,
        };
        match &query.filter {
            Filter::All => by_key(String::new(), id),
            Filter::Group(group) => by_key(format!("{group:016x}"), id),
            Filter::Tag(tag) => Self {
                condition: "tag = ?2 AND (created_at, id) > (?4, ?3)",
                order: "created_at, id",
                texts: [tag.to_string(), id],
                time: time.or(Some(UNIX_EPOCH)),
                limit,
            },
            Filter::TagNewestFirst(tag) => Self {
                condition: "tag = ?2 AND (created_at, id) < (?4, ?3)",
                order: "created_at DESC, id DESC",
                texts: [tag.to_string(), id],
                time: time.or(Some(UNIX_EPOCH + END_OF_TIME)),
                limit,
            },
        }
    }
}
