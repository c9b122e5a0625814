use std::time::Duration;

use serde_json::json;

use super::{
    commit::SETTINGS,
    row::{group_id, id},
};
use crate::{Entry, Key, SwapStatement, Version, durable::Write};

/// The text of `swap.sql`, for one table.
pub(super) struct Swap(String);

impl Swap {
    pub(super) fn new(table: &str) -> Self {
        Self(format!(
            include_str!("swap.sql"),
            table = table,
            settings = SETTINGS
        ))
    }
}

impl SwapStatement for Swap {
    fn sql(&self) -> &str {
        &self.0
    }

    fn parameter(&self, key: Key, expected: Version, entry: Entry, patience: Duration) -> String {
        let write = Write::new(key, Some(expected), entry);
        let fields = json!({
            "space": key.space,
            "group_id": group_id(key.group),
            "id": id(&key).to_string(),
            "expected": write.expected,
            "version": write.version,
            "format": write.format,
            "body": write.body,
            "tag": write.tag,
            "ttl": write.ttl_micros,
            "patience": i32::try_from(patience.as_millis()).unwrap_or(i32::MAX).to_string(),
        });
        fields.to_string()
    }
}
