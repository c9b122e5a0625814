use std::{fmt::Debug, sync::Arc};

use crate::{Entry, Key, Query, Record, StoreFuture, SwapStatement, Version, Written};

/// Versioned records with conditional writes.
///
/// Every operation on one key is atomic, and sees every write that was answered before it began,
/// from any process. An expired record is absent. A live record is never evicted. A write whose
/// future is dropped may still be committed.
pub trait Store: Debug + Send + Sync + 'static {
    /// Stores `entry` if the key is absent.
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written>;

    /// Stores `entry` if the key holds the `expected` version.
    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written>;

    /// Reads one record.
    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>>;

    /// Reads one page of records.
    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>>;

    /// Frees the room of at most `limit` expired records, and says how many there were.
    ///
    /// The stores of this crate also do so by themselves.
    fn expire(&self, limit: usize) -> StoreFuture<'_, usize>;

    /// How to swap a record inside a PostgreSQL transaction, if that is where the records are.
    #[doc(hidden)]
    fn swap_statement(&self) -> Option<Arc<dyn SwapStatement>> {
        None
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        (**self).insert(key, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        (**self).swap(key, expected, entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        (**self).get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        (**self).list(query)
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        (**self).expire(limit)
    }

    fn swap_statement(&self) -> Option<Arc<dyn SwapStatement>> {
        (**self).swap_statement()
    }
}
