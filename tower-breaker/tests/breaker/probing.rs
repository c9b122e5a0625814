use std::{future::Ready, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::Barrier, time::sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_breaker::{BreakerLayer, State};
use tower_classify::Failure;

use crate::fake::{BAD, DOWN, HANG, OK, Rig, SECOND};

async fn half_open() -> Rig {
    let rig = Rig::tripped().await;
    sleep(30 * SECOND).await;
    assert_eq!(rig.circuit().state(), State::HalfOpen);
    rig
}

#[tokio::test(start_paused = true)]
async fn fifty_callers_at_half_open_make_one_probe() {
    let rig = half_open().await;
    let results = join_all((0..50).map(|_| rig.call(OK.after(1)))).await;
    assert_eq!(results.iter().flatten().count(), 1);
    assert_eq!((rig.arrivals(), rig.circuit().state()), (2, State::Closed));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn callers_on_many_threads_make_one_probe() {
    let cooldown = Duration::from_millis(200);
    let rig = Rig::new(
        BreakerLayer::new()
            .consecutive_failures(1)
            .cooldown(cooldown),
    );
    rig.after([DOWN]).await;
    sleep(cooldown).await;

    let start = std::time::Instant::now();
    let barrier = Arc::new(Barrier::new(50));
    let callers = (0..50).map(|_| {
        let (barrier, call) = (barrier.clone(), rig.call(DOWN));
        tokio::spawn(async move { (barrier.wait().await, call.await) })
    });
    join_all(callers).await;
    // On a loaded machine, the race may span further cooldowns.
    let cooldowns = start.elapsed().div_duration_f64(cooldown) as usize;
    assert!((2..=2 + cooldowns).contains(&rig.arrivals()));
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_starts_another_cooldown() {
    let rig = half_open().await;
    assert_eq!(rig.after([DOWN.after(3)]).await, State::Open);
    assert_eq!(
        rig.call(OK).await.unwrap_err().retry_after(),
        Some(30 * SECOND)
    );
}

#[tokio::test(start_paused = true)]
async fn a_neutral_probe_frees_its_slot_at_once() {
    let rig = half_open().await;
    rig.cancel_after(1).await;
    assert_eq!(rig.after([BAD]).await, State::HalfOpen);
    rig.call(OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_frees_its_slot() {
    let layer = BreakerLayer::new().consecutive_failures(1);
    let rig = Rig::new(layer.clone());
    rig.after([DOWN]).await;
    sleep(30 * SECOND).await;

    let panics = service_fn(|()| -> Ready<Result<(), Failure>> { panic!("in the service") });
    assert!(tokio::spawn(layer.layer(panics).oneshot(())).await.is_err());
    rig.call(OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_frees_its_slot_after_a_cooldown() {
    let rig = half_open().await;
    tokio::spawn(rig.call(HANG));
    sleep(29 * SECOND).await;
    assert_eq!(rig.call(OK).await.unwrap_err().retry_after(), Some(SECOND));
    sleep(SECOND).await;
    assert_eq!(rig.after([OK]).await, State::Closed);
}

#[tokio::test(start_paused = true)]
async fn it_closes_when_healthy_calls_take_longer_than_the_cooldown() {
    let rig = half_open().await;
    for _ in 0..41 {
        tokio::spawn(rig.call(OK.after(40)));
        sleep(SECOND).await;
    }
    assert_eq!(
        (rig.arrivals() > 2, rig.circuit().state()),
        (true, State::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_admitted_before_the_trip_changes_nothing() {
    let rig = Rig::new(BreakerLayer::new().consecutive_failures(1));
    let [while_open, at_half_open, once_closed] =
        [OK.after(10), OK.after(40), DOWN.after(50)].map(|r| tokio::spawn(rig.call(r)));
    rig.after([DOWN.after(1)]).await;

    while_open.await.unwrap().unwrap();
    assert_eq!(rig.circuit().state(), State::Open);
    at_half_open.await.unwrap().unwrap();
    assert_eq!(rig.circuit().state(), State::HalfOpen);
    rig.call(OK).await.unwrap();
    once_closed.await.unwrap().unwrap_err();
    assert_eq!(rig.circuit().state(), State::Closed);
}
