use std::{sync::Arc, time::Duration};

use tokio::{runtime::Runtime, task::JoinSet, time::Instant};
use tower_state_store::{Entry, Filter, Key, Query, Store, Written};

const WARM_UP: Duration = Duration::from_millis(500);

/// About the size of the ledger's records.
pub(crate) const CLAIM: &str = r#"{"state":"running","tool":"issue_refund","run":"run-0123456789","match":"5d41402abc4b2a76b9719d911017c592","key":"7b502c3a1f48c8609ae212cdfb639dee"}"#;
pub(crate) const RESULT: &str = r#"{"state":"done","tool":"issue_refund","run":"run-0123456789","match":"5d41402abc4b2a76b9719d911017c592","result":{"refund":"re_0123456789","cents":1250}}"#;

/// Work that many callers can repeat.
pub(crate) trait Calls: Clone + Send + 'static {
    fn call(&self) -> impl Future<Output = ()> + Send;
}

impl<F: Fn() -> T + Clone + Send + 'static, T: Future<Output = ()> + Send> Calls for F {
    fn call(&self) -> impl Future<Output = ()> + Send {
        self()
    }
}

/// Times `count` tasks that each make the repeats, and returns one task's share.
pub(crate) fn callers(
    runtime: &Runtime,
    count: u32,
    calls: impl Calls,
) -> impl FnMut(u64) -> Duration {
    let time = move |repeats| {
        let tasks = (0..count).map(|_| {
            let calls = calls.clone();
            async move {
                for _ in 0..repeats {
                    calls.call().await;
                }
            }
        });
        let started = Instant::now();
        runtime.block_on(async { JoinSet::from_iter(tasks).join_all().await });
        started.elapsed() / count
    };
    // Opens the connections, and grows the write-ahead log to the size at which it is reused.
    let started = Instant::now();
    while started.elapsed() < WARM_UP {
        time(1);
    }
    time
}

/// Every call is a run of its own, which is the worst case for the index.
pub(crate) fn key() -> Key {
    let (space, group, id) = ("ledger", fastrand::u64(..), fastrand::u128(..));
    Key { space, group, id }
}

pub(crate) fn calls(store: Arc<dyn Store>) -> impl Calls {
    move || {
        let store = store.clone();
        async move {
            let (key, claim) = (key(), Entry::new(1, CLAIM.into()).tagged("open"));
            let result = Entry::new(1, RESULT.into()).expires_in(Duration::from_secs(86_400));
            let version = claim.version;
            let _ = store.insert(key, claim).await.unwrap();
            let written = store.swap(key, version, result).await.unwrap();
            assert!(matches!(written, Written::Stored { .. }));
        }
    }
}

pub(crate) async fn leave_in_doubt(store: &Arc<dyn Store>, count: usize) {
    for _ in 0..count {
        let claim = Entry::new(1, CLAIM.into()).tagged("open");
        let _ = store.insert(key(), claim).await.unwrap();
    }
}

pub(crate) fn listings(store: Arc<dyn Store>, count: usize) -> impl Calls {
    move || {
        let store = store.clone();
        async move {
            let query = Query {
                space: "ledger",
                filter: Filter::Tag("open".into()),
                after: None,
                limit: 1000,
            };
            assert_eq!(store.list(query).await.unwrap().len(), count);
        }
    }
}
