use tower::{Layer, ServiceExt, service_fn};
use tower_harness::{
    Failure,
    saga::{OnFailure, Sagas, StepLayer, Workflow},
};

use super::desk::Desk;

#[tokio::test]
async fn an_unfinished_saga_is_listed_and_shown_by_either_id() {
    let desk = Desk::new().await;
    let sagas = Sagas::new(desk.harness.ledger().clone());
    let book = StepLayer::new(&sagas, "book", |trip: &String, intent| {
        intent.in_run(trip).identity(trip)
    })
    .layer(service_fn(async |trip: String| match &*trip {
        "finished" => Ok(()),
        _ => Err(Failure::ambiguous("reset")),
    }));
    let trips = Workflow::new(&sagas, OnFailure::Resume).step_without_undo(&book);
    for trip in ["finished", "stalled"] {
        let outcome = trips.run(trip, async |_| book.clone().oneshot(trip.to_owned()).await);
        drop(outcome.await.unwrap());
    }

    for id in [&desk.only_id("runs"), "stalled"] {
        let run = &desk.json(&["runs", "show", id])[0];
        assert_eq!(
            [&run["run"], &run["steps"][0]["status"]],
            ["stalled", "in_doubt"]
        );
        assert_eq!(run["records"][0]["id"], desk.only_id("ledger"));
    }
    assert!(
        desk.succeeds(&["runs", "show", "finished"])
            .contains("book  done")
    );
}

#[tokio::test]
async fn a_run_that_is_no_saga_shows_its_records() {
    let desk = Desk::new().await;
    desk.ship(1).await.unwrap_err();
    assert!(desk.json(&["runs", "list"]).is_empty());
    assert!(
        desk.succeeds(&["runs", "show", "run-1"])
            .contains(&desk.only_id("ledger"))
    );
    desk.fails(
        &["runs", "show", "run-1", "--caller", "another"],
        "nothing is recorded",
    );
    desk.fails(&["runs", "show", "run-2"], "nothing is recorded");
}
