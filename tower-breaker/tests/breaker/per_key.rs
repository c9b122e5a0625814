use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tower::Layer;
use tower_breaker::{BreakerLayer, PerKey, State};

use crate::fake::{DOWN, OK, Request, SECOND, downstream, is_refused};

type Keyed = BreakerLayer<PerKey<u32, fn(&Request) -> u32>>;

fn keyed() -> Keyed {
    let key: fn(&Request) -> u32 = |request| request.key;
    BreakerLayer::new().per_key(key).consecutive_failures(2)
}

async fn refuses(layer: &Keyed, request: Request) -> bool {
    is_refused(layer.layer(downstream(Arc::default())), request).await
}

async fn trip(layer: &Keyed, key: u32) {
    for refused in [false, false, true] {
        assert_eq!(refuses(layer, DOWN.to(key)).await, refused);
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_key_stays_up_while_another_is_down() {
    let layer = keyed();
    trip(&layer, 1).await;
    assert!(!refuses(&layer, OK.to(2)).await);
    layer.circuit_for(1).reset();
    assert!(!refuses(&layer, OK.to(1)).await);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_does_not_push_an_open_circuit_out() {
    let layer = keyed().max_keys(16);
    trip(&layer, 0).await;
    for key in 1..1000 {
        refuses(&layer, OK.to(key)).await;
    }
    assert!(refuses(&layer, OK.to(0)).await);
}

#[tokio::test(start_paused = true)]
async fn keys_are_bounded_and_are_freed_when_they_expire() {
    let witness = Arc::new(());
    let kept = || Arc::strong_count(&witness) - 1;
    let layer = BreakerLayer::new()
        .consecutive_failures(1)
        .per_key(|request: &Request| (request.key, witness.clone()))
        .max_keys(16);
    let service = layer.layer(downstream(Arc::default()));
    for key in 0..1000 {
        is_refused(service.clone(), [OK, DOWN][key as usize % 2].to(key)).await;
        assert!(kept() <= 16);
    }
    sleep(600 * SECOND).await;
    is_refused(service.clone(), OK).await;
    assert_eq!(kept(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unused_circuit_forgets_its_failures() {
    for (unused, state) in [(59, State::Open), (60, State::Closed)] {
        let layer = keyed().key_expiry(60 * SECOND);
        refuses(&layer, DOWN).await;
        sleep(unused * SECOND).await;
        refuses(&layer, DOWN).await;
        assert_eq!(layer.circuit_for(0).state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_circuit_does_not_expire_while_it_refuses_calls_or_has_one_in_flight() {
    let layer = keyed().key_expiry(SECOND).cooldown(Duration::MAX);
    layer.circuit_for(1).open();
    trip(&layer, 2).await;
    let later = async {
        sleep(5 * SECOND).await;
        refuses(&layer, DOWN.to(3)).await
    };
    tokio::join!(refuses(&layer, DOWN.after(9).to(3)), later);
    for key in 1..=3 {
        assert!(refuses(&layer, OK.to(key)).await, "key {key}");
    }
}
