//! An action that one call sends unasked, and another only with an approval.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Settlement, ToolCall};

use super::{downstream::Act, rules::rules, world::*};

fn pay(body: &str) -> ToolCall {
    call("pay", json!({ "order": 7, "body": body }))
}

fn small_runs() -> String {
    rules(&[("args.body == 'small'", "auto")])
}

/// A claim of format 1 names no approval either, and is taken to have its run's last.
#[tokio::test(start_paused = true)]
async fn an_automatic_attempt_does_not_inherit_the_approval_of_the_one_before() {
    for is_settled in [false, true] {
        let keys = [BY_ORDER, "reopened_by = ['cancel']"];
        let policy =
            |risk| checked_write("pay", risk, &keys) + &write("cancel", "auto", &[BY_ORDER]);
        let world = World::default();
        let automatic = world.harness(&policy("auto")).await;
        let harness = world.harness(&policy("review")).await;
        world.downstream.set("pay_applied", Act::Say(json!({})));
        get_approved(&harness, pay("large")).await;
        (world.leave_in_doubt(&harness, pay("large"), Act::Lose)).await;
        assert_eq!(settle(&harness, happened()).await, 1);
        assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);

        (world.leave_in_doubt(&automatic, pay("small"), Act::Miss)).await;
        sleep(10 * MINUTE).await;
        let not_applied = Act::Say(json!({ "applied": false }));
        match is_settled {
            true => assert_eq!(settle(&harness, Settlement::DidNotHappen).await, 1),
            false => world.downstream.set("pay_applied", not_applied),
        }
        assert_eq!(send(&harness, pay("large")).await, PENDING, "{is_settled}");
        assert_eq!(world.downstream.history(), ["pay", "cancel"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_another_wording_does_not_block_the_resend_of_an_automatic_doubt() {
    let (world, policy) = (World::default(), |risk| {
        write("pay", risk, &[BY_ORDER, KEYED])
    });
    let automatic = world.harness(&policy("auto")).await;
    let reviewed = world.harness(&policy("review")).await;
    get_approved(&reviewed, pay("large")).await;
    (world.leave_in_doubt(&automatic, pay("small"), Act::Miss)).await;

    assert_eq!(send(&reviewed, pay("small")).await, PENDING);
    assert_eq!(only_request(&reviewed).await.arguments["body"], "small");
    approve(&reviewed).await;
    assert!(send(&reviewed, pay("small")).await.is_success());
    let [effect] = world.downstream.effects("pay").try_into().unwrap();
    assert_eq!(effect["body"], "small");
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_labelled_if_its_original_went_ahead_and_was_not_applied() {
    let (world, policy) = (World::default(), |risk| {
        checked_write("pay", risk, &[BY_ORDER])
    });
    let automatic = world.harness(&policy("auto")).await;
    let reviewed = world.harness(&policy("review")).await;
    assert_eq!(send(&automatic, order("pay", 8)).await, Told::Ran);
    assert_eq!(send(&reviewed, order("pay", 7)).await, PENDING);
    edit(&reviewed, json!({ "order": 8 })).await;
    (world.leave_in_doubt(&automatic, order("pay", 7), Act::Miss)).await;
    sleep(10 * MINUTE).await;

    let output = reviewed.answer(order("pay", 7)).await.outcome.unwrap();
    assert_eq!(output.edited_arguments(), Some(&json!({ "order": 8 })));
    assert_eq!(world.downstream.effects("pay"), [json!({ "order": 8 })]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_allowed_to_resend_anothers_call_is_not_asked_again() {
    let world = World::default();
    let keys = [BY_ORDER, KEYED, FOREVER, &small_runs()];
    let harness = world.harness(&write("pay", "review", &keys)).await;
    for run in ["first", "second"] {
        get_approved(&harness, pay("large").in_run(run)).await;
        (world.leave_in_doubt(&harness, pay("large").in_run(run), Act::Miss)).await;
    }
    assert_eq!(send(&harness, pay("small").in_run("third")).await, PENDING);
    assert!(
        send(&harness, pay("small").in_run("second"))
            .await
            .is_success()
    );
    let [effect] = world.downstream.effects("pay").try_into().unwrap();
    assert_eq!(effect["body"], "large");
}

#[tokio::test(start_paused = true)]
async fn a_key_adds_no_read_to_a_call_that_a_rule_lets_through() {
    let operations = async |key| {
        let (world, keys) = (World::default(), [BY_ORDER, key, &small_runs()]);
        let harness = world.harness(&write("pay", "review", &keys)).await;
        world.store.take_load();
        assert_eq!(send(&harness, pay("small")).await, Told::Ran);
        world.store.take_load().operations
    };
    assert_eq!(operations(KEYED).await, operations("").await);
}
