//! `format-1-sagas.sql` holds durable runs as the first format wrote them.

use tower_harness::{OnFailure, RunStatus};
use workspace_tests::trips::Agency;

use super::{databases::Database, on_both_databases, sample::load};

on_both_databases!(each_run_goes_on_from_where_it_was);

async fn each_run_goes_on_from_where_it_was(database: Database) {
    load(&database, include_str!("format-1-sagas.sql")).await;
    let agency = Agency::default();
    let harness = agency.harness(database.open().await).await.unwrap();
    assert_eq!(
        harness
            .sagas()
            .unfinished(None, 9)
            .await
            .unwrap()
            .runs
            .len(),
        2
    );

    for (id, status, steps, sent) in [
        ("finished", RunStatus::Finished, 5, ""),
        ("suspended", RunStatus::Finished, 6, "book car"),
        ("rolled-back", RunStatus::RolledBack, 5, ""),
        ("rolling-back", RunStatus::RolledBack, 5, "cancel inn"),
    ] {
        let trips = harness.workflow(OnFailure::Resume);
        let outcome = trips
            .run(("ana", id), |run| agency.trip(run))
            .await
            .unwrap();
        let report = outcome.report;
        assert_eq!((report.status, report.steps), (Some(status), steps), "{id}");
        assert_eq!(
            std::mem::take(&mut *agency.requests.lock()).join(", "),
            sent
        );
        match outcome.result {
            Ok(seen) => assert_eq!(seen, ["Lisbon", "look map", "true"]),
            Err(_) => assert_eq!(report.undone.len(), 2, "{id}"),
        }
    }
}
