//! Finding runs, and how long their records last.

use tokio::time::sleep;
use tower_classify::{Code, Failure};
use tower_saga::{OnFailure::*, RunStatus, Saga};
use tower_state_store::{Filter, Query};

use crate::agency::*;

#[tokio::test(start_paused = true)]
async fn unfinished_runs_are_listed_oldest_first_in_pages() {
    let agency = Agency::new([("b", Act::Refuse)]);
    let process = agency.process(Resume);
    let Process {
        sagas, workflow, ..
    } = &process;
    let _running = workflow.begin(("ana", "trip")).await.unwrap();
    sleep(SECOND).await;
    drop(workflow.begin("dropped").await.unwrap());
    sleep(SECOND).await;
    let _ = workflow.run("finished", async |_| Ok(())).await.unwrap();
    process.trip("a b").await.result.unwrap_err();

    let first = sagas.unfinished(None, 2).await.unwrap();
    let token = first.next.unwrap().to_string().parse().unwrap();
    let last = sagas.unfinished(Some(token), 2).await.unwrap();
    assert_eq!(last.next, None);
    let runs = [first.runs, last.runs].concat();
    let listed = runs
        .iter()
        .map(|it| (it.caller.as_deref(), &*it.run, it.status));
    let expected = [
        (Some("ana"), "trip", RunStatus::Running),
        (None, "dropped", RunStatus::Interrupted),
        (None, "trip", RunStatus::Suspended),
    ];
    assert_eq!(listed.collect::<Vec<_>>(), expected);
    let report = sagas.report_by_id(&runs[2].id).await.unwrap().unwrap();
    assert_eq!(summary(&report), "a:done");
    assert_eq!(sagas.report(&runs[0]).await.unwrap().unwrap().steps, []);
    assert_eq!(
        sagas.close("trip").await.unwrap(),
        Some(RunStatus::Suspended)
    );
}

#[tokio::test(start_paused = true)]
async fn an_id_that_names_no_run_is_refused() {
    let Process {
        sagas, workflow, ..
    } = Agency::new([]).process(Resume);
    assert_eq!(
        workflow.begin("").await.unwrap_err().code(),
        Code::InvalidArguments
    );
    assert_eq!(
        workflow.roll_back("x").await.unwrap_err().code(),
        Code::NotFound
    );
    assert_eq!(sagas.report("x").await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn every_record_of_an_ended_run_expires() {
    for ending in [Ok(()), Err(Failure::fatal("no"))] {
        let agency = Agency::new([("x", Act::Refuse)]);
        let process = agency.process(Compensate);
        let body = async |saga: Saga| {
            process.book("trip", "x").await.unwrap_err();
            // More than a page of each.
            for item in 0..1001 {
                let item = saga.checkpoint("item", async { Ok(item) }).await?;
                process.book("trip", &item.to_string()).await?;
            }
            ending
        };
        let report = process.workflow.run("trip", body).await.unwrap().report;
        assert_eq!(report.steps.len(), 1001);

        for (wait, kept) in [(6 * DAY, 1), (2 * DAY, 0)] {
            sleep(wait).await;
            for space in ["saga", "saga_step", "saga_checkpoint", "ledger"] {
                let query = Query {
                    space,
                    filter: Filter::All,
                    after: None,
                    limit: 1,
                };
                assert_eq!(
                    agency.store.list(query).await.unwrap().len(),
                    kept,
                    "{space}"
                );
            }
        }
    }
}
