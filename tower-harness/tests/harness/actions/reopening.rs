//! Book, cancel and book again, when an answer or a record goes astray.

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower_harness::{Code, Harness, Settlement, ToolCall};

use super::{downstream::Act, faulty_store::Fault, world::*};
use crate::shop::SECOND;

const REOPENED: &str = "reopened_by = ['cancel']";

/// A reopener that has no records of its own.
const BARE_CANCEL: &str =
    "[tools.cancel]\neffect = 'idempotent'\nrisk = 'auto'\nmax_attempts = 1\n";

fn recorded_cancel() -> String {
    write("cancel", "auto", &[BY_ORDER])
}

fn policy(book: &str) -> String {
    write("book", "auto", &[BY_ORDER, REOPENED, book]) + &recorded_cancel()
}

/// Books after a cancellation, which must make a booking or fail.
async fn assert_no_false_success(world: &World, harness: &Harness, case: &str) {
    let told = send(harness, order("book", 7)).await;
    let history = world.downstream.history();
    assert!(
        !told.is_success() || history == ["book", "cancel", "book"],
        "{case}: {told:?} after {history:?}"
    );
}

/// Once every doubt is settled, the second booking must be made, and only once.
async fn assert_ends_booked(world: &World, harness: &Harness, case: &str) {
    sleep(2 * MINUTE).await;
    settle(harness, happened()).await;
    for _ in 0..2 {
        let told = send(harness, order("book", 7)).await;
        assert!(told.is_success(), "{case}: {told:?}");
        assert_eq!(
            world.downstream.history(),
            ["book", "cancel", "book"],
            "{case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_booking_that_is_settled_after_its_cancellation_is_reopened() {
    let world = World::default();
    let harness = world.harness(&policy("")).await;
    world
        .leave_in_doubt(&harness, order("book", 7), Act::Lose)
        .await;
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
    assert_no_false_success(&world, &harness, "in doubt").await;
    assert_ends_booked(&world, &harness, "settled").await;
}

#[tokio::test(start_paused = true)]
async fn a_keyed_booking_in_doubt_is_not_resent_after_its_cancellation() {
    let world = World::default();
    let harness = world.harness(&policy(KEYED)).await;
    world
        .leave_in_doubt(&harness, order("book", 7), Act::Lose)
        .await;
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);

    let sent = world.downstream.requests("book");
    let result = harness.answer(order("book", 7)).await;
    assert!(result.is_error(), "{}", result.text());
    assert_eq!(world.downstream.requests("book"), sent);
    assert_ends_booked(&world, &harness, "settled").await;
}

#[tokio::test(start_paused = true)]
async fn a_status_check_that_finds_a_cancelled_booking_is_no_success() {
    let world = World::default();
    let policy = checked_write("book", "auto", &[BY_ORDER, REOPENED]) + &recorded_cancel();
    let harness = world.harness(&policy).await;
    world.downstream.set("book_applied", Act::Say(json!({})));
    world
        .leave_in_doubt(&harness, order("book", 7), Act::Lose)
        .await;
    world.downstream.mend();
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
    assert_no_false_success(&world, &harness, "in doubt").await;
    assert_ends_booked(&world, &harness, "settled").await;
}

#[tokio::test(start_paused = true)]
async fn a_booking_is_not_replayed_while_its_cancellation_is_in_doubt() {
    let world = World::default();
    let harness = world.harness(&policy("")).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Lose)
        .await;
    assert_no_false_success(&world, &harness, "in doubt").await;
    assert_ends_booked(&world, &harness, "settled").await;
}

#[tokio::test(start_paused = true)]
async fn a_booking_is_not_replayed_after_a_lost_cancellation_that_has_no_identity() {
    let world = World::default();
    let harness = world
        .harness(&(write("book", "auto", &[BY_ORDER, REOPENED]) + BARE_CANCEL))
        .await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Lose)
        .await;
    assert_no_false_success(&world, &harness, "in doubt").await;
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_that_did_not_happen_reopens_nothing() {
    let world = World::default();
    let harness = world.harness(&policy("")).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Miss)
        .await;
    harness.answer(order("book", 7)).await;
    assert_eq!(settle(&harness, Settlement::DidNotHappen).await, 1);
    assert_eq!(send(&harness, order("book", 7)).await, Told::Replayed);
    assert_eq!(world.downstream.history(), ["book"]);
}

/// Fails each write that follows the effect of `victim`, in each way.
async fn assert_survives_store_faults(victim: &str, cancel: &str) {
    for kind in Fault::KINDS {
        for passing in 0.. {
            let (world, case) = (World::default(), format!("{:?}", kind(passing)));
            let harness = world
                .harness(&(write("book", "auto", &[BY_ORDER, REOPENED]) + cancel))
                .await;
            let mut struck = false;
            for tool in ["book", "cancel"] {
                let inject = async {
                    world.downstream.next_effect().await;
                    if tool == victim {
                        world.store.inject(kind(passing));
                    }
                };
                let call = async { tokio::join!(biased; inject, harness.answer(order(tool, 7))) };
                timeout(5 * MINUTE, call)
                    .await
                    .expect("the call had no effect");
                // The next call is to overtake the retries that go on in the background.
                if let Fault::Outage(_) = kind(passing) {
                    sleep(SECOND).await;
                }
                struck |= world.store.mend();
            }
            if !struck {
                assert!(passing > 0, "no write followed the effect");
                break;
            }
            assert_eq!(world.downstream.history(), ["book", "cancel"], "{case}");
            assert_no_false_success(&world, &harness, &case).await;
            assert_ends_booked(&world, &harness, &case).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_as_the_booking_is_recorded_loses_no_reopening() {
    assert_survives_store_faults("book", &recorded_cancel()).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_as_the_cancellation_is_recorded_loses_no_reopening() {
    assert_survives_store_faults("cancel", &recorded_cancel()).await;
    assert_survives_store_faults("cancel", BARE_CANCEL).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_cancellation_does_not_reopen_a_later_booking() {
    let world = World::default();
    let harness = world.harness(&policy("")).await;
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Lose)
        .await;
    harness.answer(order("book", 7)).await;
    assert_eq!(settle(&harness, happened()).await, 1);
    assert!(send(&harness, order("book", 7)).await.is_success());
    assert_eq!(world.downstream.history(), ["cancel", "book"]);
}

#[tokio::test(start_paused = true)]
async fn a_booking_between_a_lost_cancellation_and_its_resend_is_neither_replayed_nor_sent() {
    for (act, history) in [
        (Act::Miss, ["book", "cancel"]),
        (Act::Lose, ["cancel", "book"]),
    ] {
        let world = World::default();
        let policy = write("book", "auto", &[BY_ORDER, REOPENED]) + &recorded_cancel() + KEYED;
        let harness = world.harness(&policy).await;
        (world.leave_in_doubt(&harness, order("cancel", 7), act)).await;
        assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
        assert!(send(&harness, order("cancel", 7)).await.is_success());
        let told = send(&harness, order("book", 7)).await;
        assert_eq!(told, Told::Failed(Code::Conflict));
        assert_eq!(world.downstream.history(), history);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resent_cancellation_reopens_the_booking_before_it_and_spares_the_one_after() {
    let world = World::default();
    let policy = write("book", "auto", &[BY_ORDER, REOPENED]) + &recorded_cancel() + KEYED;
    let harness = world.harness(&policy).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    (world.leave_in_doubt(&harness, order("cancel", 7), Act::Miss)).await;
    assert!(send(&harness, order("cancel", 7)).await.is_success());
    assert_ends_booked(&world, &harness, "resent").await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_cancellation_does_not_reopen_a_later_booking() {
    for cancel in [&recorded_cancel(), BARE_CANCEL] {
        let world = World::default();
        let harness = world
            .harness(&(write("book", "auto", &[BY_ORDER, REOPENED]) + cancel))
            .await;
        world.downstream.set("cancel", Act::AnswerAfter(5 * SECOND));
        let (cancelled, _) = tokio::join!(send(&harness, order("cancel", 7)), async {
            sleep(SECOND).await;
            harness.answer(order("book", 7)).await
        });
        assert_eq!(cancelled, Told::Ran);
        assert!(send(&harness, order("book", 7)).await.is_success());
        assert_eq!(world.downstream.history(), ["cancel", "book"], "{cancel}");
    }
}

async fn assert_reopens_only_its_own(policy: &str) {
    let world = World::default();
    let harness = world.harness(policy).await;
    for (tool, number) in [("book", 7), ("book", 8), ("cancel", 7)] {
        assert_eq!(send(&harness, order(tool, number)).await, Told::Ran);
    }
    assert_eq!(
        send(&harness, order("book", 8)).await,
        Told::Replayed,
        "{policy}"
    );
    assert_eq!(
        send(&harness, order("book", 7)).await,
        Told::Ran,
        "{policy}"
    );
    assert_eq!(
        world.downstream.effects("book"),
        [7, 8, 7].map(|it| json!({ "order": it }))
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reopens_only_its_own_booking_when_the_identity_is_all() {
    for (book, cancel) in [(BY_ALL, BY_ORDER), (BY_ORDER, BY_ALL), (BY_ALL, BY_ALL)] {
        let policy = write("book", "auto", &[book, REOPENED]) + &write("cancel", "auto", &[cancel]);
        assert_reopens_only_its_own(&policy).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reopens_only_its_own_booking_beside_a_second_reopener() {
    let book = write(
        "book",
        "auto",
        &[BY_ORDER, "reopened_by = ['cancel', 'clear']"],
    );
    let clear = write("clear", "auto", &["identity = ['note']"]);
    assert_reopens_only_its_own(&(book + &recorded_cancel() + &clear)).await;
}

#[tokio::test(start_paused = true)]
async fn a_reopening_outlasts_the_record_of_the_cancellation() {
    let world = World::default();
    let harness = world.harness(&policy(FOREVER)).await;
    let runless = |tool| ToolCall::new(tool, json!({ "order": 7 }));
    for tool in ["book", "cancel"] {
        assert_eq!(send(&harness, runless(tool)).await, Told::Ran);
    }
    for expected in [Told::Ran, Told::Replayed] {
        sleep(400 * DAY).await;
        assert_eq!(send(&harness, runless("book")).await, expected);
    }
    assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
}

#[tokio::test(start_paused = true)]
async fn a_reopening_is_stored_before_the_cancellation_is_answered() {
    for cancel in [&recorded_cancel(), BARE_CANCEL] {
        let (world, policy) = (
            World::default(),
            write("book", "auto", &[BY_ORDER, REOPENED]) + cancel,
        );
        let harness = world.harness(&policy).await;
        world.store.delay(SECOND / 10);
        for tool in ["book", "cancel"] {
            assert_eq!(send(&harness, order(tool, 7)).await, Told::Ran);
        }
        world.store.kill_processes();
        assert_eq!(
            send(&world.harness(&policy).await, order("book", 7)).await,
            Told::Ran
        );
        assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_only_one_of_the_calls_gives_never_leads_to_a_replay() {
    let policy = write("book", "auto", &[BY_ALL, REOPENED]) + &write("cancel", "auto", &[BY_ALL]);
    let (both, refused) = (
        json!({ "order": 7, "seat": 4 }),
        Told::Failed(Code::Conflict),
    );
    let cases = [
        (json!({ "order": 7 }), both.clone(), refused),
        (json!({ "order": 7, "seat": null }), both.clone(), refused),
        (json!({ "order": 8 }), both.clone(), Told::Replayed),
        (both.clone(), json!({ "order": 7 }), Told::Ran),
        (both.clone(), json!({ "order": 7, "seat": null }), Told::Ran),
        (json!({ "order": 7 }), json!({ "seat": 4 }), Told::Ran),
    ];
    for required in [json!([]), json!(["order"]), json!(["order", "seat"])] {
        let mut schema = object(json!({ "order": {}, "seat": { "type": ["integer", "null"] } }));
        schema["required"] = required.clone();
        let fits = |it: &Value| {
            required
                .as_array()
                .unwrap()
                .iter()
                .all(|name| it.get(name.as_str().unwrap()).is_some())
        };
        for (book, cancel, repeat) in cases.iter().filter(|(a, b, _)| fits(a) && fits(b)) {
            let mut world = World::default();
            world.define("book", schema.clone());
            world.define("cancel", schema.clone());
            let harness = world.harness(&policy).await;
            assert_eq!(send(&harness, call("book", book.clone())).await, Told::Ran);
            assert_eq!(
                send(&harness, call("cancel", cancel.clone())).await,
                Told::Ran
            );
            let told = send(&harness, call("book", book.clone())).await;
            assert_eq!(
                told, *repeat,
                "{book}, then {cancel}, of which {required} are required"
            );
            assert_eq!(world.count("book"), 1 + usize::from(told == Told::Ran));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_refused_without_the_schema_that_says_what_it_shares_for_a_reopening() {
    let world = World::default();
    let all = write("book", "auto", &[BY_ALL, REOPENED]) + &recorded_cancel();
    let bare = write("book", "auto", &[BY_ORDER, REOPENED]) + BARE_CANCEL;
    for (policy, present, absent) in [(all, "cancel", "book"), (bare, "book", "cancel")] {
        let error = world.harness_of(present, &policy).await.unwrap_err();
        let cause = format!("there is no tool {absent:?}");
        assert!(error.to_string().contains(&cause), "{error}");
        world.harness_of(absent, &policy).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_without_the_booking_tool_reopens_a_booking_by_its_exact_spelling() {
    let world = World::default();
    let by_note = "identity = ['note']";
    let policy = write("book", "auto", &[by_note, "exact = ['note']", REOPENED])
        + &write("cancel", "auto", &[by_note]);
    for tool in ["book", "cancel", "book"] {
        let harness = world.harness_of(tool, &policy).await.unwrap();
        let room = call(tool, json!({ "note": "Room-A" }));
        assert_eq!(send(&harness, room).await, Told::Ran);
    }
    assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
}
