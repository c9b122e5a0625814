//! A denial covers the calls that are the same or alike, and no others.

use serde_json::{Value, json};
use tower_harness::Code;

use super::world::*;

async fn assert_denial_covers(denied: Value, repeats: &[Value]) {
    for identity in [BY_ORDER, BY_ALL] {
        let world = World::default();
        let harness = world.harness(&write("pay", "review", &[identity])).await;
        assert_eq!(send(&harness, call("pay", denied.clone())).await, PENDING);
        deny(&harness).await;
        for repeat in repeats {
            let told = send(&harness, call("pay", repeat.clone())).await;
            assert_eq!(told, Told::Failed(Code::Denied), "{identity}: {repeat}");
        }
        assert_eq!(pending(&harness).await, []);
        assert_eq!(send(&harness, order("pay", 8)).await, PENDING);
        assert_eq!(world.downstream.requests("pay"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_covers_an_added_null() {
    assert_denial_covers(
        json!({ "order": 7 }),
        &[json!({ "order": 7, "note": null })],
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_denial_covers_a_default_that_is_spelled_out() {
    let repeats = [
        json!({ "order": 7.0 }),
        json!({ "order": 7, "currency": "EUR" }),
    ];
    assert_denial_covers(json!({ "order": 7 }), &repeats).await;
}

#[tokio::test(start_paused = true)]
async fn a_denial_covers_calls_that_are_alike() {
    let repeats = [
        json!({ "order": 7, "note": "gift" }),
        json!({ "order": 7, "note": " Gift " }),
        json!({ "order": 7, "note": "Gift", "please": true }),
    ];
    assert_denial_covers(json!({ "order": 7, "note": "Gift" }), &repeats).await;
}
