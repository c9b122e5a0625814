mod records;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use self::records::{Nanos, Records, nanos, since_epoch, time};
use crate::{Entry, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written};

/// More than one, so that expired records are freed faster than new ones come.
const FREED_PER_INSERT: usize = 4;

/// Records in this process's memory, which are lost when it ends. Clones share them.
///
/// Time is tokio's, so `tokio::time::pause` controls expiry. There is no background task: inserts
/// free expired records, a few at a time.
///
/// When the store is full, an insert fails with [`StoreError::Full`]. A swap always has room, so
/// work that has begun can record how it ended.
#[derive(Clone)]
pub struct MemoryStore {
    records: Arc<Mutex<Records>>,
    max_records: usize,
    max_bytes: usize,
    started: Instant,
    started_at: Nanos,
}

impl MemoryStore {
    /// A store for a million live records and about 1 GiB of bodies.
    pub fn new() -> Self {
        Self::with_capacity(1_000_000)
    }

    /// A store for this many live records and about 1 GiB of bodies. It allocates as it fills.
    pub fn with_capacity(records: usize) -> Self {
        Self::with_limits(records, 1 << 30)
    }

    /// A store for this many live records, and about this many bytes of bodies.
    pub fn with_limits(records: usize, bytes: usize) -> Self {
        Self {
            records: Arc::default(),
            max_records: records,
            max_bytes: bytes,
            started: Instant::now(),
            started_at: since_epoch(SystemTime::now()),
        }
    }

    /// The records, and the time. That is read under the lock, so that it follows the order of writes.
    fn lock(&self) -> (MutexGuard<'_, Records>, Nanos) {
        let records = self.records.lock();
        (
            records,
            self.started_at
                .saturating_add(nanos(self.started.elapsed())),
        )
    }

    fn insert_now(&self, key: Key, entry: Entry) -> Result<Written, StoreError> {
        let (mut records, now) = self.lock();
        records.expire(now, FREED_PER_INSERT);
        if let Some(held) = records.live(key, now) {
            return Ok(Written::Refused(Some(Box::new(held.read(key, now)))));
        }
        if entry.ttl != Some(Duration::ZERO) {
            // The last body to be let in may pass the limit on bytes.
            while records.count() >= self.max_records || records.bytes() >= self.max_bytes {
                if records.expire(now, 1) == 0 {
                    return Err(StoreError::Full);
                }
            }
            records.add(key, entry, now);
        }
        Ok(Written::Stored { at: time(now) })
    }

    fn swap_now(&self, key: Key, expected: Version, entry: Entry) -> Written {
        let (mut records, now) = self.lock();
        match records.live(key, now) {
            Some(held) if held.entry.version == expected => {}
            other => return Written::Refused(other.map(|held| Box::new(held.read(key, now)))),
        }
        if entry.ttl == Some(Duration::ZERO) {
            records.remove(key);
        } else {
            records.replace(key, entry, now);
        }
        Written::Stored { at: time(now) }
    }
}

impl Store for MemoryStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::ready(self.insert_now(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::ready(Ok(self.swap_now(key, expected, entry)))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        let (records, now) = self.lock();
        StoreFuture::ready(Ok(records.live(key, now).map(|held| held.read(key, now))))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        let (records, now) = self.lock();
        StoreFuture::ready(Ok(records.list(&query, now)))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        let (mut records, now) = self.lock();
        StoreFuture::ready(Ok(records.expire(now, limit)))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let records = self.records.lock().count();
        f.debug_struct("MemoryStore")
            .field("records", &records)
            .field("capacity", &self.max_records)
            .finish_non_exhaustive()
    }
}
