//! Durable runs that one connection to the database begins, and another ends.

use tower_harness::{OnFailure, RunReport, RunStatus};
use workspace_tests::trips::Agency;

use super::{databases::Database, on_both_databases};

on_both_databases!(
    a_resumed_run_sends_only_what_is_left,
    a_failed_run_is_undone_once_and_in_reverse
);

const UNTIL_THE_CAR: &str = "where to?, look map, book ritz, book flight, book inn, book car";

/// One go at the trip by a new harness, and the requests that it sent.
async fn go(
    database: &Database,
    on_failure: OnFailure,
    refusals: &'static [&'static str],
) -> (RunReport, String) {
    let agency = Agency {
        refusals,
        ..Agency::default()
    };
    let harness = agency.harness(database.open().await).await.unwrap();
    let trips = harness.workflow(on_failure);
    let outcome = trips.run("trip", |run| agency.trip(run)).await.unwrap();
    let sent = agency.requests.lock().join(", ");
    (outcome.report, sent)
}

async fn a_resumed_run_sends_only_what_is_left(database: Database) {
    let (report, sent) = go(&database, OnFailure::Resume, &["book ritz", "book car"]).await;
    assert_eq!(
        (report.status, &*sent),
        (Some(RunStatus::Suspended), UNTIL_THE_CAR)
    );

    for expected in ["book car", ""] {
        let (report, sent) = go(&database, OnFailure::Resume, &[]).await;
        assert_eq!(
            (report.status, &*sent),
            (Some(RunStatus::Finished), expected)
        );
        assert_eq!(report.done.len(), 3);
    }
}

async fn a_failed_run_is_undone_once_and_in_reverse(database: Database) {
    let refusals = &["book ritz", "book car", "cancel inn"];
    let (report, sent) = go(&database, OnFailure::Compensate, refusals).await;
    assert_eq!(sent, format!("{UNTIL_THE_CAR}, cancel inn, cancel flight"));
    assert_eq!(
        (report.status, report.undo_failed.len()),
        (Some(RunStatus::RollingBack), 1)
    );

    for expected in ["cancel inn", ""] {
        let (report, sent) = go(&database, OnFailure::Compensate, &[]).await;
        assert_eq!(
            (report.status, &*sent),
            (Some(RunStatus::RolledBack), expected)
        );
        assert_eq!(report.undone.len(), 2);
    }
}
