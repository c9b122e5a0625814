//! Our whole layer, with its hashing and JSON, against the peer's store.

use std::{
    future::ready,
    hint::black_box,
    time::{Duration, Instant},
};

use benches::Comparison;
use idempotent::{
    CachedResponse, IdempotencyEntry, IdempotencyKey, Metadata,
    fingerprint::{DefaultFingerprintStrategy, FingerprintStrategy},
    store::{IdempotencyStore, InsertResult},
};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_classify::Failure;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_state_store::MemoryStore;

use crate::in_batches;

const DAY: Duration = Duration::from_secs(24 * 3600);

struct Refund {
    order: u64,
    cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    id: u64,
}

pub(crate) fn compare(runtime: &Runtime) {
    for (work, replay) in [("first call", false), ("replay", true)] {
        Comparison::new(format!("ledger in memory, {work}"), |n| {
            in_batches(n, |n| runtime.block_on(ours(n, replay)))
        })
        .against("idempotent 0.3", 1.0, |n| {
            in_batches(n, |n| runtime.block_on(peer(n, replay)))
        })
        .run();
    }
}

/// Times a pass over `n` orders: the first, or the second if `replay`.
async fn time(n: u64, replay: bool, mut call: impl AsyncFnMut(Refund) -> Receipt) -> Duration {
    let mut began = Instant::now();
    for _ in 0..=u8::from(replay) {
        began = Instant::now();
        for order in 0..n {
            assert_eq!(
                call(black_box(Refund { order, cents: 1000 })).await.id,
                order
            );
        }
    }
    began.elapsed()
}

async fn ours(n: u64, replay: bool) -> Duration {
    let layer = IdempotentLayer::new(Ledger::new(MemoryStore::new()), |refund: &Refund| {
        Intent::new("issue_refund")
            .in_run("run-1")
            .identity(&refund.order)
            .must_match(&refund.cents)
    });
    let mut service = layer.layer(service_fn(|refund: Refund| {
        ready(Ok::<_, Failure>(Receipt { id: refund.order }))
    }));
    time(n, replay, async |refund| {
        service.ready().await.unwrap().call(refund).await.unwrap()
    })
    .await
}

async fn peer(n: u64, replay: bool) -> Duration {
    let store = idempotent::store::memory::MemoryStore::new(64, DAY);
    time(n, replay, async |refund| {
        let key = IdempotencyKey::new(format!("run-1/{}", refund.order)).unwrap();
        let fingerprint =
            DefaultFingerprintStrategy.compute("issue_refund", &refund.cents.to_be_bytes());
        let entry = IdempotencyEntry::new(fingerprint, DAY);
        let Ok(claim) = store.try_insert(&key, entry.clone()).await;
        match claim {
            InsertResult::Claimed { fencing_token } => {
                let receipt = Receipt { id: refund.order };
                let done = entry.complete(CachedResponse {
                    status_code: 200,
                    metadata: Metadata::default(),
                    body: serde_json::to_vec(&receipt).unwrap().into(),
                });
                let Ok(()) = store.complete(&key, done, fencing_token).await;
                receipt
            }
            InsertResult::Exists(idempotent::entry::ExistingEntry::Completed(done)) => {
                serde_json::from_slice(&done.into_response().body).unwrap()
            }
            InsertResult::Exists(_) => unreachable!("no call is left running"),
        }
    })
    .await
}
