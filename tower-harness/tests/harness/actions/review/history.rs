//! Who decided first, what became of the call, and what else happened to its action.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Code, Settlement};

use super::{super::downstream::Act, *};

async fn world_with(keys: &[&str]) -> (World, Harness, Reviewer) {
    let world = World::default();
    let agent = world.harness(&write("pay", "review", keys)).await;
    let reviewer = Reviewer::apart(&world, "al").await;
    (world, agent, reviewer)
}

/// What became of each decided call, oldest first.
async fn calls(reviewer: &Reviewer) -> Vec<String> {
    let history = reviewer.read("decisions").await;
    let all = history["requests"].as_array().unwrap().iter().rev();
    all.map(|it| it["call"].as_str().unwrap().into()).collect()
}

fn pay(cents: u64) -> tower_harness::ToolCall {
    call("pay", json!({ "order": 7, "cents": cents }))
}

#[tokio::test(start_paused = true)]
async fn a_second_denial_is_told_who_was_first() {
    let (world, agent, al) = world_with(&[BY_ORDER]).await;
    send(&agent, pay(1)).await;
    let (bo, page) = (Reviewer::apart(&world, "bo").await, only_page(&agent).await);
    let first = [("verdict", "deny"), ("reason", "too large")];
    for _twice in 0..2 {
        assert_eq!(bo.post(&page, &first).await.status, 303);
    }
    for wait in [MINUTE, 8 * DAY] {
        sleep(wait).await;
        for verdict in ["deny", "approve"] {
            let late = al
                .post(&page, &[("verdict", verdict), ("reason", "fraud")])
                .await;
            late.says("Your decision was not recorded")
                .says("Denied by bo");
            assert_eq!(late.says("too large").lacks("fraud").status, 409);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_says_that_an_approval_lapsed_or_ran_long_after() {
    let (_world, agent, al) = world_with(&[BY_ORDER]).await;
    for number in [1, 2] {
        get_approved(&agent, order("pay", number)).await;
        sleep(MINUTE).await;
    }
    assert_eq!(send(&agent, order("pay", 2)).await, Told::Ran);
    assert_eq!(calls(&al).await, ["waiting", "done"]);
    sleep(30 * DAY).await;
    assert_eq!(calls(&al).await, ["lapsed", "done"]);
    let history = al.get("history").await;
    history.says("The call never ran").says("The call has run.");
}

#[tokio::test(start_paused = true)]
async fn the_history_says_that_a_call_conflicted() {
    let (world, agent, al) = world_with(&[BY_ORDER]).await;
    for cents in [1, 2] {
        get_approved(&agent, pay(cents)).await;
        sleep(MINUTE).await;
    }
    assert_eq!(send(&agent, pay(1)).await, Told::Ran);
    assert_eq!(send(&agent, pay(2)).await, Told::Failed(Code::Conflict));

    // Two more are edited into the action that is done: with other values, and with the same.
    for (number, cents, told) in [(8, 3, Told::Failed(Code::Conflict)), (9, 1, Told::Replayed)] {
        sleep(MINUTE).await;
        assert_eq!(send(&agent, order("pay", number)).await, PENDING);
        edit(&agent, json!({ "order": 7, "cents": cents })).await;
        assert_eq!(send(&agent, order("pay", number)).await, told);
    }
    assert_eq!(world.count("pay"), 1);
    assert_eq!(
        calls(&al).await,
        ["done", "overtaken", "failed", "already_done"]
    );
    let history = al.get("history").await;
    history
        .says("was sent first")
        .says("it failed with CONFLICT");
}

#[tokio::test(start_paused = true)]
async fn a_request_follows_its_doubt_to_the_end_and_remembers_it() {
    let (world, agent, al) = world_with(&[BY_ORDER]).await;
    get_approved(&agent, pay(1)).await;
    world.leave_in_doubt(&agent, pay(1), Act::Miss).await;
    assert_eq!(calls(&al).await, ["in_doubt"]);
    settle(&agent, Settlement::DidNotHappen).await;
    assert_eq!(calls(&al).await, ["not_done"]);

    world.leave_in_doubt(&agent, pay(1), Act::Lose).await;
    assert_eq!(calls(&al).await, ["in_doubt"]);
    settle(&agent, happened()).await;
    for wait in [MINUTE, 30 * DAY] {
        sleep(wait).await;
        let history = al.get("history").await;
        history.says("al said that it happened").lacks("not known");
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_that_a_resend_ended_is_not_left_unknown() {
    let (world, agent, al) = world_with(&[BY_ORDER, KEYED]).await;
    get_approved(&agent, pay(1)).await;
    world.leave_in_doubt(&agent, pay(1), Act::Lose).await;
    assert!(send(&agent, pay(1)).await.is_success());
    sleep(30 * DAY).await;
    assert_eq!(calls(&al).await, ["done"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_shows_a_denial_a_success_and_a_doubt_from_other_runs() {
    let (world, agent, al) = world_with(&[BY_ORDER]).await;
    send(&agent, pay(900).in_run("monday")).await;
    deny(&agent).await;
    get_approved(&agent, pay(90).in_run("tuesday")).await;
    assert_eq!(send(&agent, pay(90).in_run("tuesday")).await, Told::Ran);
    let unasked = world.harness(&write("pay", "auto", &[BY_ORDER])).await;
    for call in [pay(9), order("pay", 8)] {
        let run = format!("doubted-{}", world.count("pay"));
        (world.leave_in_doubt(&unasked, call.in_run(run), Act::Lose)).await;
    }
    send(&agent, order("pay", 8).in_run("another-order")).await;
    deny(&agent).await;

    assert_eq!(send(&agent, pay(90)).await, PENDING);
    let page = al.get(&only_page(&agent).await).await;
    page.says("What else happened to this action");
    page.says("Denied by bo").says("monday");
    page.says("The call has run.").says("tuesday");
    page.says("It was sent, and may have taken effect.")
        .says("doubted-1");
    page.lacks("doubted-2").lacks("another-order");
}

#[tokio::test(start_paused = true)]
async fn a_request_shows_a_success_that_a_rule_let_through_in_another_run() {
    let rules = "rules = [{ when = 'args.cents < 50', risk = 'auto' }]";
    let (_world, agent, al) = world_with(&[BY_ORDER, rules]).await;
    assert_eq!(send(&agent, pay(9).in_run("monday")).await, Told::Ran);
    sleep(DAY).await;
    assert_eq!(send(&agent, pay(900)).await, PENDING);
    let page = al.get(&only_page(&agent).await).await;
    page.says("It has already been done.").says("monday");
}

#[tokio::test(start_paused = true)]
async fn a_card_with_one_click_shows_the_last_decision_on_its_action() {
    let world = World::default();
    let agent = world.harness(&write("pay", "confirm", &[BY_ORDER])).await;
    send(&agent, pay(9).in_run("monday")).await;
    deny(&agent).await;
    assert_eq!(send(&agent, pay(9)).await, PENDING);
    let al = Reviewer::apart(&world, "al").await;
    al.get("queue").await.says("Denied by bo");
}
