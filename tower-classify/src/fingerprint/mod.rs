mod canonical;
mod error;
mod serializer;
mod unordered;

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use self::{canonical::Encoder, serializer::ValueSerializer};
pub use self::{error::FingerprintError, unordered::Unordered};

/// The canonical hash of a value: SHA-256 of what the value means as JSON.
///
/// The order of an object's keys and `1` against `1.0` do not change it. The order of an array
/// does, so a `HashSet` needs [`Unordered`]. Integers are exact, up to 128 bits. Fingerprints are
/// stored, so the same value has the same one in every release and on every platform.
///
/// ```
/// use serde_json::json;
/// use tower_classify::Fingerprint;
///
/// #[derive(serde::Serialize)]
/// struct Refund { order: u64, cents: u64 }
///
/// assert_eq!(
///     Fingerprint::of(&Refund { order: 7, cents: 1000 })?,
///     Fingerprint::of(&json!({ "cents": 1000.0, "order": 7 }))?,
/// );
/// # Ok::<(), tower_classify::FingerprintError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The fingerprint of one value.
    ///
    /// Fails if its `Serialize` does, or if it is nested more than 256 levels deep.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self, FingerprintError> {
        encode(value, |bytes| Self(Sha256::digest(bytes).into()))
    }

    /// The whole hash.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The first 64 bits.
    #[doc(hidden)]
    pub fn to_u64(self) -> u64 {
        (self.to_u128() >> 64) as u64
    }

    /// The first 128 bits.
    #[doc(hidden)]
    pub fn to_u128(self) -> u128 {
        u128::from_be_bytes(self.0.as_chunks().0[0])
    }

    fn with_hex<T>(&self, f: impl FnOnce(&str) -> T) -> T {
        f(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

/// Makes one [`Fingerprint`] of several parts. Their order and their boundaries count.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Fingerprinter {
    hash: Sha256,
    last_was_null: bool,
}

impl Fingerprinter {
    /// Starts with no parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a part.
    pub fn add<T: Serialize + ?Sized>(&mut self, part: &T) -> Result<&mut Self, FingerprintError> {
        encode(part, |bytes| {
            self.last_was_null = bytes == [canonical::NULL];
            self.hash.update(bytes);
        })?;
        Ok(self)
    }

    /// Whether the last part was `None`, `()` or JSON's `null`.
    pub fn last_was_null(&self) -> bool {
        self.last_was_null
    }

    /// The fingerprint of the parts so far.
    pub fn finish(&self) -> Fingerprint {
        Fingerprint(self.hash.clone().finalize().into())
    }
}

fn encode<T: Serialize + ?Sized, R>(
    value: &T,
    read: impl FnOnce(&[u8]) -> R,
) -> Result<R, FingerprintError> {
    Encoder::with_scratch(|out| {
        value.serialize(ValueSerializer::new(out))?;
        Ok(read(out.since(0)))
    })
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|digits| f.pad(digits))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}

impl FromStr for Fingerprint {
    type Err = FingerprintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (const_hex::decode_to_array(text).ok())
            .filter(|_| text.len() == 64)
            .map(Self)
            .ok_or_else(|| FingerprintError::new("a fingerprint is 64 hex digits"))
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|digits| serializer.serialize_str(digits))
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Cow::<str>::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}
