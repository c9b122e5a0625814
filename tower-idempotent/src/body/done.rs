use std::{mem, time::Duration};

use serde::Deserialize;
use tower_state_store::Record;

use super::{FORMAT, Matches};

const BEFORE_RESULT: &str = r#"{"state":"done","result":"#;

/// The usual record that a repeat meets: plainly done, with the same values. The two ends of its
/// text show as much, so only the result needs parsing.
pub(crate) struct Done {
    body: String,
    pub(crate) age: Duration,
}

impl Done {
    /// Takes the record's body, unless it has anything more to say.
    #[inline]
    pub(crate) fn take(record: &mut Record, matches: Option<Matches>) -> Option<Self> {
        let rest = record.body(FORMAT).ok()?.strip_prefix(BEFORE_RESULT)?;
        let rest = rest.strip_suffix("}}")?;
        let rest = match matches {
            Some(matches) => matches
                .with_hex(|digits| rest.strip_suffix('"')?.strip_suffix(digits))?
                .strip_suffix('"')?,
            None => rest.strip_suffix("null")?,
        };
        rest.ends_with(r#","matches":"#).then_some(())?;
        let (age, body) = (record.age(), mem::take(&mut record.entry.body));
        Some(Self { body, age })
    }

    #[inline]
    pub(crate) fn result<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        let rest = &self.body[BEFORE_RESULT.len()..];
        T::deserialize(&mut serde_json::Deserializer::from_str(rest))
    }
}
