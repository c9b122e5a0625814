//! Three endpoints under `Balance`, some of them dead.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tower::{
    BoxError, Layer, ServiceBuilder, ServiceExt,
    balance::p2c::Balance,
    discover::ServiceList,
    load::{CompleteOnResponse, PendingRequests},
    service_fn,
    util::rng::HasherRng,
};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, Code, Effect, Failure};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;

use super::{
    SECOND,
    layer::{Boxed, boxed},
};

#[derive(Default)]
struct Fleet {
    /// The endpoints below this number are dead.
    dead: AtomicU32,
    arrivals: [AtomicU32; 3],
}

fn pool(fleet: &Arc<Fleet>, with_breakers: bool, attempts: u32) -> Boxed<(), ()> {
    let endpoints = [0, 1, 2].map(|index| {
        let fleet = fleet.clone();
        let mut endpoint = boxed(service_fn(move |()| {
            fleet.arrivals[index as usize].fetch_add(1, Relaxed);
            let is_dead = index < fleet.dead.load(Relaxed);
            async move {
                sleep(SECOND / 100).await;
                if is_dead {
                    Err(BoxError::from("reset"))
                } else {
                    Ok(())
                }
            }
        }));
        if with_breakers {
            endpoint = boxed(BreakerLayer::new().unready_while_open().layer(endpoint));
        }
        PendingRequests::new(endpoint, CompleteOnResponse::default())
    });
    let seeded =
        HasherRng::with_hasher(std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new());
    fastrand::seed(1);
    boxed(
        ServiceBuilder::new()
            .layer(DeadlineLayer::new(10 * SECOND))
            .layer(
                RetryLayer::new()
                    .effect(Effect::Read)
                    .max_attempts(attempts),
            )
            .buffer(16)
            .service(Balance::from_rng(ServiceList::new(endpoints), seeded)),
    )
}

async fn failures(pool: &Boxed<(), ()>, at_once: usize) -> usize {
    let reads = stream::iter(0..300).map(|_| pool.clone().oneshot(()));
    let failed = reads
        .buffer_unordered(at_once)
        .filter(|read| std::future::ready(read.is_err()));
    failed.count().await
}

#[tokio::test(start_paused = true)]
async fn with_one_dead_no_more_reads_fail_than_with_no_breakers() {
    for (attempts, at_once, at_most) in [(3, 1, 0), (3, 10, 0), (1, 1, 5), (1, 10, 10)] {
        let fleet = Arc::new(Fleet {
            dead: 1.into(),
            ..Fleet::default()
        });
        let without = failures(&pool(&fleet, false, attempts), at_once).await;
        let with = failures(&pool(&fleet, true, attempts), at_once).await;
        println!(
            "{attempts} attempts, {at_once} at once: {with} fail, and {without} with no breakers"
        );
        assert!(
            with <= at_most && with < without,
            "{with} against {without}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_recovers_gets_its_share_again() {
    let fleet = Arc::new(Fleet {
        dead: 1.into(),
        ..Fleet::default()
    });
    let pool = pool(&fleet, true, 3);
    failures(&pool, 1).await;
    assert_eq!(fleet.arrivals[0].swap(0, Relaxed), 5);

    fleet.dead.store(0, Relaxed);
    sleep(30 * SECOND).await;
    assert_eq!(failures(&pool, 1).await, 0);
    assert!(fleet.arrivals[0].load(Relaxed) > 50);
}

#[tokio::test(start_paused = true)]
async fn with_all_dead_a_call_ends_at_its_deadline_and_the_pool_comes_back() {
    let fleet = Arc::new(Fleet {
        dead: 3.into(),
        ..Fleet::default()
    });
    let pool = pool(&fleet, true, 1);
    for _ in 0..15 {
        pool.clone().oneshot(()).await.unwrap_err();
    }
    let started = Instant::now();
    let failure = Failure::from_error(pool.clone().oneshot(()).await.unwrap_err());
    // The deadline layer cannot see into the buffer, so it must allow that the call was sent.
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Ambiguous)
    );
    assert_eq!(started.elapsed(), 10 * SECOND);

    fleet.dead.store(0, Relaxed);
    sleep(15 * SECOND).await;
    pool.oneshot(()).await.unwrap();
    let arrivals: u32 = fleet.arrivals.iter().map(|count| count.load(Relaxed)).sum();
    assert_eq!(arrivals, 16, "the call that timed out must never be sent");
}
