use serde::Serialize;

use super::Json;

/// A result that can be stored.
pub(crate) trait Keep {
    /// `None` if it is larger than `limit` bytes, or has no JSON.
    fn keep(&self, limit: usize) -> Option<Json>;
}

impl<T: Serialize> Keep for T {
    #[inline]
    fn keep(&self, limit: usize) -> Option<Json> {
        Json::of(self).ok().filter(|json| json.get().len() <= limit)
    }
}
