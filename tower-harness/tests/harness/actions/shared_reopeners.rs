//! A run cancels, is given a once-ever booking that another run claimed, and cancels again.

use serde_json::json;
use tower_harness::{Code, Harness, ToolCall};

use super::{downstream::Act, world::*};

const BOTH_WAYS: &str = "reopened_by = ['cancel']";

fn cancel() -> String {
    write("cancel", "auto", &[BY_ORDER, "reopened_by = ['book']"])
}

fn policy(book: &str) -> String {
    write("book", "auto", &[BY_ORDER, FOREVER, KEYED, book]) + &cancel()
}

fn others_booking() -> ToolCall {
    order("book", 7).in_run("other")
}

async fn cancelled(policy: &str) -> (World, Harness) {
    let world = World::default();
    let harness = world.harness(policy).await;
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
    (world, harness)
}

async fn assert_cancels_once_more(world: &World, harness: &Harness) {
    for told in [Told::Ran, Told::Replayed] {
        assert_eq!(send(harness, order("cancel", 7)).await, told);
    }
    assert_eq!(world.downstream.history(), ["cancel", "book", "cancel"]);
}

#[tokio::test(start_paused = true)]
async fn a_booking_that_the_run_resends_reopens_its_cancellation() {
    for act in [Act::Miss, Act::Lose] {
        let (world, harness) = cancelled(&policy(BOTH_WAYS)).await;
        world.leave_in_doubt(&harness, others_booking(), act).await;
        assert!(send(&harness, order("book", 7)).await.is_success());
        assert_cancels_once_more(&world, &harness).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_is_itself_lost_holds_the_cancellation_until_it_is_settled() {
    let (world, harness) = cancelled(&policy(BOTH_WAYS)).await;
    (world.leave_in_doubt(&harness, others_booking(), Act::Miss)).await;
    (world.leave_in_doubt(&harness, order("book", 7), Act::Lose)).await;
    let told = send(&harness, order("cancel", 7)).await;
    assert_eq!(told, Told::Failed(Code::InProgress));
    assert_eq!(settle(&harness, happened()).await, 1);
    assert_cancels_once_more(&world, &harness).await;
}

#[tokio::test(start_paused = true)]
async fn a_booking_that_the_runs_status_check_finds_reopens_its_cancellation() {
    let book = checked_write("book", "auto", &[BY_ORDER, FOREVER, BOTH_WAYS]);
    let (world, harness) = cancelled(&(book + &cancel())).await;
    world.downstream.set("book_applied", Act::Say(json!({})));
    (world.leave_in_doubt(&harness, others_booking(), Act::Lose)).await;
    world.downstream.mend();
    assert_eq!(send(&harness, order("book", 7)).await, Told::Replayed);
    assert_cancels_once_more(&world, &harness).await;
}

#[tokio::test(start_paused = true)]
async fn a_booking_reopens_the_cancellation_once_it_is_replayed_to_the_run() {
    let (world, harness) = cancelled(&policy(BOTH_WAYS)).await;
    assert_eq!(send(&harness, others_booking()).await, Told::Ran);
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Replayed);
    for _ in 0..2 {
        assert_eq!(send(&harness, order("book", 7)).await, Told::Replayed);
    }
    assert_cancels_once_more(&world, &harness).await;
}

#[tokio::test(start_paused = true)]
async fn a_booking_from_before_the_cancellation_never_has_it_sent_twice() {
    // The second booking has a reopener, but not one that orders it against the cancellation.
    for book in ["", "reopened_by = ['clear']"] {
        for is_lost in [false, true] {
            let (world, clear) = (World::default(), write("clear", "auto", &[BY_ORDER]));
            let harness = world.harness(&(policy(book) + &clear)).await;
            match is_lost {
                true => (world.leave_in_doubt(&harness, others_booking(), Act::Lose)).await,
                false => assert_eq!(send(&harness, others_booking()).await, Told::Ran),
            }
            assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
            assert_eq!(send(&harness, order("book", 7)).await, Told::Replayed);

            // For all that anyone knows, the resend was the first request to arrive.
            let expected = match is_lost {
                true => Told::Failed(Code::Conflict),
                false => Told::Replayed,
            };
            assert_eq!(send(&harness, order("cancel", 7)).await, expected);
            assert_eq!(world.downstream.history(), ["book", "cancel"]);
        }
    }
}
