mod clock;
mod page;
mod shard;
mod slots;

use std::{
    fmt,
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

use self::{
    clock::Clock,
    page::Page,
    shard::{Freed, Shard},
};
use crate::{Entry, Filter, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written};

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
    used: CacheLine<Used>,
    max_records: usize,
    max_bytes: usize,
    hasher: RandomState,
    clock: Clock,
}

#[derive(Default)]
struct Used {
    records: AtomicUsize,
    bytes: AtomicUsize,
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
            used: CacheLine::default(),
            max_records: records.min(u32::MAX as usize),
            max_bytes: bytes,
            hasher: RandomState::default(),
            clock: Clock::start(),
        }))
    }
}

impl Shared {
    /// A group stays in one shard, so that a run keeps to the same few lines of memory.
    #[inline]
    fn shard(&self, group: u64) -> (&Mutex<Shard>, u32) {
        let hash = self.hasher.hash_one(group);
        (&self.shards[(hash >> 32) as usize % SHARDS].0, hash as u32)
    }

    #[inline]
    fn hash(&self, key: Key) -> u32 {
        self.hasher.hash_one((key.group, key.id)) as u32
    }

    fn insert(&self, key: Key, entry: Entry) -> Result<Written, StoreError> {
        let ((lock, group_hash), hash) = (self.shard(key.group), self.hash(key));
        loop {
            let mut shard = lock.lock();
            let now = self.clock.now();
            self.release(shard.tidy(now));
            if let Some(index) = shard.find(key, hash) {
                if let Some(record) = shard.slot(index).read(&self.clock, now) {
                    return Ok(Written::Refused(Some(Box::new(record))));
                }
                self.release(shard.remove(index));
            }
            let at = self.clock.time(now);
            if entry.ttl == Some(Duration::ZERO) {
                return Ok(Written::Stored { at });
            }
            if self.reserve(entry.body.capacity()) {
                shard.add(key, hash, group_hash, entry, now);
                return Ok(Written::Stored { at });
            }
            drop(shard);
            if self.expire(SHARDS) == 0 && self.is_full() {
                return Err(StoreError::Full);
            }
        }
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> Written {
        let mut shard = self.shard(key.group).0.lock();
        let now = self.clock.now();
        let Some(index) = shard.find(key, self.hash(key)) else {
            return Written::Refused(None);
        };
        let slot = shard.slot(index);
        if !slot.is_live(now) || slot.entry.version != expected {
            return Written::Refused(slot.read(&self.clock, now).map(Box::new));
        }
        if entry.ttl == Some(Duration::ZERO) {
            self.release(shard.remove(index));
        } else {
            let growth = (entry.body.capacity()).wrapping_sub(slot.entry.body.capacity());
            self.used.0.bytes.fetch_add(growth, Relaxed);
            shard.replace(index, entry, now);
        }
        Written::Stored {
            at: self.clock.time(now),
        }
    }

    fn get(&self, key: Key) -> Option<Record> {
        let shard = self.shard(key.group).0.lock();
        let slot = shard.slot(shard.find(key, self.hash(key))?);
        slot.read(&self.clock, self.clock.now())
    }

    fn list(&self, query: &Query) -> Vec<Record> {
        let mut page = Page::new(query, &self.clock);
        match query.filter {
            Filter::Group(group) => page.fill_from(&mut self.shard(group).0.lock(), &self.hasher),
            _ => (self.shards.iter())
                .for_each(|shard| page.fill_from(&mut shard.0.lock(), &self.hasher)),
        }
        page.into_records()
    }

    fn expire(&self, limit: usize) -> usize {
        let now = self.clock.now();
        self.shards.iter().fold(0, |total, shard| {
            let mut shard = shard.0.lock();
            let freed = shard.expire(now, limit - total);
            self.release(freed);
            total + freed.records
        })
    }

    fn is_full(&self) -> bool {
        let Used { records, bytes } = &self.used.0;
        records.load(Relaxed) >= self.max_records || bytes.load(Relaxed) >= self.max_bytes
    }

    /// The last body to be let in may pass the limit on bytes.
    #[inline]
    fn reserve(&self, body: usize) -> bool {
        let Used { records, bytes } = &self.used.0;
        let one_more = |records| (records < self.max_records).then(|| records + 1);
        let has_room = bytes.load(Relaxed) < self.max_bytes
            && records.try_update(Relaxed, Relaxed, one_more).is_ok();
        if has_room {
            bytes.fetch_add(body, Relaxed);
        }
        has_room
    }

    #[inline]
    fn release(&self, freed: Freed) {
        if freed.records > 0 {
            self.used.0.records.fetch_sub(freed.records, Relaxed);
            self.used.0.bytes.fetch_sub(freed.bytes, Relaxed);
        }
    }
}

impl Store for MemoryStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::ready(self.0.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::ready(Ok(self.0.swap(key, expected, entry)))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        StoreFuture::ready(Ok(self.0.get(key)))
    }

    fn peek(&self, key: Key) -> Option<Record> {
        self.0.get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        StoreFuture::ready(Ok(self.0.list(&query)))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        StoreFuture::ready(Ok(self.0.expire(limit)))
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
            .field("records", &self.0.used.0.records)
            .field("capacity", &self.0.max_records)
            .finish_non_exhaustive()
    }
}
