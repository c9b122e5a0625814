//! `format-2-fleet.sql` has what processes keep for each other. Each record must go on binding.

use std::time::Duration;

use tower_harness::{Harness, RunStatus, ToolCall};
use workspace_tests::{
    desk::Desk,
    fleet::{POLICY, call, visits},
};

use super::{databases::Database, eventually, on_both_databases, sample::load_aged};

on_both_databases!(
    caps_and_writes_that_repeat_hold,
    doubts_keep_their_causes_and_their_histories,
    shared_bookings_reopen_cancellations,
    a_worker_takes_up_the_named_runs
);

async fn load(database: &Database) -> (Desk, Harness) {
    // The dates in the bodies are made old, so that the test is the same on any day.
    let sample = include_str!("format-2-fleet.sql").replace("2027-01-04T", "2020-01-04T");
    load_aged(database, &sample, Duration::from_hours(24)).await;
    // No policy makes events and histories last for a century.
    (database.execute("UPDATE tower_state SET expires_at = NULL")).await;
    let desk = Desk::new("new");
    let harness = desk.harness_by(POLICY, database.open().await).await;
    (desk, harness.unwrap())
}

/// Asserts the result of each call, or its failure's code.
async fn assert_answers<const N: usize>(harness: &Harness, calls: [(ToolCall, &str); N]) {
    for (call, expected) in calls {
        match harness.answer(call).await.outcome {
            Ok(output) => assert_eq!(output.value(), expected),
            Err(failure) => assert_eq!(failure.code().as_str(), expected),
        }
    }
}

async fn caps_and_writes_that_repeat_hold(database: Database) {
    let (desk, harness) = load(&database).await;
    let calls = [
        (call("capped", "tip", "Al"), "old tip Al"),
        (call("capped", "tip", "Bo"), "new tip Bo"),
        (call("capped", "tip", "Cy"), "BUDGET_EXCEEDED"),
        (call("lost", "save", "Cy"), "IN_PROGRESS"),
        (call("failed", "save", "Di"), "IN_PROGRESS"),
        (call("failed", "save", "the folder"), "new save the folder"),
        (call("failed", "save", "Di"), "new save Di"),
    ];
    assert_answers(&harness, calls).await;
    assert_eq!(desk.requests.lock().len(), 3);
}

async fn doubts_keep_their_causes_and_their_histories(database: Database) {
    let (desk, harness) = load(&database).await;
    let ledger = harness.ledger();
    let doubts = ledger.in_doubt(None, 9).await.unwrap().records;
    let attached = doubts.iter().find(|it| it.run() == Some("attached"));
    let cause = attached.unwrap().cause().unwrap();
    assert!(cause.contains("the answer was lost"), "{cause}");

    let booking = || call("attached", "book", "Ed");
    let calls = [
        (call("unasked", "pay", "Al"), "old pay Al"),
        (call("settled", "pay", "Bo"), "by hand"),
        (booking(), "OUTCOME_UNKNOWN"),
        (booking().with_attachment("a token"), "new book Ed"),
    ];
    assert_answers(&harness, calls).await;
    assert_eq!(desk.requests.lock().len(), 1);

    let approvals = harness.approvals();
    let mut statuses = Vec::new();
    for request in approvals.history(None, 9).await.unwrap().requests {
        let status = approvals.call_status(&request).await.unwrap().unwrap();
        statuses.push((request.run.unwrap(), status.as_str()));
    }
    statuses.sort();
    assert_eq!(
        statuses,
        [("Hal".into(), "waiting"), ("settled".into(), "done")]
    );
    let [payment] = (ledger.in_run("settled", None, 9).await.unwrap().records)
        .try_into()
        .unwrap();
    let [resolution] = (ledger.resolutions(&payment.id()).await.unwrap())
        .try_into()
        .unwrap();
    assert_eq!(
        (resolution.happened, resolution.by),
        (true, Some("al".into()))
    );
}

async fn shared_bookings_reopen_cancellations(database: Database) {
    let (desk, harness) = load(&database).await;
    let calls = [
        (call("second", "cancel", "Gus"), "new cancel Gus"),
        (call("second", "cancel", "Flo"), "IN_PROGRESS"),
        (call("first", "book", "Flo"), "new book Flo"),
        (call("second", "cancel", "Flo"), "new cancel Flo"),
    ];
    assert_answers(&harness, calls).await;
    assert_eq!(desk.requests.lock().len(), 3);
}

async fn a_worker_takes_up_the_named_runs(database: Database) {
    let (desk, harness) = load(&database).await;
    let _worker = visits(&harness).start_worker().unwrap();
    let has_finished = async |run: &str| {
        let report = harness.sagas().report(run).await.unwrap();
        report.unwrap().run.status == RunStatus::Finished
    };
    eventually("the approved run ends", async || has_finished("Hal").await).await;
    let approvals = harness.approvals();
    let [request] = approvals.pending().await.unwrap().try_into().unwrap();
    approvals.approve(&request, "bo").await.unwrap();
    eventually("the other run ends", async || has_finished("Ida").await).await;

    let requests = desk.requests.lock();
    let sent = requests
        .iter()
        .map(|(tool, it)| format!("{tool} {}", it["guest"]));
    assert_eq!(Vec::from_iter(sent), [r#"pay "Hal""#, r#"pay "Ida""#]);
}
