use futures_util::FutureExt;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit};
use tower_breaker::BreakerLayer;
use tower_classify::Code;

use crate::fake::{Boxed, DOWN, OK, Request, SECOND, downstream};

fn one_slot() -> ConcurrencyLimit<Boxed> {
    ConcurrencyLimit::new(downstream(Default::default()), 1)
}

#[tokio::test]
async fn backpressure_passes_through_until_the_circuit_opens() {
    let (layer, mut hog) = (BreakerLayer::new(), one_slot());
    hog.ready().await.unwrap();
    let mut service = layer.layer(hog.clone());
    assert!(service.ready().now_or_never().is_none());

    layer.circuit().open();
    let refusal = service.oneshot(OK).now_or_never().unwrap().unwrap_err();
    assert_eq!(refusal.code(), Code::CircuitOpen);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_not_asked_is_not_called_though_the_circuit_has_closed() {
    let layer = BreakerLayer::new();
    let mut service = layer.layer(one_slot());
    layer.circuit().open();
    service.ready().await.unwrap();
    layer.circuit().reset();
    assert_eq!(
        service.call(OK).await.unwrap_err().code(),
        Code::CircuitOpen
    );
    service.oneshot(OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_refused_caller_holds_no_capacity() {
    let layer = BreakerLayer::new().consecutive_failures(1);
    let limited = one_slot();
    let mut single = layer.layer(limited.clone());
    let mut keyed = layer.per_key(|r: &Request| r.key).layer(limited.clone());
    for code in [Code::Unavailable, Code::CircuitOpen] {
        let failure = single.ready().await.unwrap().call(DOWN).await.unwrap_err();
        assert_eq!(failure.code(), code);
        let failure = keyed.ready().await.unwrap().call(DOWN).await.unwrap_err();
        assert_eq!(failure.code(), code);
    }
    assert!(limited.ready_oneshot().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_need_not_be_clone() {
    let mut service = ServiceBuilder::new()
        .layer(BreakerLayer::new().consecutive_failures(1))
        .rate_limit(1, SECOND)
        .service(one_slot());
    service.ready().await.unwrap().call(DOWN).await.unwrap_err();
    sleep(30 * SECOND).await;
    service.oneshot(OK).await.unwrap();
}

#[tokio::test]
async fn a_caller_that_was_waiting_or_ready_when_the_circuit_opened_holds_no_capacity() {
    for waiting in [true, false] {
        let (layer, limited) = (BreakerLayer::new(), one_slot());
        let mut service = layer.layer(limited.clone());
        let mut other = service.clone();
        let mut hog = limited.clone();
        if waiting {
            hog.ready().await.unwrap();
        }
        assert_eq!(service.ready().now_or_never().is_none(), waiting);

        layer.circuit().open();
        if waiting {
            service.ready().await.unwrap();
        }
        service.call(OK).await.unwrap_err();
        drop(hog);
        layer.circuit().reset();
        assert!(other.ready().now_or_never().is_some());
    }
}
