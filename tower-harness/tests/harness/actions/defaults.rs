//! A default is a value: one that is added, changed or hidden behind a reference repeats nothing and
//! drops nothing.

use serde_json::{Value, json};
use tower_harness::Code;

use super::{downstream::Act, world::*};

fn schema(currency: Option<&str>) -> Value {
    let mut price = object(json!({ "currency": { "type": "string" } }));
    if let Some(currency) = currency {
        price["properties"]["currency"]["default"] = json!(currency);
    }
    object(json!({ "order": {}, "price": price }))
}

fn priced(currency: &str) -> Value {
    json!({ "order": 7, "price": { "currency": currency } })
}

#[tokio::test(start_paused = true)]
async fn a_new_default_is_not_taken_for_the_old_one() {
    for (risk, answer) in [("auto", Told::Failed(Code::Conflict)), ("review", PENDING)] {
        let (mut world, policy) = (World::default(), write("pay", risk, &[BY_ALL]));
        world.define("pay", schema(Some("EUR")));
        let harness = world.harness(&policy).await;
        send(&harness, call("pay", priced("EUR"))).await;
        for request in harness.approvals().pending().await.unwrap() {
            harness.approvals().approve(&request, "bo").await.unwrap();
        }
        let before = world.count("pay");

        world.define("pay", schema(Some("USD")));
        let harness = world.harness(&policy).await;
        assert_eq!(send(&harness, call("pay", priced("USD"))).await, answer);
        assert_eq!(world.count("pay"), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_is_found_once_its_value_has_become_the_default() {
    let (mut world, policy) = (World::default(), write("pay", "auto", &[BY_ALL]));
    world.define("pay", schema(None));
    let harness = world.harness(&policy).await;
    world
        .leave_in_doubt(&harness, call("pay", priced("EUR")), Act::Lose)
        .await;

    world.define("pay", schema(Some("EUR")));
    let harness = world.harness(&policy).await;
    let repeat = call("pay", json!({ "order": 7, "price": {} }));
    assert_eq!(send(&harness, repeat).await, Told::Failed(Code::InProgress));
    assert_eq!(world.count("pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_default_is_seen_behind_any_local_reference() {
    for reference in ["#/$defs/a%20price", "#price"] {
        let mut price = schema(Some("EUR"))["properties"]["price"].take();
        price["$anchor"] = json!("price");
        let mut schema = object(json!({ "order": {}, "price": { "$ref": reference } }));
        schema["$defs"] = json!({ "a price": price });
        let mut world = World::default();
        world.define("pay", schema);
        let harness = world.harness(&write("pay", "auto", &[BY_ALL])).await;
        assert_eq!(send(&harness, call("pay", priced("EUR"))).await, Told::Ran);
        let repeat = call("pay", json!({ "order": 7, "price": {} }));
        assert_eq!(send(&harness, repeat).await, Told::Replayed, "{reference}");
    }
}
