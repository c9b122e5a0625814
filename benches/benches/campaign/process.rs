//! A caller's process, and the world that outlives it.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tower::{Layer, service_fn, util::BoxCloneSyncService};
use tower_classify::Failure;
use tower_fault_inject::{Fault, FaultLayer};
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreError, StoreFuture, Version, Written,
};

use crate::{
    downstream::{Downstream, Request},
    faults::{Faults, StoreMishap},
    script::Safety,
};

pub(crate) type Link = BoxCloneSyncService<Request, Value, Failure>;

pub(crate) struct World {
    pub(crate) downstream: Downstream,
    pub(crate) store: MemoryStore,
    faults: Faults,
    store_position: AtomicU64,
}

impl World {
    /// Worlds with different `number`s meet different faults of the store.
    pub(crate) fn new(safety: Safety, faults: Faults, number: u64) -> Arc<Self> {
        let (downstream, store) = (Downstream::new(safety), MemoryStore::new());
        Arc::new(Self {
            downstream,
            store,
            faults,
            store_position: AtomicU64::new(number << 32),
        })
    }
}

/// Once it has crashed, nothing that it does reaches the network or the store: no destructor and
/// no background task can tidy up for it.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) world: Arc<World>,
    crash: CancellationToken,
}

impl Process {
    pub(crate) fn start(world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            crash: CancellationToken::new(),
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.crash.is_cancelled()
    }

    /// Gives `None` if the process crashes first.
    pub(crate) async fn survive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.crash
            .run_until_cancelled(work)
            .await
            .filter(|_| !self.has_crashed())
    }

    pub(crate) fn network(&self) -> Link {
        let (process, world) = (self.clone(), self.world.clone());
        let faults = FaultLayer::from_fn(move |request| process.fault_for(request));
        Link::new(faults.layer(service_fn(move |request| world.downstream.serve(request))))
    }

    /// The nth request about an order meets the same fault, whichever stack sends it.
    fn fault_for(&self, request: &Request) -> Option<Fault<Request, Value>> {
        if self.has_crashed() {
            return Some(Fault::hang());
        }
        let order = request.arguments.order;
        let nth = self.world.downstream.page(order, |page| {
            page.requests += 1;
            page.requests
        });
        let mishap = self.world.faults.network.at((order << 16) + nth)?;
        if mishap.kills_caller {
            self.crash.cancel();
        }
        Some(mishap.fault.clone())
    }

    fn ask_store<'a, T: Send + 'a>(
        &'a self,
        writes: bool,
        operation: impl FnOnce(&'a MemoryStore) -> StoreFuture<'a, T>,
    ) -> StoreFuture<'a, T> {
        let failed = || Err(StoreError::backend("the connection was reset"));
        let mishap = self
            .world
            .faults
            .store
            .at(self.world.store_position.fetch_add(1, Relaxed));
        if self.has_crashed() || mishap == Some(&StoreMishap::Refused) {
            return StoreFuture::ready(failed());
        }
        let answer = operation(&self.world.store).map(move |answer| match mishap {
            Some(StoreMishap::ReplyLost) => failed(),
            Some(StoreMishap::CrashAfterWrite) if writes => {
                self.crash.cancel();
                failed()
            }
            _ => answer,
        });
        StoreFuture::new(answer)
    }
}

impl Store for Process {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.ask_store(true, |store| store.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.ask_store(true, |store| store.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.ask_store(false, |store| store.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.ask_store(false, |store| store.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.ask_store(true, |store| store.expire(limit))
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("crashed", &self.has_crashed())
            .finish()
    }
}
