//! Running again under the same id.

use std::{future::pending, sync::Mutex};

use futures_util::future::try_join_all;
use tokio::time::sleep;
use tower_classify::{Code, Failure};
use tower_saga::{OnFailure::*, RunStatus, Saga};

use crate::agency::*;

#[tokio::test(start_paused = true)]
async fn parallel_steps_resumed_in_another_order_each_get_their_own_result() {
    let agency = Agency::new([]);
    let (first, second) = (agency.process(Resume), agency.process(Resume));
    let book = async |process: &Process, items: [&str; 3]| {
        try_join_all(items.map(|item| process.book("trip", item))).await
    };
    interrupt(first.workflow.run("trip", async |_| {
        book(&first, ["a", "b", "c"]).await?;
        pending::<Result<(), _>>().await
    }))
    .await;

    let again = second
        .workflow
        .run("trip", |_| book(&second, ["c", "a", "b"]));
    let tickets = again.await.unwrap().result.unwrap();
    assert_eq!(tickets, ["ticket c", "ticket a", "ticket b"]);
    assert_eq!(agency.effects(), "a b c");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_was_cut_off_is_recovered_and_the_run_goes_on() {
    let agency = Agency::new([("b", Act::CommitThenHang)]);
    interrupt(agency.process(Resume).trip("a b c")).await;
    let report = agency.process(Resume).trip("a b c").await.report;
    assert_eq!(report.run.status, RunStatus::Finished);
    assert_eq!(summary(&report), "a:done b:done c:done");
    assert_eq!(agency.effects(), "a b c");
}

#[tokio::test(start_paused = true)]
async fn checkpoints_are_paid_for_once_and_each_use_of_a_name_is_its_own() {
    let (agency, paid) = (Agency::new([("a", Act::Refuse)]), Mutex::new(0));
    let turn = async || {
        *paid.lock().unwrap() += 1;
        Ok(*paid.lock().unwrap())
    };
    let mut results = Vec::new();
    for _ in 0..3 {
        let process = agency.process(Resume);
        let body = async |saga: Saga| {
            let first = saga.checkpoint("turn", turn()).await?;
            let second = saga.checkpoint("turn", turn()).await?;
            process.book("trip", "a").await?;
            Ok((first, second))
        };
        results.push(
            process
                .workflow
                .run("trip", body)
                .await
                .unwrap()
                .result
                .ok(),
        );
    }
    assert_eq!(results, [None, Some((1, 2)), Some((1, 2))]);
    assert_eq!(*paid.lock().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_the_run_went_on_from_is_replayed_and_the_last_one_is_tried_again() {
    let agency = Agency::new([("ritz", Act::Refuse), ("car", Act::Refuse)]);
    for status in [RunStatus::Suspended, RunStatus::Finished] {
        let process = agency.process(Resume);
        let body = async |_| {
            let refusal = process.book("trip", "ritz").await.unwrap_err();
            assert_eq!(refusal.to_string(), Failure::fatal("no ritz").to_string());
            process.book_each("trip", "inn car").await
        };
        let outcome = process.workflow.run("trip", body).await.unwrap();
        assert_eq!(outcome.report.run.status, status);
    }
    assert_eq!(agency.effects(), "inn car");
}

#[tokio::test(start_paused = true)]
async fn the_failure_that_ends_a_run_is_tried_again_even_if_other_work_followed_it() {
    let agency = Agency::new([("a", Act::Refuse)]);
    for _ in 0..2 {
        let process = agency.process(Resume);
        let body = async |_| {
            let booked = process.book("trip", "a").await;
            process.book("trip", "notice").await?;
            booked
        };
        let _ = process.workflow.run("trip", body).await.unwrap();
    }
    assert_eq!(agency.effects(), "notice a");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_stops_for_a_person_is_not_compensated_and_keeps_its_records() {
    let agency = Agency::new([]);
    let process = agency.process(Compensate);
    let asks = async |_| {
        process.book("trip", "a").await?;
        Err::<(), _>(Failure::new(Code::ApprovalPending, "asked"))
    };
    let outcome = process.workflow.run("trip", asks).await.unwrap();
    assert_eq!(outcome.report.run.status, RunStatus::Suspended);

    sleep(30 * DAY).await;
    process.trip("a b").await.result.unwrap();
    assert_eq!(agency.effects(), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_finished_run_replays_and_starts_nothing() {
    let agency = Agency::new([]);
    let process = agency.process(Compensate);
    for _ in 0..2 {
        process.trip("a b").await.result.unwrap();
    }
    let longer = process.trip("a b c").await;
    assert_eq!(longer.result.unwrap_err().code(), Code::RunStopped);
    assert_eq!(longer.report.run.status, RunStatus::Finished);
    let refusal = process.workflow.roll_back("trip").await.unwrap_err();
    assert_eq!(refusal.code(), Code::Conflict);
    assert_eq!(agency.effects(), "a b");
}
