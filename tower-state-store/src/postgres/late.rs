//! A store for a program that has other work to do while its PostgreSQL is down.

use std::{
    fmt,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use super::{PostgresStore, fault::is_unreachable};
use crate::{Entry, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written, warning};

const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Refuses every operation until it has connected, with the cause that first kept it from that.
struct Late {
    store: OnceLock<PostgresStore>,
    cause: StoreError,
}

/// Connects now, or in the background if the server cannot be reached. A server that answers and
/// refuses, as for a wrong password, is an error: waiting would not mend that.
pub(crate) async fn connect_now_or_later(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    match PostgresStore::connect(url).await {
        Ok(store) => Ok(Arc::new(store)),
        Err(cause) if is_unreachable(&cause) => {
            warning::warn(&cause);
            let store = OnceLock::new();
            let late = Arc::new(Late { store, cause });
            tokio::spawn(keep_trying(url.to_owned(), Arc::downgrade(&late)));
            Ok(late)
        }
        Err(error) => Err(error),
    }
}

async fn keep_trying(url: String, late: Weak<Late>) {
    loop {
        tokio::time::sleep(RETRY_EVERY).await;
        let Some(late) = late.upgrade() else { return };
        match PostgresStore::connect(&url).await {
            Ok(store) => {
                late.store.get_or_init(|| store);
                return tracing::info!("connected to the store");
            }
            Err(error) => warning::warn(&error),
        }
    }
}

impl Late {
    fn with<'a, T: Send + 'a>(
        &'a self,
        operation: impl FnOnce(&'a PostgresStore) -> StoreFuture<'a, T>,
    ) -> StoreFuture<'a, T> {
        match self.store.get() {
            Some(store) => operation(store),
            None => StoreFuture::ready(Err(self.cause.clone())),
        }
    }
}

impl Store for Late {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.with(|store| store.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.with(|store| store.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.with(|store| store.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.with(|store| store.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.with(|store| store.expire(limit))
    }
}

impl fmt::Debug for Late {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Late").field(&self.store.get()).finish()
    }
}
