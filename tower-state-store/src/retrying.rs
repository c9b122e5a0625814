use std::{sync::Arc, time::Duration};

use crate::{
    Entry, Key, Query, Record, Store, StoreError, StoreFuture, SwapStatement, Version, Written,
    records, warning,
};

/// The pause before each try after the first.
const PAUSES: [Duration; 2] = [Duration::ZERO, Duration::from_millis(50)];

/// A store that tries an operation again when the database fails, so that one lost connection
/// changes no outcome.
#[derive(Clone, Debug)]
pub struct Retrying(Arc<dyn Store>);

impl Retrying {
    /// Wraps `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    fn write(&self, key: Key, over: Option<Version>, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::new(async move {
            match retry(|| records::put(&*self.0, key, over, entry.clone())).await? {
                // An earlier try was committed, and only its answer was lost.
                Written::Refused(Some(held)) if held.entry.version == entry.version => {
                    Ok(Written::Stored {
                        at: held.written_at,
                    })
                }
                written => Ok(written),
            }
        })
    }
}

async fn retry<'a, T>(operation: impl Fn() -> StoreFuture<'a, T>) -> Result<T, StoreError> {
    for pause in PAUSES {
        match operation().await {
            Err(StoreError::Backend(_)) => tracing::debug!("the store failed, and is asked again"),
            answer => return answer.inspect_err(warning::warn),
        }
        tokio::time::sleep(pause).await;
    }
    operation().await.inspect_err(warning::warn)
}

impl Store for Retrying {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, None, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, Some(expected), entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        StoreFuture::new(retry(move || self.0.get(key)))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        StoreFuture::new(retry(move || self.0.list(query.clone())))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.0.expire(limit)
    }

    fn swap_statement(&self) -> Option<Arc<dyn SwapStatement>> {
        self.0.swap_statement()
    }
}
