use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_harness::{
    Failure, Run, RunStatus, ToolCall,
    saga::{OnFailure, RunRecord, Sagas, StepLayer, Workflow},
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

async fn carry_out(run: Run, tool: String) -> Result<(), Failure> {
    let call = ToolCall::new(tool, json!({ "order": 7 }));
    run.call(call).await.outcome.map(drop)
}

#[tokio::test]
async fn a_worker_goes_on_after_an_operators_command() {
    let desk = Desk::new().await;
    let orders = desk.harness.workflow(OnFailure::Resume);
    let orders = orders.named("order", carry_out);
    for tool in ["refund", "ship"] {
        let outcome = orders.run(tool, tool.to_owned()).await.unwrap();
        assert_eq!(outcome.report.status, Some(RunStatus::Suspended));
    }
    desk.succeeds(&["approvals", "approve", &desk.only_id("approvals")]);
    desk.succeeds(&[
        "ledger",
        "settle",
        &desk.only_id("ledger"),
        "--happened",
        "--result",
        "1",
    ]);

    let _worker = orders.start_worker().unwrap();
    until(async || unfinished(&desk).await.is_empty()).await;
    assert_eq!(desk.received().len(), 2);
    desk.fails(&["runs", "wake", "ship"], "has ended");
    desk.fails(&["runs", "wake", "other"], "there is no saga");
}

#[tokio::test]
async fn a_run_that_keeps_crashing_is_listed_and_can_be_woken() {
    static IS_MENDED: AtomicBool = AtomicBool::new(false);
    let desk = Desk::new().await;
    let workflow = desk.harness.workflow(OnFailure::Resume);
    let unnamed = workflow.run("unnamed", async |_| Err::<(), _>(Failure::fatal("no")));
    drop(unnamed.await.unwrap());
    let fragile = workflow.named("fragile", async |_, (): ()| {
        assert!(IS_MENDED.load(Relaxed), "a bug in the body");
        Ok(())
    });
    let _worker = fragile.start_worker().unwrap();
    let first = tokio::spawn(async move { fragile.run("poison", ()).await });
    assert!(first.await.unwrap_err().is_panic());
    until(async || unfinished(&desk).await[1].retry_at.is_some()).await;

    let [listed] = desk
        .json(&["runs", "list", "--crashing"])
        .try_into()
        .unwrap();
    assert_eq!([&listed["run"], &listed["workflow"]], ["poison", "fragile"]);
    assert!(listed["crashes"].as_u64() >= Some(3) && listed["retry_at"].is_string());
    assert!(desk.succeeds(&["runs", "list"]).contains("panicked"));

    desk.fails(&["runs", "wake", "unnamed"], "has no workflow's name");
    IS_MENDED.store(true, Relaxed);
    desk.succeeds(&["runs", "wake", listed["id"].as_str().unwrap()]);
    until(async || unfinished(&desk).await.len() == 1).await;
}

async fn unfinished(desk: &Desk) -> Vec<RunRecord> {
    let page = desk.harness.sagas().unfinished(None, 10).await;
    page.unwrap().runs
}

async fn until(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}
