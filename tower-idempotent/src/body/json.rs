use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::Writer;

/// The text of one JSON value. Unlike a `RawValue`, it is not parsed again after it is written.
#[derive(Clone)]
pub(crate) struct Json(String);

impl Json {
    #[inline]
    pub(crate) fn of<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        // Room for a usual request or response, since growing costs more than writing.
        let mut text = Vec::with_capacity(512);
        serde_json::to_writer(&mut text, value)?;
        String::from_utf8(text)
            .map(Self)
            .map_err(ser::Error::custom)
    }

    #[inline]
    pub(crate) fn write(bytes: usize, write: impl FnOnce(&mut Writer) -> &mut Writer) -> Self {
        let mut out = Writer::with_capacity(bytes);
        write(&mut out);
        Self(out.finish())
    }

    /// A list of one small value.
    #[inline]
    pub(crate) fn list_of<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        serde_json::to_string(&[value]).map(Self)
    }

    pub(crate) fn list_of_null() -> Self {
        Self("[null]".into())
    }

    /// Adds the items of `other` to this list. Neither may be empty.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.pop();
        self.0.push(',');
        self.0.push_str(&other.0[1..]);
    }

    #[inline]
    pub(crate) fn get(&self) -> &str {
        &self.0
    }

    pub(crate) fn as_raw(&self) -> Option<&RawValue> {
        serde_json::from_str(&self.0).ok()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_raw().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|json| Self(json.get().into()))
    }
}

/// Keeps a stored `null`, such as the result `()`, apart from a missing field.
pub(super) fn present<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}
