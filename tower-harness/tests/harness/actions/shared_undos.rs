//! A rollback beside other runs, and beside its own run's undos.

use serde_json::json;
use tower_harness::Code;

use super::{
    undo::{UNDONE_BY_REFUND, money, policy, roll_back, stop_after},
    world::*,
};

#[tokio::test(start_paused = true)]
async fn no_other_run_is_given_a_step_whose_undo_awaits_a_person() {
    let world = World::default();
    let harness = world
        .harness(&policy(&[FOREVER], "review", &[BY_ORDER]))
        .await;
    stop_after(&harness, "run", [money("charge", 100)]).await;
    assert_eq!(roll_back(&harness, "run").await.undo_failed.len(), 1);
    let other = || money("charge", 100).in_run("other");
    assert_eq!(
        send(&harness, other()).await,
        Told::Failed(Code::InProgress)
    );

    approve(&harness).await;
    assert_eq!(roll_back(&harness, "run").await.undone.len(), 1);
    assert_eq!(send(&harness, other()).await, Told::Ran);
    assert_eq!(world.downstream.history(), ["charge", "refund", "charge"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_the_run_has_refunded_in_full_is_not_blamed_for_a_partial_refund() {
    let charge = write("charge", "auto", &[BY_ALL, UNDONE_BY_REFUND]);
    let world = World::default();
    let harness = world
        .harness(&(charge + &write("refund", "auto", &[BY_ALL])))
        .await;
    let calls = [
        ("charge", 100),
        ("charge", 50),
        ("refund", 100),
        ("refund", 40),
    ];
    stop_after(
        &harness,
        "run",
        calls.map(|(tool, cents)| money(tool, cents)),
    )
    .await;
    let report = roll_back(&harness, "run").await;
    assert_eq!(
        (report.undone.len(), report.undo_failed.len()),
        (1, 1),
        "{report}"
    );
    let refunds = [100, 40].map(|cents| json!({ "order": 7, "cents": cents }));
    assert_eq!(world.downstream.effects("refund"), refunds);
}
