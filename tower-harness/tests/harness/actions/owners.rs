//! A dead owner is not waited for, and a slow or frozen one causes no duplicate.

use std::{pin::pin, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower_harness::{Code, SettleError, Settlement, ledger::LedgerError};

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

fn keyed(risk: &str) -> String {
    write("pay", risk, &[BY_ORDER, KEYED])
}

fn checked(risk: &str) -> String {
    checked_write("pay", risk, &[BY_ORDER])
}

#[tokio::test(start_paused = true)]
async fn after_a_kill_a_key_or_an_applied_check_answers_within_five_seconds() {
    for risk in ["auto", "review"] {
        let cases = [
            (keyed(risk), Act::Lose),
            (keyed(risk), Act::Miss),
            (checked(risk), Act::Lose),
        ];
        for (policy, act) in cases {
            let world = World::default();
            let first = world.harness(&policy).await;
            if risk == "review" {
                get_approved(&first, order("pay", 7)).await;
            }
            world.kill_during(&first, order("pay", 7), act).await;
            let (harness, killed) = (world.harness(&policy).await, Instant::now());
            assert_eq!(send(&harness, order("pay", 7)).await, Told::Replayed);
            assert!(killed.elapsed() < 5 * SECOND, "{:?}", killed.elapsed());
            assert_eq!(world.count("pay"), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn not_applied_waits_for_the_lease_and_the_settling_time() {
    let (world, policy) = (World::default(), checked("auto"));
    let first = world.harness(&policy).await;
    world.kill_during(&first, order("pay", 7), Act::Miss).await;
    let harness = world.harness(&policy).await;
    let failure = harness.answer(order("pay", 7)).await.outcome.unwrap_err();
    let wait = failure.retry_after().unwrap();
    assert!(wait > 320 * SECOND, "{wait:?}");

    let [record] = doubts(&harness).await.try_into().unwrap();
    let record = (&record).into();
    let refusal = harness.settle(&record, Settlement::DidNotHappen, "al");
    assert!(matches!(
        refusal.await,
        Err(SettleError::Ledger(LedgerError::StillHeld(_)))
    ));

    sleep(wait - SECOND).await;
    assert_eq!(world.downstream.requests("pay"), 1);
    let asked = Instant::now();
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
    assert!(asked.elapsed() >= SECOND * 9 / 10);
    assert_eq!(world.count("pay"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_resend_does_not_shorten_a_silent_owners_lease() {
    let keys = [BY_ORDER, KEYED, "settle_after = '1s'"];
    let (world, policy) = (World::default(), checked_write("pay", "auto", &keys));
    let first = world.harness(&policy).await;
    world.kill_during(&first, order("pay", 7), Act::Miss).await;
    let harness = world.harness(&policy).await;
    world.downstream.set("pay", Act::Reject);
    assert!(!send(&harness, order("pay", 7)).await.is_success());
    let _background = harness.start_background();
    sleep(24 * SECOND).await;
    assert_eq!(doubts(&harness).await.len(), 1);
    sleep(10 * SECOND).await;
    assert!(doubts(&harness).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_owner_is_waited_for() {
    for policy in [keyed("auto"), checked("auto")] {
        let world = World::default();
        let (one, other) = (world.harness(&policy).await, world.harness(&policy).await);
        let _background = other.start_background();
        world.downstream.set("pay", Act::AnswerAfter(8 * SECOND));
        let told = tokio::join!(send(&one, order("pay", 7)), send(&other, order("pay", 7)));
        assert_eq!(told, (Told::Ran, Told::Replayed));
        let asked = world.downstream.requests("pay_applied");
        assert_eq!((world.downstream.requests("pay"), asked), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_freezes_at_any_point_causes_no_duplicate() {
    let step = Duration::from_millis(10);
    let patient = "total_timeout = '1h'\nsettle_after = '5s'";
    let patient = checked_write("pay", "auto", &[BY_ORDER, patient]);
    for policy in [keyed("auto"), checked("auto"), patient] {
        for (steps, frozen_for) in (1..12).flat_map(|it| [(it, 4), (it, 40), (it, 400)]) {
            let world = World::default();
            let (one, other) = (world.harness(&policy).await, world.harness(&policy).await);
            world.store.delay(step);
            // A future that is not polled is a process that is stopped.
            let mut frozen = pin!(send(&one, order("pay", 7)));
            if timeout(step * steps + step / 2, &mut frozen).await.is_ok() {
                continue;
            }
            sleep(frozen_for * SECOND).await;
            send(&other, order("pay", 7)).await;
            frozen.await;
            sleep(6 * MINUTE).await;
            assert!(send(&other, order("pay", 7)).await.is_success());
            assert_eq!(world.count("pay"), 1, "{steps}, {frozen_for} s:\n{policy}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_queued_when_its_owner_froze_stays_unsent_once_it_is_settled() {
    for (key, is_settled) in [("", true), (KEYED, true), ("", false)] {
        let keys = [BY_ORDER, key, "max_per_second = 0.2\ntotal_timeout = '1h'"];
        let (world, policy) = (World::default(), write("pay", "auto", &keys));
        let (one, other) = (world.harness(&policy).await, world.harness(&policy).await);
        send(&one, order("pay", 6)).await;
        let mut frozen = pin!(send(&one, order("pay", 7)));
        timeout(SECOND / 2, &mut frozen).await.unwrap_err();
        sleep(MINUTE).await;
        if is_settled {
            assert_eq!(settle(&other, Settlement::DidNotHappen).await, 1);
            assert_eq!(send(&other, order("pay", 7)).await, Told::Ran);
        }
        assert!(frozen.await.is_success() || is_settled);
        assert_eq!(send(&one, order("pay", 7)).await, Told::Replayed);
        assert_eq!(world.count("pay"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_with_neither_a_key_nor_a_check_keeps_its_whole_lease() {
    let (world, policy) = (World::default(), write("pay", "auto", &[BY_ORDER]));
    let first = world.harness(&policy).await;
    world.kill_during(&first, order("pay", 7), Act::Lose).await;
    let harness = world.harness(&policy).await;
    sleep(25 * SECOND).await;
    assert!(doubts(&harness).await.is_empty());
    let told = send(&harness, order("pay", 7)).await;
    assert_eq!(told, Told::Failed(Code::InProgress));
    assert_eq!((doubts(&harness).await.len(), world.count("pay")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_quick_keyed_write_costs_the_store_no_more_than_any_other() {
    let mut loads = Vec::new();
    for policy in [keyed("auto"), write("pay", "auto", &[BY_ORDER])] {
        let world = World::default();
        let harness = world.harness(&policy).await;
        send(&harness, order("pay", 6)).await;
        world.downstream.set("pay", Act::AnswerAfter(SECOND / 2));
        world.store.take_load();
        let told = send(&harness, call("pay", json!({ "order": 7 }))).await;
        assert_eq!(told, Told::Ran);
        loads.push(world.store.take_load().operations);
    }
    assert_eq!(
        loads,
        [3, 3],
        "a claim, a read of the recipes and an outcome"
    );
}
