use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use crate::Invalid;

/// Finds the JSON to check in a request or response. A `Fn(&T) -> &Value` implements it.
#[diagnostic::on_unimplemented(note = "to be checked with `serialized`, `{T}` must be `Serialize`")]
pub trait Select<T> {
    /// The value, or `None` if there is nothing to check.
    ///
    /// # Errors
    ///
    /// If there should be a value, but none can be made.
    fn select<'a>(&self, from: &'a T) -> Result<Option<Cow<'a, Value>>, Invalid>;
}

impl<T, F: Fn(&T) -> &Value> Select<T> for F {
    fn select<'a>(&self, from: &'a T) -> Result<Option<Cow<'a, Value>>, Invalid> {
        Ok(Some(Cow::Borrowed(self(from))))
    }
}

/// Selects a value that may be absent. See [`ResultLayer::optional`](crate::ResultLayer::optional).
#[derive(Clone, Copy, Debug)]
pub struct Optional<F>(pub(crate) F);

impl<T, F: Fn(&T) -> Option<&Value>> Select<T> for Optional<F> {
    fn select<'a>(&self, from: &'a T) -> Result<Option<Cow<'a, Value>>, Invalid> {
        Ok(self.0(from).map(Cow::Borrowed))
    }
}

/// Selects all of a `Serialize` value, at the cost of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Serialized;

impl<T: Serialize> Select<T> for Serialized {
    fn select<'a>(&self, from: &'a T) -> Result<Option<Cow<'a, Value>>, Invalid> {
        match serde_json::to_value(from) {
            Ok(value) => Ok(Some(Cow::Owned(value))),
            Err(_) => Err(Invalid::whole("must have a JSON form", None)),
        }
    }
}
