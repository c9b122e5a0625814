//! A reopening lasts as long as the records that it bears on, and an approval no longer than it may.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Code, Failure, Harness, OnFailure, Run, Settlement};
use tower_state_store::{Filter, Query, Store};

use super::{downstream::Act, world::*};

fn bookings(book: &str) -> String {
    write(
        "book",
        "auto",
        &[BY_ORDER, "reopened_by = ['cancel']", book],
    ) + &write("cancel", "auto", &[BY_ORDER])
}

#[tokio::test(start_paused = true)]
async fn a_reopening_waits_for_a_doubt_or_an_unfinished_run_or_for_ever() {
    for reason in ["doubt", "run", "forever"] {
        let world = World::default();
        let policy = bookings(if reason == "forever" { FOREVER } else { "" });
        let harness = world.harness(&policy).await;
        match reason {
            "doubt" => {
                world
                    .leave_in_doubt(&harness, order("book", 7), Act::Lose)
                    .await
            }
            "run" => {
                let body = async |run: Run| {
                    run.call(order("book", 7)).await.outcome?;
                    Err::<(), _>(Failure::fatal("not yet"))
                };
                let outcome = harness.workflow(OnFailure::Resume).run("run", body).await;
                assert!(outcome.unwrap().result.is_err());
            }
            _ => assert_eq!(send(&harness, order("book", 7)).await, Told::Ran),
        }
        assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
        sleep(30 * DAY).await;
        settle(&harness, happened()).await;
        assert_eq!(
            send(&harness, order("book", 7)).await,
            Told::Ran,
            "{reason}"
        );
        assert_eq!(world.count("book"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reopening_lasts_to_the_end_of_its_records_and_then_goes() {
    let world = World::default();
    let harness = world.harness(&bookings("")).await;
    for call in [order("book", 7), order("book", 8), order("cancel", 7)] {
        assert_eq!(send(&harness, call).await, Told::Ran);
    }
    sleep(7 * DAY - MINUTE / 2).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);

    sleep(8 * DAY).await;
    let markers = Query {
        space: "ledger_reopening",
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    assert_eq!(world.store.connect().list(markers).await.unwrap().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_cancellation_that_is_confirmed_late_hides_no_later_one() {
    for later in [Act::Lose, Act::Work] {
        let world = World::default();
        let harness = world.harness(&bookings(FOREVER)).await;
        let cancel = |run| order("cancel", 7).in_run(run);
        world
            .leave_in_doubt(&harness, cancel("early"), Act::Lose)
            .await;
        let [early] = doubts(&harness).await.try_into().unwrap();
        assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
        world.downstream.set("cancel", later.clone());
        send(&harness, cancel("late")).await;
        harness
            .settle(&(&early).into(), happened(), "al")
            .await
            .unwrap();

        assert_ne!(
            send(&harness, order("book", 7)).await,
            Told::Replayed,
            "{later:?}"
        );
        settle(&harness, happened()).await;
        assert!(send(&harness, order("book", 7)).await.is_success());
        assert_eq!(world.count("book"), 2, "{later:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancellations_of_two_seats_are_both_remembered() {
    let policy = write("book", "auto", &[BY_ALL, "reopened_by = ['cancel']"])
        + &write("cancel", "auto", &[BY_ALL]);
    let mut world = World::default();
    for tool in ["book", "cancel"] {
        world.define(tool, object(json!({ "order": {}, "seat": {} })));
    }
    let harness = world.harness(&policy).await;
    let seat = |tool, seat| call(tool, json!({ "order": 7, "seat": seat }));
    assert_eq!(send(&harness, seat("book", 3)).await, Told::Ran);
    for tool in ["book", "cancel", "book"] {
        for number in [1, 2] {
            assert_eq!(send(&harness, seat(tool, number)).await, Told::Ran);
        }
    }
    assert_eq!(send(&harness, seat("book", 3)).await, Told::Replayed);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_used_until_shortly_before_the_downstream_forgets_it() {
    for (lifetime, wait, effects) in [("1h", 53, 1), ("1h", 55, 0), ("10m", 7, 1), ("10m", 9, 0)] {
        let lifetime = format!("key_lifetime = '{lifetime}'");
        let world = World::default();
        let harness = world
            .harness(&write("pay", "auto", &[BY_ORDER, KEYED, &lifetime]))
            .await;
        world
            .leave_in_doubt(&harness, order("pay", 7), Act::Miss)
            .await;
        sleep(wait * MINUTE).await;
        send(&harness, order("pay", 7)).await;
        assert_eq!(world.count("pay"), effects, "after {wait} minutes");
    }
}

/// A once-ever payment of 5 cents that was approved, and then found not to have happened.
async fn approval_given_back(before_sending: impl AsyncFn(&Harness)) -> (World, Harness) {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "review", &[BY_ORDER, FOREVER]))
        .await;
    get_approved(&harness, pay(5)).await;
    before_sending(&harness).await;
    world.leave_in_doubt(&harness, pay(5), Act::Miss).await;
    assert_eq!(settle(&harness, Settlement::DidNotHappen).await, 1);
    (world, harness)
}

fn pay(cents: u64) -> tower_harness::ToolCall {
    call("pay", json!({ "order": 7, "cents": cents }))
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_is_given_back_covers_only_the_same_call_in_time() {
    let reworded = call("pay", json!({ "order": 7, "cents": 5, "body": "again" }));
    for (wait, repeat, is_covered) in [
        (MINUTE, pay(5), true),
        (MINUTE, reworded, true),
        (MINUTE, pay(6), false),
        (MINUTE, pay(5).in_run("other"), false),
        (DAY, pay(5), false),
    ] {
        let (world, harness) = approval_given_back(async |_| {}).await;
        sleep(wait).await;
        let told = send(&harness, repeat).await;
        assert_eq!(told, if is_covered { Told::Ran } else { PENDING });
        assert_eq!(world.count("pay"), usize::from(is_covered));
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_is_given_back_yields_to_a_denial() {
    let alike = call("pay", json!({ "order": 7, "cents": 5, "note": null }));
    let ask = async |harness: &Harness| assert_eq!(send(harness, alike.clone()).await, PENDING);
    let (world, harness) = approval_given_back(ask).await;
    deny(&harness).await;
    assert_eq!(send(&harness, pay(5)).await, Told::Failed(Code::Denied));
    assert_eq!(world.count("pay"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reopens_a_booking_from_before_the_policy_said_so_and_no_later_one() {
    let earlier = write("book", "auto", &[BY_ORDER]) + &write("cancel", "auto", &[BY_ORDER]);
    let world = World::default();
    let (old, new) = (
        world.harness(&earlier).await,
        world.harness(&bookings("")).await,
    );
    for (harness, tool, number, told) in [
        (&old, "book", 7, Told::Ran),
        (&new, "cancel", 7, Told::Ran),
        (&new, "cancel", 8, Told::Ran),
        (&old, "book", 8, Told::Ran),
        (&new, "book", 7, Told::Ran),
        (&new, "book", 8, Told::Replayed),
    ] {
        sleep(MINUTE).await;
        assert_eq!(
            send(harness, order(tool, number)).await,
            told,
            "{tool} {number}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_that_fails_hides_no_other_that_is_in_doubt() {
    let world = World::default();
    let harness = world.harness(&bookings(FOREVER)).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Lose)
        .await;
    world.downstream.set("cancel", Act::Reject);
    send(&harness, order("cancel", 7).in_run("other")).await;
    assert!(!send(&harness, order("book", 7)).await.is_success());
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_a_call_that_died_is_not_taken_again_once_its_record_has_expired() {
    let (world, policy) = (World::default(), write("pay", "review", &[BY_ORDER]));
    let settings = "run.deadline = '100d'\napproval = { wait = '0s', expires_after = '30d' }";
    let harness = world.harness_with(settings, &policy).await;
    get_approved(&harness, pay(5)).await;
    world.downstream.set("pay", Act::Lose);
    tokio::select! {
        biased;
        () = async { world.downstream.next_effect().await; world.store.kill_processes() } => {}
        told = send(&harness, pay(5)) => panic!("{told:?}"),
    }
    world.downstream.mend();
    sleep(10 * MINUTE).await;
    let harness = world.harness_with(settings, &policy).await;
    assert_eq!(settle(&harness, happened()).await, 1);
    sleep(7 * DAY + MINUTE).await;
    assert_eq!(send(&harness, pay(5)).await, PENDING);
    assert_eq!(world.count("pay"), 1);
}
