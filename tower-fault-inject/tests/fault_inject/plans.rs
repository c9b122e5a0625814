use std::panic::catch_unwind;

use tower::{Layer, ServiceExt, service_fn};
use tower_classify::Failure;
use tower_fault_inject::{Fault, FaultLayer, Plan};

fn draws(seed: u64, count: usize) -> String {
    let plan = Plan::seeded(seed).chance(0.2, 'a').chance(0.3, 'b');
    (0..count).map(|_| plan.draw().unwrap_or(&'.')).collect()
}

#[test]
fn a_seed_always_means_the_same_faults() {
    assert_eq!(draws(42, 32), "b.ba.aa.a..abb...b.a...a........");
}

#[test]
fn neighbouring_seeds_share_no_stretch_of_faults() {
    assert!(!draws(1, 1_000).contains(&draws(2, 40)));
    assert!(!draws(2, 1_000).contains(&draws(1, 40)));
}

#[test]
fn faults_come_as_often_as_asked_and_independently() {
    let draws = draws(1, 100_000);
    assert!(draws.matches('a').count().abs_diff(20_000) < 500);
    assert!(draws.matches('b').count().abs_diff(30_000) < 500);
    assert!(draws.matches("ab").count().abs_diff(6_000) < 300);
}

#[test]
fn impossible_probabilities_are_refused() {
    for probability in [-0.1, 0.6, f64::NAN] {
        assert!(catch_unwind(|| Plan::seeded(0).chance(0.5, ()).chance(probability, ())).is_err());
    }
    let full = (0..20).fold(Plan::seeded(0), |plan, _| plan.chance(0.05, ()));
    assert!((0..1_000).all(|_| full.draw().is_some()));
}

#[tokio::test]
async fn every_service_of_one_layer_follows_one_script() {
    let refuse = || Some(Fault::refuse(Failure::retryable("busy")));
    let layer = FaultLayer::new(Plan::scripted([refuse(), None, refuse()]));
    for is_healthy in [false, true, false, true, true] {
        let service = layer.layer(service_fn(|()| async { Ok::<_, Failure>(()) }));
        assert_eq!(service.oneshot(()).await.is_ok(), is_healthy);
    }
}
