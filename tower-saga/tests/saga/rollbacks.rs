//! Undoing what a run has done.

use tokio::time::Instant;
use tower_classify::Code;
use tower_idempotent::Settlement;
use tower_saga::{OnFailure::*, Outcome, RunStatus, Workflow};

use crate::agency::*;

async fn trip_within_a_second(process: &Process) -> Outcome<()> {
    tower_deadline::scope(Instant::now() + SECOND, process.trip("a b c")).await
}

#[tokio::test(start_paused = true)]
async fn a_failure_undoes_the_steps_before_it_in_reverse() {
    let agency = Agency::new([("d", Act::Refuse)]);
    let Outcome { result, report } = agency.process(Compensate).trip("a b c d").await;
    assert_eq!(result.unwrap_err().message(), "no d");
    assert_eq!(report.run.status, RunStatus::RolledBack);
    assert_eq!(summary(&report), "a:undone b:undone c:undone");
    assert_eq!(agency.effects(), "a b c -c -b -a");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_commits_as_the_deadline_passes_is_settled_and_undone_on_a_new_budget() {
    let agency = Agency::new([("b", Act::CommitThenHang), ("-b", Act::Take(25 * SECOND))]);
    let outcome = trip_within_a_second(&agency.process(Compensate)).await;
    assert_eq!(outcome.result.unwrap_err().code(), Code::Timeout);
    assert_eq!(summary(&outcome.report), "a:undone b:undone");
    assert_eq!(agency.effects(), "a b -b -a");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_stays_unknown_is_reported_and_is_undone_once_an_operator_settles_it() {
    let agency = Agency::new([("b", Act::CommitThenHang)]).without_keys();
    let process = agency.process(Compensate);
    let report = trip_within_a_second(&process).await.report;
    assert_eq!(report.run.status, RunStatus::RollingBack);
    assert_eq!(summary(&report), "a:undone b:in_doubt");
    assert_eq!(agency.effects(), "a b -a");

    let unknown = &report.in_doubt().next().unwrap().record;
    assert!(report.to_string().contains(unknown));
    let record = process.ledger.get(unknown).await.unwrap().unwrap();
    let happened = Settlement::Happened(None);
    process
        .ledger
        .settle(&record, happened, "ana")
        .await
        .unwrap();
    let report = process.workflow.roll_back("trip").await.unwrap();
    assert_eq!(report.run.status, RunStatus::RolledBack);
    assert_eq!(agency.effects(), "a b -a -b");
}

#[tokio::test(start_paused = true)]
async fn aborting_twice_undoes_once_and_an_undone_step_is_not_replayed() {
    let agency = Agency::new([("-a", Act::Take(SECOND))]);
    let [owner, one, other] = [(); 3].map(|()| agency.process(Resume));
    let saga = owner.workflow.begin("trip").await.unwrap();
    owner.book("trip", "a").await.unwrap();

    let (first, second) = tokio::join!(
        one.workflow.roll_back("trip"),
        other.workflow.roll_back("trip")
    );
    for report in [first, second, one.workflow.roll_back("trip").await] {
        assert_eq!(summary(&report.unwrap()), "a:undone");
    }
    assert_eq!(
        owner.book("trip", "a").await.unwrap_err().code(),
        Code::Conflict
    );
    drop(saga);
    assert_eq!(
        one.trip("a").await.result.unwrap_err().code(),
        Code::RunStopped
    );
    assert_eq!(agency.effects(), "a -a");
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_run_is_compensated_and_so_is_its_interrupted_rollback() {
    let agency = Agency::new([("b", Act::CommitThenHang), ("-b", Act::CommitThenHang)]);
    interrupt(agency.process(Compensate).trip("a b c")).await;
    // The run keeps the choice that it began with.
    interrupt(agency.process(Resume).trip("a b c")).await;
    assert_eq!(agency.effects(), "a b -b");

    let outcome = agency.process(Resume).trip("a b c").await;
    assert_eq!(outcome.report.run.status, RunStatus::RolledBack);
    assert_eq!(agency.effects(), "a b -b -a");
}

#[tokio::test(start_paused = true)]
async fn a_failed_undo_is_tried_again_and_an_unknown_one_is_not() {
    let script = [
        ("d", Act::Refuse),
        ("-c", Act::Refuse),
        ("-b", Act::CommitThenHang),
    ];
    let agency = Agency::new(script).without_keys();
    let process = agency.process(Compensate);
    let report = process.trip("a b c d").await.report;
    assert_eq!(summary(&report), "a:undone b:undo_in_doubt c:undo_failed");
    let problem = report.undo_failed().next().unwrap().problem.as_deref();
    assert_eq!(problem, Some("REJECTED: no -c"));

    let report = process.workflow.roll_back("trip").await.unwrap();
    assert_eq!(summary(&report), "a:undone b:undo_in_doubt c:undone");
    assert_eq!(agency.effects(), "a b c -b -a -c");

    assert_eq!(
        process.sagas.unfinished(None, 9).await.unwrap().runs.len(),
        1
    );
    process.sagas.close("trip").await.unwrap();
    assert_eq!(process.sagas.unfinished(None, 9).await.unwrap().runs, []);
}

#[tokio::test(start_paused = true)]
async fn a_once_ever_action_is_undone_only_by_the_run_that_did_it() {
    let agency = Agency::new([("b", Act::Refuse)]);
    let process = agency.process(Compensate);
    let earlier = process
        .workflow
        .run("earlier", |_| process.book("earlier", "once"));
    earlier.await.unwrap().result.unwrap();
    assert_eq!(summary(&process.trip("once a b").await.report), "a:undone");
    assert_eq!(agency.effects(), "once a -a");
}

#[tokio::test(start_paused = true)]
async fn a_workflow_that_lacks_a_step_neither_sends_it_nor_calls_it_undone() {
    let agency = Agency::new([("b", Act::Refuse)]);
    let process = agency.process(Resume);
    let empty = Workflow::new(&process.sagas, Resume);
    let outcome = empty.run("other", |_| process.book("other", "x")).await;
    assert!(
        outcome
            .unwrap()
            .result
            .unwrap_err()
            .message()
            .contains("no step")
    );

    process.trip("a b").await.result.unwrap_err();
    let report = empty.roll_back("trip").await.unwrap();
    assert_eq!(report.run.status, RunStatus::RollingBack);
    assert_eq!(summary(&report), "a:undo_failed");
    assert_eq!(agency.effects(), "a");
}
