//! Shares the process's connections out among its callers.
//!
//! When all are taken, the caller that has the most gives up the one that was answered longest ago.
//! Those who have shown no token count as one caller.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tower_harness::mcp::Caller;

const MAX_CONNECTIONS: u64 = 4096;
/// The time that a new connection has to send its request before it can be closed for another.
const GRACE: Duration = Duration::from_millis(250);

/// One for the process, as its file descriptors are.
static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    places: Semaphore::new(capacity()),
    closable: Mutex::default(),
    next_id: AtomicU64::new(0),
});

type Owner = Option<Arc<str>>;
/// When a connection was opened or last answered, and its id.
type Age = (Instant, u64);

struct Table {
    places: Semaphore,
    /// Every connection that awaits no answer. The gateway limits the others, for each caller.
    closable: Mutex<HashMap<Owner, BTreeMap<Age, CancellationToken>>>,
    next_id: AtomicU64,
}

/// A quarter of the file descriptors are left for the servers and the store.
fn capacity() -> usize {
    let descriptors = rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS).unwrap_or(1024);
    let connections = MAX_CONNECTIONS.min(descriptors - descriptors / 4);
    if connections < MAX_CONNECTIONS {
        tracing::warn!(
            "the process may open {descriptors} files, so it takes only {connections} connections; \
             raise its hard limit (`ulimit -n`)"
        );
    }
    connections as usize
}

impl Table {
    fn evict(&self) {
        let mut closable = self.closable.lock();
        let most = closable.iter_mut().max_by_key(|(_, held)| held.len());
        if let Some((caller, held)) = most
            && let Some(oldest) = held.first_entry()
            && oldest.key().0.elapsed() >= GRACE
        {
            let caller = caller.as_deref();
            tracing::debug!(caller, "closing a connection to make room for another");
            oldest.remove().cancel();
        }
    }
}

/// A place in the table, until it is dropped.
pub(super) struct Connection {
    id: u64,
    listed_as: Mutex<Option<(Owner, Age)>>,
    evicted: CancellationToken,
    _place: SemaphorePermit<'static>,
}

impl Connection {
    /// Waits until there is room, and makes it if it can.
    pub(super) async fn admit() -> Self {
        let place = loop {
            if TABLE.places.available_permits() == 0 {
                TABLE.evict();
            }
            if let Ok(Ok(place)) = timeout(GRACE, TABLE.places.acquire()).await {
                break place;
            }
        };
        let connection = Self {
            id: TABLE.next_id.fetch_add(1, Relaxed),
            listed_as: Mutex::new(None),
            evicted: CancellationToken::new(),
            _place: place,
        };
        connection.answered(None);
        connection
    }

    /// Keeps it from being closed while a request is worked on.
    pub(super) fn await_answer(&self) {
        if let Some((owner, age)) = self.listed_as.lock().take()
            && let Some(held) = TABLE.closable.lock().get_mut(&owner)
        {
            held.remove(&age);
        }
    }

    pub(super) fn answered(&self, caller: Option<&Caller>) {
        let (owner, age) = (caller.map(|it| it.0.clone()), (Instant::now(), self.id));
        *self.listed_as.lock() = Some((owner.clone(), age));
        let mut closable = TABLE.closable.lock();
        let held = closable.entry(owner).or_default();
        held.insert(age, self.evicted.clone());
    }

    pub(super) async fn evicted(&self) {
        self.evicted.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.await_answer();
    }
}
