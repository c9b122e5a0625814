//! A rollback reverses each step once, and causes nothing that it cannot take back.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{
    Failure, Harness, OnFailure::*, Run, RunReport, RunStatus, Settlement, ToolCall,
};

use super::{downstream::Act, world::*};

pub(super) const UNDONE_BY_REFUND: &str = "undo = 'refund'";

pub(super) fn policy(charge: &[&str], refund_risk: &str, refund: &[&str]) -> String {
    write(
        "charge",
        "auto",
        &[&[BY_ORDER, UNDONE_BY_REFUND], charge].concat(),
    ) + &write("refund", refund_risk, refund)
}

pub(super) fn money(tool: &str, cents: impl Into<serde_json::Value>) -> ToolCall {
    call(tool, json!({ "order": 7, "cents": cents.into() }))
}

/// Makes the calls in the durable run `id`, and leaves it unfinished.
pub(super) async fn stop_after(
    harness: &Harness,
    id: &str,
    calls: impl IntoIterator<Item = ToolCall>,
) {
    let body = async |run: Run| {
        for call in calls {
            run.call(call).await.outcome?;
        }
        Err::<(), _>(Failure::fatal("the plan fell through"))
    };
    let outcome = harness.workflow(Resume).run(id, body).await.unwrap();
    assert_eq!(outcome.report.status, Some(RunStatus::Suspended));
}

pub(super) async fn roll_back(harness: &Harness, id: &str) -> RunReport {
    harness.workflow(Resume).roll_back(id).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_partial_refund_by_the_run_is_not_joined_by_a_whole_one() {
    let world = World::default();
    let harness = world.harness(&policy(&[], "auto", &[BY_ALL])).await;
    stop_after(&harness, "run", [money("charge", 100), money("refund", 40)]).await;
    let report = roll_back(&harness, "run").await;
    assert_eq!(world.downstream.history(), ["charge", "refund"]);
    let problem = report.undo_failed[0].problem.as_ref().unwrap();
    assert!(problem.starts_with("CONFLICT"), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_whole_refund_by_the_run_counts_however_it_is_written() {
    let spelled_out = call(
        "refund",
        json!({ "order": 7, "cents": 100, "currency": "EUR" }),
    );
    for refund in [money("refund", 100.0), spelled_out] {
        let world = World::default();
        let harness = world.harness(&policy(&[], "auto", &[BY_ALL])).await;
        stop_after(&harness, "run", [money("charge", 100), refund]).await;
        let report = roll_back(&harness, "run").await;
        assert_eq!(world.downstream.history(), ["charge", "refund"]);
        assert_eq!(report.status, Some(RunStatus::RolledBack), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_once_ever_refund_is_shared_by_a_rollback_and_another_run() {
    for is_rollback_first in [false, true] {
        let world = World::default();
        let harness = world
            .harness(&policy(&[], "auto", &[BY_ORDER, FOREVER]))
            .await;
        stop_after(&harness, "run", [money("charge", 100)]).await;
        if is_rollback_first {
            roll_back(&harness, "run").await;
        }
        let told = send(&harness, money("refund", 100).in_run("support")).await;
        let report = roll_back(&harness, "run").await;
        assert_eq!(
            world.downstream.history(),
            ["charge", "refund"],
            "rollback first: {is_rollback_first}"
        );
        assert_eq!(told == Told::Ran, !is_rollback_first, "{told:?}");
        assert_eq!(report.status, Some(RunStatus::RolledBack), "{report}");
    }
}

/// Rolls back a run whose only step, a `ship`, never arrived.
async fn roll_back_unshipped(policy: &str) -> (World, RunReport) {
    let world = World::default();
    let harness = world.harness(policy).await;
    world.downstream.set("ship", Act::Miss);
    stop_after(&harness, "run", [order("ship", 7)]).await;
    if !pending(&harness).await.is_empty() {
        approve(&harness).await;
        stop_after(&harness, "run", [order("ship", 7)]).await;
    }
    assert_eq!(doubts(&harness).await.len(), 1);
    world.downstream.mend();
    sleep(10 * MINUTE).await;
    let report = roll_back(&harness, "run").await;
    (world, report)
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_resend_a_step_that_has_no_undo() {
    for (risk, more) in [("confirm", "irreversible = true"), ("auto", "")] {
        let (world, report) =
            roll_back_unshipped(&write("ship", risk, &[BY_ORDER, KEYED, more])).await;
        assert_eq!(
            (world.count("ship"), report.in_doubt.len()),
            (0, 1),
            "{report}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_resends_a_step_only_if_its_undo_needs_no_approval() {
    for (risk, history, in_doubt) in [("auto", &["ship", "recall"][..], 0), ("review", &[], 1)] {
        let policy = write("ship", "auto", &[BY_ORDER, KEYED, "undo = 'recall'"])
            + &write("recall", risk, &[BY_ORDER]);
        let (world, report) = roll_back_unshipped(&policy).await;
        assert_eq!(world.downstream.history(), history, "{risk}");
        assert_eq!(report.in_doubt.len(), in_doubt, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_asks_about_a_doubt_and_does_not_send_what_never_arrived() {
    let (world, report) = roll_back_unshipped(&checked_write("ship", "auto", &[BY_ORDER])).await;
    assert_eq!(
        (world.count("ship"), report.status),
        (0, Some(RunStatus::RolledBack)),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_undo_is_not_sent_without_the_part_of_its_arguments_that_was_in_the_result() {
    let mut world = World::default();
    world.define(
        "refund",
        object(json!({ "order": { "type": "integer" }, "ticket": { "type": "integer" } })),
    );
    let harness = world.harness(&policy(&[], "auto", &[BY_ALL])).await;
    world.downstream.set("charge", Act::Lose);
    stop_after(&harness, "run", [order("charge", 7)]).await;
    assert_eq!(settle(&harness, Settlement::Happened(None)).await, 1);

    let report = roll_back(&harness, "run").await;
    assert_eq!(world.downstream.requests("refund"), 0, "{report}");
    assert_eq!((report.undo_failed.len(), report.undone.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_leaves_a_step_that_another_run_got_as_a_replay() {
    let world = World::default();
    let harness = world
        .harness(&policy(&[FOREVER], "auto", &[BY_ORDER]))
        .await;
    stop_after(&harness, "run", [money("charge", 100)]).await;
    assert_eq!(
        send(&harness, money("charge", 100).in_run("other")).await,
        Told::Replayed
    );

    let report = roll_back(&harness, "run").await;
    assert_eq!(world.downstream.history(), ["charge"]);
    assert_eq!(
        (
            report.undone.len(),
            report.done.len() + report.undo_failed.len()
        ),
        (0, 1),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_rollback_leaves_a_step_that_it_only_got_as_a_replay() {
    let world = World::default();
    let harness = world
        .harness(&policy(&[FOREVER], "auto", &[BY_ORDER]))
        .await;
    assert_eq!(
        send(&harness, money("charge", 100).in_run("other")).await,
        Told::Ran
    );
    stop_after(&harness, "run", [money("charge", 100)]).await;
    assert_eq!(roll_back(&harness, "run").await.undone, []);
    assert_eq!(world.downstream.history(), ["charge"]);
}

#[tokio::test(start_paused = true)]
async fn the_report_says_when_an_undo_was_edited() {
    for cents in [100, 40] {
        let world = World::default();
        let harness = world.harness(&policy(&[], "review", &[BY_ORDER])).await;
        stop_after(&harness, "run", [money("charge", 100)]).await;
        assert_eq!(roll_back(&harness, "run").await.undo_failed.len(), 1);
        let approved = json!({ "order": 7, "cents": cents });
        match cents {
            100 => approve(&harness).await,
            _ => edit(&harness, approved.clone()).await,
        }
        // The second report can only come from the store.
        for _ in 0..2 {
            let report = roll_back(&harness, "run").await.to_string();
            assert_eq!(report.contains("edited"), cents != 100, "{report}");
        }
        assert_eq!(world.downstream.effects("refund"), [approved]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_only_shares_the_runs_id_is_not_joined_by_another() {
    let world = World::default();
    let harness = world.harness(&policy(&[], "auto", &[BY_ORDER])).await;
    stop_after(&harness, "run", [money("charge", 100)]).await;
    assert_eq!(send(&harness, money("refund", 100)).await, Told::Ran);
    let report = roll_back(&harness, "run").await;
    assert_eq!(world.downstream.history(), ["charge", "refund"]);
    assert_eq!(report.status, Some(RunStatus::RolledBack), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_partial_refund_counts_also_where_the_amount_is_part_of_the_identity() {
    let charge = write(
        "charge",
        "auto",
        &["identity = ['order', 'cents']", UNDONE_BY_REFUND],
    );
    let world = World::default();
    let harness = world
        .harness(&(charge + &write("refund", "auto", &[BY_ALL])))
        .await;
    stop_after(&harness, "run", [money("charge", 100), money("refund", 40)]).await;
    assert_eq!(roll_back(&harness, "run").await.undo_failed.len(), 1);
    assert_eq!(world.downstream.history(), ["charge", "refund"]);
}

#[tokio::test(start_paused = true)]
async fn a_refund_of_another_order_holds_up_no_undo() {
    let world = World::default();
    let harness = world.harness(&policy(&[], "auto", &[BY_ALL])).await;
    let other = call("refund", json!({ "order": 99, "cents": 5 }));
    stop_after(&harness, "run", [money("charge", 5), other]).await;
    let report = roll_back(&harness, "run").await;
    assert_eq!(report.status, Some(RunStatus::RolledBack), "{report}");
    assert_eq!(world.downstream.effects("refund")[1]["order"], 7);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_asks_about_a_doubt_after_the_identity_has_changed() {
    let policy = |identity| {
        checked_write("charge", "auto", &[identity, UNDONE_BY_REFUND])
            + &write("refund", "auto", &[BY_ORDER])
    };
    let world = World::default();
    world.downstream.set("charge", Act::Lose);
    world.downstream.set("charge_applied", Act::Miss);
    stop_after(
        &world.harness(&policy(BY_ORDER)).await,
        "run",
        [order("charge", 7)],
    )
    .await;
    world.downstream.mend();
    let report = roll_back(&world.harness(&policy(BY_ALL)).await, "run").await;
    assert_eq!(world.downstream.history(), ["charge", "refund"], "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_another_run_has_reversed_and_tried_again_is_not_undone() {
    let world = World::default();
    let charge = [FOREVER, "reopened_by = ['refund']"];
    let harness = world.harness(&policy(&charge, "auto", &[BY_ORDER])).await;
    stop_after(&harness, "run", [money("charge", 100)]).await;
    assert_eq!(
        send(&harness, money("refund", 100).in_run("other")).await,
        Told::Ran
    );
    world.downstream.set("charge", Act::Reject);
    assert!(
        !send(&harness, money("charge", 100).in_run("other"))
            .await
            .is_success()
    );
    let report = roll_back(&harness, "run").await;
    assert_eq!(world.downstream.history(), ["charge", "refund"], "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_partial_refund_holds_up_only_the_charge_that_it_is_most_like() {
    let charge = write("charge", "auto", &[BY_ALL, UNDONE_BY_REFUND]);
    let world = World::default();
    let harness = world
        .harness(&(charge + &write("refund", "auto", &[BY_ALL])))
        .await;
    let charge = |order| call("charge", json!({ "order": order, "cents": 100 }));
    stop_after(&harness, "run", [charge(7), charge(8), money("refund", 40)]).await;
    assert_eq!(roll_back(&harness, "run").await.undo_failed.len(), 1);
    let refunds =
        [(7, 40), (8, 100)].map(|(order, cents)| json!({ "order": order, "cents": cents }));
    assert_eq!(world.downstream.effects("refund"), refunds);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_resend_a_step_that_a_call_has_refunded_since() {
    for (run, refund) in [("run", &[BY_ORDER][..]), ("other", &[BY_ORDER, FOREVER])] {
        let world = World::default();
        let harness = world.harness(&policy(&[KEYED], "auto", refund)).await;
        world.downstream.set("charge", Act::Miss);
        stop_after(&harness, "run", [money("charge", 100)]).await;
        world.downstream.mend();
        let refund = money("refund", 100).in_run(run);
        assert_eq!(send(&harness, refund).await, Told::Ran);
        let report = roll_back(&harness, "run").await;
        assert_eq!(world.downstream.history(), ["refund"], "{report}");
        assert_eq!(report.in_doubt.len(), 1, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_does_not_count_for_a_charge_that_was_resent_after_it() {
    let world = World::default();
    let harness = world.harness(&policy(&[KEYED], "auto", &[BY_ORDER])).await;
    let body = async |run: Run| {
        world.downstream.set("charge", Act::Miss);
        assert!(run.call(money("charge", 100)).await.is_error());
        world.downstream.mend();
        run.call(money("refund", 100)).await.outcome?;
        run.call(money("charge", 100)).await.outcome?;
        Err::<(), _>(Failure::fatal("the plan fell through"))
    };
    let outcome = harness.workflow(Compensate).run("run", body).await.unwrap();
    assert_eq!(world.downstream.history(), ["refund", "charge"]);
    assert_eq!(outcome.report.undo_failed.len(), 1, "{}", outcome.report);
}
