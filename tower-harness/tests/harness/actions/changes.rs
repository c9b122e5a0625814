//! A new schema or policy does not turn a recorded action into a new one.

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_harness::{Code, ToolCall};

use super::{downstream::Act, world::*};

const BY_ORDER_AND_CENTS: &str = "identity = ['order', 'cents']";

fn pay(order: u64) -> ToolCall {
    call(
        "pay",
        json!({ "order": order, "cents": 100, "currency": "EUR" }),
    )
}

fn schema(currency: Value) -> Value {
    object(json!({ "order": {}, "cents": {}, "currency": currency, "body": {} }))
}

/// Pays under one schema and policy, and again under another, both after a doubt and a success.
async fn assert_outlives(before: (Value, &[&str]), after: (Value, &[&str])) {
    for is_lost in [true, false] {
        let case = format!("{before:?}, then {after:?}; lost: {is_lost}");
        let mut world = World::default();
        world.define("pay", before.0.clone());
        let old = world.harness(&write("pay", "auto", before.1)).await;
        match is_lost {
            true => world.leave_in_doubt(&old, pay(7), Act::Lose).await,
            false => assert_eq!(send(&old, pay(7)).await, Told::Ran),
        }

        world.define("pay", after.0.clone());
        let new = world.harness(&write("pay", "auto", after.1)).await;
        let told = send(&new, pay(7)).await;
        assert_eq!(world.count("pay"), 1, "{case}");
        match is_lost {
            true => assert!(!told.is_success(), "{case}"),
            false => assert!(
                matches!(told, Told::Replayed | Told::Failed(Code::Conflict)),
                "{case}: {told:?}"
            ),
        }
        assert_eq!(send(&new, pay(8)).await, Told::Ran, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_outlives_a_default_that_the_server_adds_changes_or_drops() {
    let [none, euros, dollars] = [
        json!({}),
        json!({ "default": "EUR" }),
        json!({ "default": "USD" }),
    ]
    .map(schema);
    for (before, after) in [(&none, &euros), (&euros, &dollars), (&euros, &none)] {
        assert_outlives((before.clone(), &[BY_ALL]), (after.clone(), &[BY_ALL])).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_outlives_a_change_of_scope() {
    let with = |keys| (schema(json!({})), keys);
    assert_outlives(with(&[BY_ORDER][..]), with(&[BY_ORDER, FOREVER])).await;
    assert_outlives(with(&[BY_ORDER, FOREVER]), with(&[BY_ORDER])).await;
}

#[tokio::test(start_paused = true)]
async fn a_record_outlives_new_identity_fields() {
    for (before, after) in [
        (BY_ORDER, BY_ORDER_AND_CENTS),
        (BY_ORDER_AND_CENTS, BY_ORDER),
        (BY_ORDER, BY_ALL),
        (BY_ALL, BY_ORDER),
    ] {
        assert_outlives(
            (schema(json!({})), &[before]),
            (schema(json!({})), &[after]),
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_outlives_several_changes() {
    let world = World::default();
    let first = world.harness(&write("pay", "auto", &[BY_ORDER])).await;
    world.leave_in_doubt(&first, pay(7), Act::Lose).await;
    for (other, keys) in (8..).zip([
        [BY_ORDER, FOREVER],
        [BY_ORDER_AND_CENTS, FOREVER],
        [BY_ALL, ""],
    ]) {
        let harness = world.harness(&write("pay", "auto", &keys)).await;
        assert_eq!(send(&harness, pay(other)).await, Told::Ran);
    }
    let last = world.harness(&write("pay", "auto", &[BY_ALL])).await;
    assert!(!send(&last, pay(7)).await.is_success());
    assert_eq!(world.count("pay"), 4);
}

#[tokio::test(start_paused = true)]
async fn an_old_record_is_not_replayed_for_a_call_that_may_be_another_action() {
    let world = World::default();
    let old = world
        .harness(&write(
            "pay",
            "auto",
            &["identity = ['order']\nfree_text = ['note']"],
        ))
        .await;
    let pay = |note| call("pay", json!({ "order": 7, "note": note }));
    assert_eq!(send(&old, pay("deposit")).await, Told::Ran);

    let new = world
        .harness(&write("pay", "auto", &["identity = ['order', 'note']"]))
        .await;
    let outcome = (send(&new, pay("balance")).await, world.count("pay"));
    assert!(
        [(Told::Failed(Code::Conflict), 1), (Told::Ran, 2)].contains(&outcome),
        "{outcome:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_whose_schema_drops_a_recorded_identity_field_is_refused() {
    let mut world = World::default();
    let other = write("ship", "auto", &[BY_ORDER]);
    let old = world
        .harness(&(write("pay", "auto", &[BY_ORDER]) + &other))
        .await;
    world.leave_in_doubt(&old, order("pay", 7), Act::Lose).await;

    world.define("pay", object(json!({ "invoice": { "type": "integer" } })));
    let new = world
        .harness(&(write("pay", "auto", &["identity = ['invoice']"]) + &other))
        .await;
    let result = new.answer(call("pay", json!({ "invoice": 7 }))).await;
    assert_eq!(world.downstream.requests("pay"), 1);
    let failure = result.outcome.unwrap_err();
    assert!(failure.message().contains("order"), "{failure}");
    assert_eq!(send(&new, order("ship", 7)).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn a_doubt_from_before_its_tool_was_gated_is_resent_only_once_approved() {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "auto", &[BY_ORDER, KEYED]))
        .await;
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::Miss)
        .await;
    let harness = world
        .harness(&write("pay", "review", &[BY_ORDER, KEYED]))
        .await;
    for _ in 0..2 {
        assert_eq!(send(&harness, order("pay", 7)).await, PENDING);
    }
    assert_eq!(world.count("pay"), 0);
    approve(&harness).await;
    assert!(send(&harness, order("pay", 7)).await.is_success());
    assert_eq!(world.count("pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_was_given_back_under_an_old_recipe_is_used_only_once() {
    let world = World::default();
    let policy = |identity| {
        write("book", "review", &[identity, "reopened_by = ['cancel']"])
            + &write("cancel", "auto", &[BY_ORDER])
    };
    let old = world.harness(&policy(BY_ALL)).await;
    get_approved(&old, order("book", 7)).await;
    world
        .leave_in_doubt(&old, order("book", 7), Act::Reject)
        .await;

    let new = world.harness(&policy("identity = ['order']")).await;
    world
        .leave_in_doubt(&new, order("book", 7), Act::Lose)
        .await;
    assert_eq!(settle(&new, happened()).await, 1);
    assert_eq!(send(&new, order("cancel", 7)).await, Told::Ran);
    assert_eq!(send(&new, order("book", 7)).await, PENDING);
}

/// The doubt about order 7 must outlast a check that finds nothing, with a caller or without.
async fn assert_not_applied_is_not_believed(world: &World, policy: &str) {
    let harness = world.harness(policy).await;
    let nothing = Act::Say(json!({ "applied": false }));
    world.downstream.set("pay_applied", nothing);
    let _background = harness.start_background();
    sleep(20 * MINUTE).await;
    assert!(world.downstream.requests("pay_applied") > 0);
    assert!(!send(&harness, order("pay", 7)).await.is_success());
    assert_eq!(world.downstream.history().len(), 1);
    assert_eq!(doubts(&harness).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_check_by_key_does_not_free_a_doubt_that_was_sent_with_no_key() {
    let mut world = World::default();
    world.define("pay_applied", object(json!({ "key": {} })));
    let harness = world.harness(&write("pay", "auto", &[BY_ORDER])).await;
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::Lose)
        .await;
    let policy = checked_write("pay", "auto", &[BY_ORDER, KEYED]);
    assert_not_applied_is_not_believed(&world, &policy).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_check_does_not_free_a_doubt_that_a_fallback_may_have_left() {
    let world = World::default();
    let policy = write("pay", "auto", &[BY_ORDER, "fallback = ['wire']"])
        + &write("wire", "auto", &[BY_ORDER]);
    let harness = world.harness(&policy).await;
    world.downstream.set("wire", Act::Lose);
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::Refuse)
        .await;
    assert_eq!(world.count("wire"), 1);
    assert_not_applied_is_not_believed(&world, &checked_write("pay", "auto", &[BY_ORDER])).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_check_that_takes_no_key_frees_an_earlier_doubt() {
    let world = World::default();
    let harness = world.harness(&write("pay", "auto", &[BY_ORDER])).await;
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::Miss)
        .await;
    let harness = world
        .harness(&checked_write("pay", "auto", &[BY_ORDER, KEYED]))
        .await;
    sleep(20 * MINUTE).await;
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
    assert_eq!(world.count("pay"), 1);
}
