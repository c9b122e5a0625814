//! What may end a doubt, and what the caller is then told.

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower_harness::Class;

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

#[tokio::test(start_paused = true)]
async fn a_status_check_that_an_earlier_action_would_explain_ends_no_doubt() {
    let (world, policy) = (
        World::default(),
        checked_write("top_up", "auto", &[BY_ORDER]),
    );
    let top_up = |day| order("top_up", 7).in_run(day);
    assert_eq!(
        send(&world.harness(&policy).await, top_up("monday")).await,
        Told::Ran
    );
    sleep(DAY).await;

    let harness = world.harness(&policy).await;
    world.downstream.set("top_up", Act::Miss);
    for _ in 0..2 {
        let failure = harness.answer(top_up("tuesday")).await.outcome.unwrap_err();
        assert_eq!(failure.class(), Class::Ambiguous, "{failure}");
        sleep(10 * MINUTE).await;
    }
    assert_eq!(
        (doubts(&harness).await.len(), world.count("top_up")),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_earlier_action_on_something_else_does_not_silence_a_status_check() {
    let world = World::default();
    let harness = world
        .harness(&checked_write("top_up", "auto", &[BY_ORDER]))
        .await;
    assert_eq!(
        send(&harness, order("top_up", 8).in_run("monday")).await,
        Told::Ran
    );
    world.downstream.set("top_up", Act::Lose);
    assert_eq!(
        send(&harness, order("top_up", 7).in_run("tuesday")).await,
        Told::Ran
    );
    assert_eq!(world.count("top_up"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_result_from_a_status_check_must_meet_the_result_schema() {
    for answer in [
        json!({ "applied": true, "result": "<html>" }),
        json!({ "applied": true }),
    ] {
        let world = World::default();
        let harness = world
            .harness(&checked_write("pay", "auto", &[BY_ORDER]))
            .await;
        world.downstream.set("pay", Act::Lose);
        world.downstream.set("pay_applied", Act::Say(answer));
        for _ in 0..2 {
            let result = harness.answer(order("pay", 7)).await;
            assert!(result.is_error(), "{}", result.text());
            sleep(10 * MINUTE).await;
        }
        assert_eq!(world.count("pay"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn one_attempt_means_one_request_for_a_keyed_write() {
    let world = World::default();
    let keys = [BY_ORDER, "key_argument = 'key'", "max_attempts = 1"];
    let harness = world.harness(&write("pay", "auto", &keys)).await;
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::InternalError)
        .await;
    assert_eq!(world.downstream.requests("pay"), 1);
    assert_eq!(send(&harness, order("pay", 8)).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_sends_the_write_for_the_first_time_is_a_plain_success() {
    let world = World::default();
    let harness = world
        .harness(&checked_write("pay", "auto", &[BY_ORDER]))
        .await;
    world
        .leave_in_doubt(&harness, order("pay", 7), Act::Miss)
        .await;
    sleep(10 * MINUTE).await;
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Replayed);
    assert_eq!(world.count("pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_still_queued_at_its_deadline_is_never_sent() {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "auto", &[BY_ORDER, "max_concurrent = 1"]))
        .await;
    world.downstream.set("pay", Act::AnswerAfter(9 * SECOND));
    let (first, queued) = tokio::join!(send(&harness, order("pay", 7)), async {
        sleep(SECOND).await;
        let call = async { send(&harness, order("pay", 8)).await };
        tower_deadline::scope(Instant::now() + SECOND, call).await
    });
    sleep(10 * MINUTE).await;
    assert_eq!((first, queued.is_success()), (Told::Ran, false));
    assert_eq!(
        (
            world.downstream.requests("pay"),
            doubts(&harness).await.len()
        ),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_earlier_action_explains_a_question_that_leaves_out_one_of_its_arguments() {
    let mut world = World::default();
    world.define("top_up_applied", object(json!({ "order": {}, "note": {} })));
    let harness = world
        .harness(&checked_write("top_up", "auto", &[BY_ORDER]))
        .await;
    let monday = call("top_up", json!({ "order": 7, "note": "rent" })).in_run("monday");
    assert_eq!(send(&harness, monday).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("top_up", 7), Act::Miss)
        .await;
    assert_eq!(
        (doubts(&harness).await.len(), world.count("top_up")),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_yes_to_other_words_does_not_keep_another_runs_doubt_from_being_resent() {
    for repeat in ["early", "reworded"] {
        let world = World::default();
        let harness = world
            .harness(&write("mail", "review", &[BY_ORDER, FOREVER, KEYED]))
            .await;
        let mail = |run, body| call("mail", json!({ "order": 7, "body": body })).in_run(run);
        get_approved(&harness, mail("monday", "early")).await;
        get_approved(&harness, mail("tuesday", "sent")).await;
        world
            .leave_in_doubt(&harness, mail("tuesday", "sent"), Act::Miss)
            .await;

        get_approved(&harness, mail("monday", repeat)).await;
        assert!(send(&harness, mail("monday", repeat)).await.is_success());
        let [effect] = world.downstream.effects("mail").try_into().unwrap();
        assert_eq!(effect["body"], "sent");
    }
}
