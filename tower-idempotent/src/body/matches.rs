use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A hash of all that a repeat may not change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Matches([u8; 16]);

impl Matches {
    #[inline]
    pub(crate) fn new(hash: u128) -> Self {
        Self(hash.to_be_bytes())
    }

    #[inline]
    pub(super) fn with_hex<T>(self, read: impl FnOnce(&str) -> T) -> T {
        read(const_hex::Buffer::<16>::new().format(&self.0))
    }
}

impl Serialize for Matches {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|digits| serializer.serialize_str(digits))
    }
}

impl<'de> Deserialize<'de> for Matches {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = const_hex::decode_to_array(<&str>::deserialize(deserializer)?);
        bytes.map(Self).map_err(de::Error::custom)
    }
}
