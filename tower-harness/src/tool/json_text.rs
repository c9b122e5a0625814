//! JSON that a tool gives as text.

use std::borrow::Cow;

use serde_json::{Map, Value};
use tower_classify::json::quote_inexact;

/// A number that parsing would round becomes a string, since it may be the id that an undo sends.
pub(crate) fn parse_object(text: &str) -> Option<Map<String, Value>> {
    let object = serde_json::from_str(text).ok()?;
    match quote_inexact(text) {
        Cow::Borrowed(_) => Some(object),
        Cow::Owned(quoted) => serde_json::from_str(&quoted).ok(),
    }
}
