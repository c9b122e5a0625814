use serde::{Serialize, Serializer};

/// How the fingerprint's serializer recognises the wrapper. Other serializers see only its content.
pub(super) const NAME: &str = "$tower_classify::Unordered";

/// Marks a sequence whose order means nothing, so that the order does not change its fingerprint.
///
/// A `HashSet` needs this: two equal sets list their items in different orders, and would otherwise
/// pass for different actions.
///
/// ```
/// use std::collections::HashSet;
/// use tower_classify::{Fingerprint, Unordered};
///
/// assert_eq!(Fingerprint::of(&Unordered([1, 2]))?, Fingerprint::of(&Unordered([2, 1]))?);
///
/// #[derive(serde::Serialize)]
/// struct Invite {
///     #[serde(serialize_with = "Unordered::field")]
///     guests: HashSet<String>,
/// }
/// # Ok::<(), tower_classify::FingerprintError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Unordered<T>(pub T);

impl<T: Serialize> Unordered<T> {
    /// Marks a field, through `#[serde(serialize_with = "Unordered::field")]`.
    pub fn field<S: Serializer>(items: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(NAME, items)
    }
}

impl<T: Serialize> Serialize for Unordered<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::field(&self.0, serializer)
    }
}
