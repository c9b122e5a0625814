//! A step of the store's calendar sends nothing twice.

use tokio::time::sleep;

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

/// A request takes two minutes to arrive, and is repeated meanwhile, just after the calendar has
/// jumped past its settling time.
async fn assert_one_effect_after_a_jump(timeout: &str, in_another_process: bool) {
    let (world, policy) = (
        World::default(),
        checked_write("pay", "auto", &[BY_ORDER, timeout]),
    );
    let harness = world.harness(&policy).await;
    let repeater = match in_another_process {
        true => world.harness(&policy).await,
        false => harness.clone(),
    };
    world.downstream.set("pay", Act::ArriveAfter(2 * MINUTE));
    tokio::join!(harness.answer(order("pay", 7)), async {
        sleep(65 * SECOND).await;
        world.downstream.mend();
        world.store.step_calendar(1).await;
        repeater.answer(order("pay", 7)).await
    });
    sleep(10 * MINUTE).await;
    assert_eq!(world.count("pay"), 1);
    assert_eq!(send(&repeater, order("pay", 7)).await, Told::Replayed);
}

#[tokio::test(start_paused = true)]
async fn a_jump_does_not_end_the_settling_time() {
    assert_one_effect_after_a_jump("timeout = '10s'", false).await;
}

#[tokio::test(start_paused = true)]
async fn a_jump_does_not_end_the_settling_time_for_another_process() {
    assert_one_effect_after_a_jump("timeout = '10s'", true).await;
}

#[tokio::test(start_paused = true)]
async fn a_jump_does_not_make_a_live_owner_dead() {
    assert_one_effect_after_a_jump("timeout = '3m'", true).await;
}

#[tokio::test(start_paused = true)]
async fn a_jump_that_is_taken_back_does_not_age_later_claims() {
    let world = World::default();
    let harness = world.harness(&write("pay", "auto", &[BY_ORDER])).await;
    for (earlier, hours) in [(1, 0), (2, 1), (3, -1)] {
        world.store.step_calendar(hours).await;
        assert_eq!(send(&harness, order("pay", earlier)).await, Told::Ran);
        sleep(MINUTE).await;
    }
    world.downstream.set("pay", Act::AnswerAfter(5 * SECOND));
    let twin = || send(&harness, order("pay", 7));
    assert_eq!(tokio::join!(twin(), twin()), (Told::Ran, Told::Replayed));
}

#[tokio::test(start_paused = true)]
async fn a_step_back_does_not_reorder_a_booking_and_its_cancellation() {
    let calls = [
        ("book", Told::Ran),
        ("cancel", Told::Ran),
        ("book", Told::Ran),
        ("book", Told::Replayed),
    ];
    for step_before in 1..calls.len() {
        let world = World::default();
        let policy = write("book", "auto", &[BY_ORDER, "reopened_by = ['cancel']"])
            + &write("cancel", "auto", &[BY_ORDER]);
        let harness = world.harness(&policy).await;
        for (at, (tool, expected)) in calls.into_iter().enumerate() {
            if at == step_before {
                world.store.step_calendar(-1).await;
            }
            assert_eq!(
                send(&harness, order(tool, 7)).await,
                expected,
                "step before {step_before}"
            );
        }
        assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
    }
}
