//! Stores that can be held still and closed, and that open again by themselves.
//!
//! SQLite keeps a table of the locks that its process has. A child inherits the table but not the
//! locks, so another process could delete the log that it is writing to. No connection may therefore
//! be open at a `fork`.

use std::{
    fmt,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::{RwLock, RwLockWriteGuard};
use tower_harness::store::{
    Entry, Key, Query, Record, SqliteStore, Store, StoreError, StoreFuture, Version, Written, open,
};

use crate::lock;

type Slot = tokio::sync::Mutex<Option<Arc<dyn Store>>>;

/// The stores of a process.
#[derive(Default)]
pub(crate) struct Stores {
    /// Each operation has it for reading.
    gate: RwLock<()>,
    operations: AtomicU64,
    files: Mutex<Vec<OpenFile>>,
}

struct OpenFile {
    slot: Weak<Slot>,
    closed: BoxFuture<'static, ()>,
}

impl Stores {
    /// Closes every SQLite file. No store does anything until the guard is dropped.
    pub(crate) async fn pause(&self) -> RwLockWriteGuard<'_, ()> {
        let paused = self.gate.write().await;
        let files = std::mem::take(&mut *lock(&self.files));
        for OpenFile { slot, closed } in files {
            if let Some(slot) = slot.upgrade() {
                slot.lock().await.take();
            }
            closed.await;
        }
        paused
    }

    /// Waits for the outcomes that are recorded by tasks of their own, such as late ones.
    pub(crate) async fn become_idle(&self) {
        loop {
            let before = self.operations.load(Relaxed);
            drop(self.gate.write().await);
            tokio::task::yield_now().await;
            if self.operations.load(Relaxed) == before {
                return;
            }
        }
    }
}

pub(crate) struct PausableStore {
    stores: Arc<Stores>,
    url: String,
    slot: Arc<Slot>,
}

impl PausableStore {
    pub(crate) async fn open(stores: Arc<Stores>, url: String) -> Result<Self, StoreError> {
        let slot = Arc::default();
        let store = Self { stores, url, slot };
        store.with(|_| StoreFuture::ready(Ok(()))).await?;
        Ok(store)
    }

    fn with<'a, T: Send + 'a>(
        &'a self,
        operation: impl FnOnce(&dyn Store) -> StoreFuture<'_, T> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        StoreFuture::new(async move {
            self.stores.operations.fetch_add(1, Relaxed);
            let _running = self.stores.gate.read().await;
            let mut slot = self.slot.lock().await;
            let store = match &*slot {
                Some(store) => store.clone(),
                None => slot.insert(Box::pin(self.connect()).await?).clone(),
            };
            drop(slot);
            operation(&*store).await
        })
    }

    async fn connect(&self) -> Result<Arc<dyn Store>, StoreError> {
        // `open` says what is wrong with a URL that has parameters.
        let Some(path) = (self.url.strip_prefix("sqlite:")).filter(|it| !it.contains('?')) else {
            return open(&self.url).await;
        };
        let store = SqliteStore::open(path).await?;
        let (slot, closed) = (Arc::downgrade(&self.slot), store.closed().boxed());
        let mut files = lock(&self.stores.files);
        files.retain_mut(|file| (&mut file.closed).now_or_never().is_none());
        files.push(OpenFile { slot, closed });
        Ok(Arc::new(store))
    }
}

impl Store for PausableStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.with(move |store| store.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.with(move |store| store.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.with(move |store| store.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.with(move |store| store.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.with(move |store| store.expire(limit))
    }
}

// The URL may hold a password.
impl fmt::Debug for PausableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PausableStore").finish_non_exhaustive()
    }
}
