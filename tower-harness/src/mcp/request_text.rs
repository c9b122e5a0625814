//! Carries the text of a request past rmcp, whose parser rounds long numbers.

use std::{collections::HashMap, mem, sync::Arc};

use bytes::Bytes;
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::Extensions;
use serde_json::value::RawValue;
use tower_schema::numbers;

use super::weight::tree_bytes;

/// An extension of a request. Clones share the text.
#[derive(Clone, Default)]
pub(super) struct RequestText(Arc<Mutex<Vec<Bytes>>>);

impl RequestText {
    pub(super) fn push(&self, chunk: Bytes) {
        self.0.lock().push(chunk);
    }

    /// What the request takes in memory, as text and as a tree.
    pub(super) fn weight(&self) -> usize {
        self.0
            .lock()
            .iter()
            .map(|chunk| tree_bytes(chunk) + chunk.len())
            .sum()
    }

    /// The text of a call's arguments, if they have a number that cannot be judged without it.
    ///
    /// The text is used up. A guarded server is given the extensions too, perhaps with other
    /// arguments.
    pub(super) fn take_arguments(extensions: &Extensions) -> Option<String> {
        let over_http = || extensions.get::<Parts>()?.extensions.get::<Self>();
        let text = extensions.get::<Self>().or_else(over_http)?;
        let chunks = mem::take(&mut *text.0.lock());
        let whole = match <[Bytes; 1]>::try_from(chunks) {
            Ok([only]) => only,
            Err(chunks) => chunks.concat().into(),
        };
        // Few requests have such a number anywhere, and to find the arguments costs far more.
        let whole = str::from_utf8(&whole)
            .ok()
            .filter(|it| numbers::need_text(it))?;
        let arguments = member(member(whole, "params")?, "arguments")?;
        numbers::need_text(arguments).then(|| arguments.to_owned())
    }
}

/// Of a key that is given twice the last counts, as it does in a `Value`.
fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    let mut members: HashMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    members.remove(key).map(RawValue::get)
}
