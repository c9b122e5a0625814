use std::{sync::Arc, time::Duration};

use crate::{
    Entry, Key, Query, Record, Store, StoreError, StoreFuture, SwapStatement, Version, Written,
};

/// A store whose every operation fails after ten seconds, even if the one inside would hang.
#[derive(Clone, Debug)]
pub struct Bounded(Arc<dyn Store>);

impl Bounded {
    /// How long an operation may take.
    pub const LIMIT: Duration = Duration::from_secs(10);

    /// Wraps `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }
}

fn bounded<'a, T: Send + 'a>(operation: StoreFuture<'a, T>) -> StoreFuture<'a, T> {
    StoreFuture::new(async {
        let answer = tokio::time::timeout(Bounded::LIMIT, operation).await;
        answer.unwrap_or_else(|_| Err(StoreError::too_slow()))
    })
}

impl Store for Bounded {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        bounded(self.0.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        bounded(self.0.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        bounded(self.0.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        bounded(self.0.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        bounded(self.0.expire(limit))
    }

    fn swap_statement(&self) -> Option<Arc<dyn SwapStatement>> {
        self.0.swap_statement()
    }
}
