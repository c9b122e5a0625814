use std::sync::{Arc, Mutex, OnceLock};

use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_breaker::{
    BreakerLayer, Circuit,
    State::{Closed, HalfOpen, Open},
};

use crate::fake::{DOWN, OK, Request, Rig, SECOND, downstream};

#[tokio::test(start_paused = true)]
async fn the_hook_is_told_of_each_change_once_and_may_use_the_circuit() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let circuit = Arc::new(OnceLock::<Circuit>::new());
    let (log, handle) = (told.clone(), circuit.clone());
    let layer = BreakerLayer::new().on_change(move |change| {
        assert_eq!(handle.get().unwrap().state(), change.to);
        log.lock().unwrap().push((change.from, change.to));
    });
    let rig = Rig::new(layer.consecutive_failures(2));
    circuit.set(rig.circuit()).unwrap();

    rig.after([OK, DOWN, DOWN, DOWN]).await;
    for probe in [DOWN, OK] {
        sleep(30 * SECOND).await;
        rig.after([probe]).await;
    }
    rig.circuit().reset();
    rig.circuit().open();
    assert_eq!(
        *told.lock().unwrap(),
        [
            (Closed, Open),
            (Open, HalfOpen),
            (HalfOpen, Open),
            (Open, HalfOpen),
            (HalfOpen, Closed),
            (Closed, Open)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn with_a_circuit_for_each_key_the_hook_is_told_whose_it_is() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = told.clone();
    let layer = BreakerLayer::new()
        .per_key(|request: &Request| request.key)
        .on_change(move |key, change| log.lock().unwrap().push((*key, change.to)))
        .consecutive_failures(1);
    let service = layer.layer(downstream(Default::default()));
    for request in [OK.to(1), DOWN.to(2), DOWN.to(2), DOWN.to(3)] {
        let _ = service.clone().oneshot(request).await;
    }
    layer.circuit_for(2).reset();
    assert_eq!(*told.lock().unwrap(), [(2, Open), (3, Open), (2, Closed)]);
}
