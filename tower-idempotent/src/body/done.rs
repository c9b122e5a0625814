use std::{ops::Range, time::Duration};

use tower_state_store::Record;

use super::{FORMAT, Sealed};

/// The usual record that a repeat meets: its own action, plainly done. Its text shows as much, so
/// only the result needs parsing.
pub(crate) struct Done {
    record: Box<Record>,
    result: Range<usize>,
}

impl Done {
    /// Gives the record back if it has anything more to say.
    pub(crate) fn read(record: Box<Record>, action: &Sealed) -> Result<Self, Box<Record>> {
        match Self::find_result(&record, action) {
            Some(result) => Ok(Self { record, result }),
            None => Err(record),
        }
    }

    pub(crate) fn find_result(record: &Record, action: &Sealed) -> Option<Range<usize>> {
        if action.watches.is_some() || action.edit.is_some() {
            return None;
        }
        let body = record.body(FORMAT).ok()?.strip_suffix('}')?;
        let result = body
            .strip_prefix(r#"{"state":"done","action":"#)?
            .strip_prefix(&action.json)?
            .strip_prefix(r#","attempt":"#)?
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .strip_prefix(r#","result":"#)?;
        Some(body.len() - result.len()..body.len())
    }

    pub(crate) fn result(&self) -> &str {
        &self.record.entry.body[self.result.clone()]
    }

    pub(crate) fn age(&self) -> Duration {
        self.record.age()
    }
}
