use std::time::Duration;

use futures_util::FutureExt;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit};
use tower_breaker::BreakerLayer;

use crate::fake::{BAD, DOWN, HANG, OK, Request, Rig, SECOND, downstream};

async fn tripped() -> Rig {
    let rig = Rig::new(
        BreakerLayer::new()
            .consecutive_failures(1)
            .unready_while_open(),
    );
    rig.after([DOWN]).await;
    rig
}

/// On a task of its own, which only the breaker can wake. It gives how long the call took.
fn spawn(rig: &Rig, request: Request) -> JoinHandle<Duration> {
    let (call, started) = (rig.call(request), Instant::now());
    tokio::spawn(async move {
        let _ = timeout(1000 * SECOND, call).await;
        started.elapsed()
    })
}

#[tokio::test(start_paused = true)]
async fn it_wakes_for_a_probe_and_the_rest_wait_for_its_outcome() {
    for (probe, others_at) in [(OK, 32), (BAD, 32), (DOWN, 62)] {
        let rig = tripped().await;
        sleep(30 * SECOND).await;
        let probe = spawn(&rig, probe.after(2));
        let others = [spawn(&rig, OK), spawn(&rig, OK)];
        assert_eq!(probe.await.unwrap(), 2 * SECOND);
        for other in others {
            assert_eq!(other.await.unwrap(), (others_at - 30) * SECOND);
        }
        assert_eq!(rig.arrivals(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn it_wakes_after_the_cooldown_and_again_if_the_probe_hangs() {
    let rig = tripped().await;
    let _probe = spawn(&rig, HANG);
    sleep(31 * SECOND).await;
    assert_eq!(rig.arrivals(), 2);
    assert_eq!(spawn(&rig, OK).await.unwrap(), 29 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_circuit_that_is_held_open_wakes_only_when_it_is_reset() {
    let rig = Rig::new(BreakerLayer::new().unready_while_open());
    rig.circuit().open();
    let call = spawn(&rig, OK);
    sleep(100 * SECOND).await;
    rig.circuit().reset();
    assert_eq!(call.await.unwrap(), 100 * SECOND);
    assert_eq!(rig.arrivals(), 1);
}

#[tokio::test]
async fn it_holds_no_capacity_while_it_waits() {
    let layer = BreakerLayer::new().unready_while_open();
    let limited = ConcurrencyLimit::new(downstream(Default::default()), 1);
    let original = layer.layer(limited.clone());
    let mut service = original.clone();
    service.ready().await.unwrap();
    layer.circuit().open();
    assert!(service.ready().now_or_never().is_none());
    assert!(limited.ready_oneshot().now_or_never().is_some());
}

#[test]
#[should_panic = "`poll_ready` sees no request"]
fn it_is_refused_after_per_key() {
    let _ = BreakerLayer::new()
        .per_key(|r: &Request| r.key)
        .unready_while_open();
}

#[test]
#[should_panic = "`poll_ready` sees no request"]
fn it_is_refused_before_per_key() {
    let _ = BreakerLayer::new()
        .unready_while_open()
        .per_key(|r: &Request| r.key);
}
