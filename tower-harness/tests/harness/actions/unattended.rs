//! Doubts that end with no caller: in the background, or by an operator's resend.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{
    Harness, OnFailure, RecordRef, SettleError, Settlement, ToolCall,
    ledger::{LedgerError, Status},
};

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

/// Leaves a doubt of which the status check could say nothing at the time.
async fn leave_unchecked(world: &World, harness: &Harness, number: u64, act: Act) {
    world.downstream.set("pay_applied", Act::Say(json!({})));
    (world.leave_in_doubt(harness, order("pay", number), act)).await;
    world.downstream.mend();
}

async fn only_doubt(harness: &Harness) -> RecordRef {
    let [record] = doubts(harness).await.try_into().unwrap();
    (&record).into()
}

#[tokio::test(start_paused = true)]
async fn a_dead_owners_write_is_found_applied_with_no_caller() {
    let (world, policy) = (World::default(), checked_write("pay", "auto", &[BY_ORDER]));
    let first = world.harness(&policy).await;
    world.kill_during(&first, order("pay", 7), Act::Lose).await;
    let harness = world.harness(&policy).await;
    let _background = harness.start_background();
    sleep(6 * SECOND).await;
    let records = harness.ledger().in_run("run", None, 10).await.unwrap();
    assert_eq!(records.records[0].status(), Status::Done);
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Replayed);
    assert_eq!(world.downstream.requests("pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn not_applied_is_recorded_once_it_has_settled_and_nothing_is_sent() {
    let policy = checked_write("pay", "auto", &[BY_ORDER, KEYED]);
    let world = World::default();
    let first = world.harness(&policy).await;
    world.kill_during(&first, order("pay", 7), Act::Miss).await;
    let harness = world.harness(&policy).await;
    let _background = harness.start_background();
    sleep(10 * SECOND).await;
    let seen = only_doubt(&harness).await;
    sleep(315 * SECOND).await;
    assert_eq!(only_doubt(&harness).await, seen);
    sleep(7 * SECOND).await;
    assert!(doubts(&harness).await.is_empty());
    assert_eq!(world.downstream.requests("pay"), 1);
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn processes_share_the_questions_which_back_off_and_stop_when_told() {
    let policy = checked_write("pay", "auto", &[BY_ORDER]);
    let mut asked = Vec::new();
    for processes in [1, 3] {
        let world = World::default();
        let harness = world.harness(&policy).await;
        leave_unchecked(&world, &harness, 7, Act::Lose).await;
        world.downstream.set("pay_applied", Act::Say(json!({})));
        let before = world.downstream.requests("pay_applied");
        let mut started = Vec::new();
        for _ in 0..processes {
            started.push(world.harness(&policy).await.start_background());
        }
        sleep(30 * MINUTE).await;
        // Whichever is left goes on.
        started.drain(..processes - 1);
        sleep(30 * MINUTE).await;
        asked.push(world.downstream.requests("pay_applied") - before);

        started[0].stop().await;
        world.downstream.mend();
        sleep(60 * MINUTE).await;
        assert_eq!(doubts(&harness).await.len(), 1);
        let _again = harness.start_background();
        sleep(2 * SECOND).await;
        assert!(doubts(&harness).await.is_empty());
    }
    assert!((20..=26).contains(&asked[0]), "{asked:?}");
    assert_eq!(asked[0], asked[1]);
}

#[tokio::test(start_paused = true)]
async fn applied_ends_no_doubt_that_an_earlier_action_would_explain() {
    let (world, policy) = (World::default(), checked_write("pay", "auto", &[BY_ORDER]));
    let harness = world.harness(&policy).await;
    send(&harness, order("pay", 7).in_run("monday")).await;
    leave_unchecked(&world, &harness, 7, Act::Miss).await;
    let _background = harness.start_background();
    sleep(20 * MINUTE).await;
    assert_eq!((doubts(&harness).await.len(), world.count("pay")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_was_given_up_for_dead_still_records_its_answer() {
    let keys = [BY_ORDER, "timeout = '1h'", "total_timeout = '1h'"];
    let (world, policy) = (World::default(), write("pay", "auto", &keys));
    let harness = world.harness(&policy).await;
    let _background = harness.start_background();
    world.downstream.set("pay", Act::AnswerAfter(MINUTE));
    let mut frozen = Box::pin(send(&harness, order("pay", 7)));
    tokio::time::timeout(SECOND, &mut frozen).await.unwrap_err();
    sleep(2 * MINUTE).await;
    assert_eq!(doubts(&harness).await.len(), 1);
    assert_eq!(frozen.await, Told::Ran);
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Replayed);
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_doubts_load_an_idle_store_no_more_than_a_hundred() {
    let keys = [BY_ORDER, "breaker_failures = 1000000"];
    let mut loads = Vec::new();
    for count in [100, 10_000] {
        let world = World::default();
        let unchecked = write("pay", "auto", &keys);
        let harness = world.harness(&unchecked).await;
        world.downstream.set("pay", Act::OwnError);
        for number in 0..count {
            send(&harness, ToolCall::new("pay", json!({ "order": number }))).await;
        }
        let ledger = harness.ledger();
        assert_eq!(ledger.count_in_doubt().await.unwrap() as u64, count);

        world.downstream.set("pay_applied", Act::Say(json!({})));
        let checked = checked_write("pay", "auto", &keys);
        let harness = world.harness(&checked).await;
        let _background = harness.start_background();
        sleep(SECOND * 5 / 2).await;
        world.store.take_load();
        sleep(4 * MINUTE).await;
        loads.push(world.store.take_load());
        assert!(world.downstream.requests("pay_applied") as u64 >= count);
    }
    let (few, many) = (loads[0], loads[1]);
    println!("in four minutes: {few:?}, {many:?}");
    assert!(many.operations <= few.operations && many.rows <= few.rows);
}

#[tokio::test(start_paused = true)]
async fn every_doubt_is_reached_behind_many_that_nothing_can_end() {
    let policy = checked_write("pay", "auto", &[BY_ORDER])
        + &write("mail", "auto", &[BY_ORDER, "breaker_failures = 999"]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    for number in 0..3 {
        leave_unchecked(&world, &harness, number, Act::Lose).await;
        world.downstream.set("mail", Act::OwnError);
        for other in 0..100 {
            let run = format!("{number}-{other}");
            send(&harness, order("mail", other).in_run(run)).await;
        }
    }
    let _background = harness.start_background();
    sleep(10 * SECOND).await;
    assert_eq!(harness.ledger().count_in_doubt().await.unwrap(), 300);
}

#[tokio::test(start_paused = true)]
async fn an_operators_resend_has_one_effect_whether_or_not_the_first_arrived() {
    for act in [Act::Lose, Act::Miss] {
        let world = World::default();
        let harness = world
            .harness(&write("pay", "auto", &[BY_ORDER, KEYED]))
            .await;
        let call = || order("pay", 7).by_caller("ann").with_sequence(2);
        world.leave_in_doubt(&harness, call(), act).await;
        world.downstream.set("pay", Act::Reject);
        let seen = only_doubt(&harness).await;
        let failed = harness.resend(&seen, "al").await;
        assert!(matches!(failed, Err(SettleError::StillInDoubt(_))));
        world.downstream.mend();
        let stale = harness.resend(&seen, "al").await;
        assert!(matches!(
            stale,
            Err(SettleError::Ledger(LedgerError::Changed))
        ));

        let output = harness.resend(&only_doubt(&harness).await, "al").await;
        assert_eq!(output.unwrap().value(), &json!({ "ticket": 1 }));
        assert_eq!(send(&harness, call()).await, Told::Replayed);
        assert_eq!(world.count("pay"), 1);
        let record = harness.ledger().get(seen.id()).await.unwrap().unwrap();
        assert_eq!(record.resent_by(), Some("al"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_might_do_it_twice_is_refused() {
    let cancel = write("cancel", "auto", &[BY_ORDER]);
    let reopened = [BY_ORDER, KEYED, "reopened_by = ['cancel']"];
    for (keys, wait, why) in [
        (&reopened[..1], SECOND, "no key"),
        (&reopened[..2], 2 * DAY, "forgotten the key"),
        (&reopened[..], SECOND, "reverses it"),
    ] {
        let world = World::default();
        let harness = world.harness(&(write("pay", "auto", keys) + &cancel)).await;
        (world.leave_in_doubt(&harness, order("pay", 7), Act::Lose)).await;
        send(&harness, order("cancel", 7)).await;
        sleep(wait).await;
        let sent = world.downstream.requests("pay");
        let refusal = harness.resend(&only_doubt(&harness).await, "al").await;
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
        assert_eq!(world.downstream.requests("pay"), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_is_resent_only_by_its_run() {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "auto", &[BY_ORDER, KEYED]))
        .await;
    world.downstream.set("pay", Act::Miss);
    let workflow = harness.workflow(OnFailure::Resume);
    let body = async |run: tower_harness::Run| run.call(order("pay", 7)).await.outcome;
    let _ = workflow.run("run", body).await;
    let refusal = harness.resend(&only_doubt(&harness).await, "al").await;
    assert!(matches!(refusal, Err(SettleError::StepOfRun)));
}

#[tokio::test(start_paused = true)]
async fn many_are_settled_at_once_and_one_that_has_changed_stops_no_other() {
    let keys = [BY_ORDER, "breaker_failures = 999"];
    let world = World::default();
    let harness = world.harness(&write("pay", "auto", &keys)).await;
    world.downstream.set("pay", Act::OwnError);
    for number in 0..90 {
        send(&harness, order("pay", 7).in_run(number.to_string())).await;
    }
    let records: Vec<RecordRef> = doubts(&harness).await.iter().map(Into::into).collect();
    harness.settle(&records[3], happened(), "bo").await.unwrap();
    let outcomes = harness.settle_many(&records, Settlement::DidNotHappen, "al");
    let failed = outcomes.await.into_iter().enumerate();
    let failed: Vec<_> = failed
        .filter_map(|(at, it)| it.err().and(Some(at)))
        .collect();
    assert_eq!((failed, doubts(&harness).await.len()), (vec![3], 0));

    let last = harness.ledger().get(records[89].id()).await.unwrap();
    let last = last.unwrap();
    assert_eq!(last.settled_by(), Some("al"));
    assert!(last.cause().unwrap().contains("no such folder"));
}
