mod clock;
mod page;
mod shard;
mod slots;

use std::{
    fmt,
    future::ready,
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

use self::{clock::Clock, page::Page, shard::Shard};
use crate::{Entry, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written};

const SHARDS: usize = 32;

/// Records in this process's memory, which are lost when it ends. Clones share them.
///
/// Time is tokio's, so `tokio::time::pause` controls expiry. There is no background task: inserts
/// free expired records, a few at a time.
///
/// When the store is full, an insert fails with [`StoreError::Full`]. A swap always has room, so
/// work that has begun can record how it ended.
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    shards: [CacheLine<Mutex<Shard>>; SHARDS],
    records: CacheLine<AtomicUsize>,
    max_records: usize,
    max_shard_bytes: usize,
    hasher: RandomState,
    clock: Clock,
}

/// Keeps threads that write neighbouring values from slowing each other.
#[derive(Default)]
#[repr(align(128))]
struct CacheLine<T>(T);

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
        Self(Arc::new(Shared {
            shards: Default::default(),
            records: CacheLine::default(),
            max_records: records.min(u32::MAX as usize),
            max_shard_bytes: bytes.div_ceil(SHARDS),
            hasher: RandomState::default(),
            clock: Clock::start(),
        }))
    }
}

impl Shared {
    fn shard(&self, key: Key) -> (&Mutex<Shard>, u32) {
        let hash = self.hasher.hash_one((key.group, key.id));
        (&self.shards[(hash >> 32) as usize % SHARDS].0, hash as u32)
    }

    fn insert(&self, key: Key, entry: Entry) -> Result<Written, StoreError> {
        let (lock, hash) = self.shard(key);
        loop {
            let mut shard = lock.lock();
            let now = self.clock.now();
            self.release(shard.tidy(now));
            if let Some(index) = shard.find(key, hash) {
                if let Some(record) = shard.slot(index).read(&self.clock, now) {
                    return Ok(Written::Refused(Some(Box::new(record))));
                }
                shard.remove(index);
                self.release(1);
            }
            let at = self.clock.time(now);
            if entry.ttl == Some(Duration::ZERO) {
                return Ok(Written::Stored { at });
            }
            if shard.bytes() >= self.max_shard_bytes {
                match shard.expire(now, 1) {
                    0 => return Err(StoreError::Full),
                    freed => self.release(freed),
                }
            } else if self.reserve() {
                let group_hash = self.hasher.hash_one(key.group) as u32;
                shard.add(key, hash, group_hash, entry, now);
                return Ok(Written::Stored { at });
            } else {
                drop(shard);
                if self.expire(SHARDS) == 0 && self.records.0.load(Relaxed) >= self.max_records {
                    return Err(StoreError::Full);
                }
            }
        }
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> Written {
        let (lock, hash) = self.shard(key);
        let mut shard = lock.lock();
        let now = self.clock.now();
        let Some(index) = shard.find(key, hash) else {
            return Written::Refused(None);
        };
        let slot = shard.slot(index);
        if !slot.is_live(now) || slot.entry.version != expected {
            return Written::Refused(slot.read(&self.clock, now).map(Box::new));
        }
        if entry.ttl == Some(Duration::ZERO) {
            shard.remove(index);
            self.release(1);
        } else {
            shard.replace(index, entry, now);
        }
        Written::Stored {
            at: self.clock.time(now),
        }
    }

    fn get(&self, key: Key) -> Option<Record> {
        let (lock, hash) = self.shard(key);
        let shard = lock.lock();
        let slot = shard.slot(shard.find(key, hash)?);
        slot.read(&self.clock, self.clock.now())
    }

    fn list(&self, query: &Query) -> Vec<Record> {
        let mut page = Page::new(query, &self.clock);
        for shard in &self.shards {
            page.fill_from(&shard.0.lock(), &self.hasher);
        }
        page.into_records()
    }

    fn expire(&self, limit: usize) -> usize {
        let now = self.clock.now();
        self.shards.iter().fold(0, |total, shard| {
            let mut shard = shard.0.lock();
            let freed = shard.expire(now, limit - total);
            self.release(freed);
            total + freed
        })
    }

    fn reserve(&self) -> bool {
        let one_more = |records| (records < self.max_records).then(|| records + 1);
        let records = &self.records.0;
        records.try_update(Relaxed, Relaxed, one_more).is_ok()
    }

    fn release(&self, records: usize) {
        if records > 0 {
            self.records.0.fetch_sub(records, Relaxed);
        }
    }
}

impl Store for MemoryStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        Box::pin(ready(self.0.insert(key, entry)))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        Box::pin(ready(Ok(self.0.swap(key, expected, entry))))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        Box::pin(ready(Ok(self.0.get(key))))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        Box::pin(ready(Ok(self.0.list(&query))))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        Box::pin(ready(Ok(self.0.expire(limit))))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("records", &self.0.records.0)
            .field("capacity", &self.0.max_records)
            .finish_non_exhaustive()
    }
}
