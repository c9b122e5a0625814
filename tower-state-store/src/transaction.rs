use std::time::Duration;

use crate::{Entry, Key, Version};

/// A store's `swap` as an SQL statement, to be run in a transaction of the caller's own.
///
/// The statement fails where `swap` would be refused, so that the transaction cannot commit.
pub trait SwapStatement: Send + Sync {
    /// The statement, which takes one parameter of type `text`.
    fn sql(&self) -> &str;

    /// That parameter. The statement locks the record, so the database ends a transaction that is
    /// silent for `patience` after it.
    fn parameter(&self, key: Key, expected: Version, entry: Entry, patience: Duration) -> String;
}
