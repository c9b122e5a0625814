//! A resumed run takes the same way again, and waiting for a person costs it nothing.

use tokio::time::{sleep, timeout};
use tower_harness::{Code, Failure, Harness, OnFailure, OnFailure::*, Run, RunStatus};
use tower_state_store::{Filter, Query, Store, records::decode};

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

/// These tools are not `polled`: a wait must not pass for a loop either.
const CHARGE_THEN_SHIP: &str = "[tools]
charge = { effect = 'write', risk = 'auto', identity = ['order'], undo = 'refund' }
refund = { effect = 'write', risk = 'auto', identity = ['order'] }
ship = { effect = 'write', risk = 'review', identity = ['order'] }";

async fn charge_then_ship(run: Run) -> Result<(), Failure> {
    run.call(order("charge", 7)).await.outcome?;
    run.call(order("ship", 7)).await.outcome.map(drop)
}

async fn assert_still_waits(harness: &Harness, on_failure: OnFailure) {
    let outcome = harness
        .workflow(on_failure)
        .run("run", charge_then_ship)
        .await
        .unwrap();
    let code = outcome.result.unwrap_err().code();
    assert_eq!(
        (code, outcome.report.status),
        (Code::ApprovalPending, Some(RunStatus::Suspended)),
        "{on_failure:?}"
    );
}

async fn assert_finishes_once_approved(world: &World, harness: &Harness, on_failure: OnFailure) {
    approve(harness).await;
    let report = harness
        .workflow(on_failure)
        .run("run", charge_then_ship)
        .await
        .unwrap()
        .report;
    assert_eq!(report.status, Some(RunStatus::Finished), "{report}");
    assert_eq!(world.downstream.history(), ["charge", "ship"]);
}

#[tokio::test(start_paused = true)]
async fn two_failures_with_the_same_text_are_told_apart_by_their_steps() {
    for hotel in [0, 1] {
        let world = World::default();
        let policy = ["hotel", "hostel", "car"].map(|tool| write(tool, "auto", &[BY_ORDER]));
        let body = async |run: Run| {
            let mut calls = vec![order("car", 7)];
            calls.insert(hotel, order("hotel", 7));
            let mut results = run.call_all(calls).await;
            if results.remove(hotel).is_error() {
                run.call(order("hostel", 7)).await.outcome?;
            }
            results.remove(0).outcome
        };
        world.downstream.set("hotel", Act::Reject);
        world.downstream.set("car", Act::Reject);
        for status in [RunStatus::Suspended, RunStatus::Finished] {
            let workflow = world.harness(&policy.concat()).await.workflow(Resume);
            let report = workflow.run("run", body).await.unwrap().report;
            assert_eq!((world.count("hotel"), world.count("hostel")), (0, 1));
            assert_eq!(report.status, Some(status));
            world.downstream.mend();
        }
        assert_eq!(world.count("car"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn three_approved_steps_all_run_on_one_resume() {
    for (on_failure, at_once) in [(Resume, 1), (Resume, 3), (Compensate, 1), (Compensate, 3)] {
        let world = World::default();
        let harness = world.harness(CHARGE_THEN_SHIP).await;
        let body = async |run: Run| {
            let mut results = Vec::new();
            for calls in [1, 2, 3].map(|it| order("ship", it)).chunks(at_once) {
                results.extend(run.call_all(calls.to_vec()).await);
            }
            results
                .into_iter()
                .try_for_each(|result| result.outcome.map(drop))
        };
        let workflow = harness.workflow(on_failure);
        assert!(workflow.run("run", body).await.unwrap().result.is_err());
        for request in pending(&harness).await {
            harness.approvals().approve(&request, "bo").await.unwrap();
        }
        let report = workflow.run("run", body).await.unwrap().report;
        assert_eq!(
            (world.count("ship"), report.status),
            (3, Some(RunStatus::Finished))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_run_went_on_from_is_not_replayed() {
    let world = World::default();
    let harness = world.harness(CHARGE_THEN_SHIP).await;
    let body = async |run: Run| {
        let shipped = run.call(order("ship", 7)).await;
        run.call(order("charge", 7)).await.outcome?;
        shipped
            .outcome
            .map_err(|_| Failure::retryable("not shipped yet"))
    };
    assert!(
        harness
            .workflow(Resume)
            .run("run", body)
            .await
            .unwrap()
            .result
            .is_err()
    );
    approve(&harness).await;
    harness
        .workflow(Resume)
        .run("run", body)
        .await
        .unwrap()
        .result
        .unwrap();
    assert_eq!(world.downstream.history(), ["charge", "ship"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_run_again_and_again_while_it_waits_stays_suspended() {
    for (on_failure, restarts) in [
        (Compensate, false),
        (Compensate, true),
        (Resume, false),
        (Resume, true),
    ] {
        let world = World::default();
        let start = || world.harness_with("approval.wait = '10s'", CHARGE_THEN_SHIP);
        let mut harness = start().await;
        for _ in 0..60 {
            assert_still_waits(&harness, on_failure).await;
            if restarts {
                harness = start().await;
            }
        }
        assert_finishes_once_approved(&world, &harness, on_failure).await;
    }
}

async fn assert_survives_kills_during_the_wait(on_failure: OnFailure) {
    let world = World::default();
    let start = || world.harness_with("", CHARGE_THEN_SHIP);
    for lifetime in [SECOND, 4 * MINUTE, 4 * MINUTE] {
        let workflow = start().await.workflow(on_failure);
        let mut go = Box::pin(workflow.run("run", charge_then_ship));
        let ended = timeout(lifetime, &mut go).await;
        assert!(ended.is_err(), "{}", ended.unwrap().unwrap().report);
        world.store.kill_processes();
        drop(go);
        sleep(MINUTE).await;
    }
    let harness = start().await;
    assert_still_waits(&harness, on_failure).await;
    assert_finishes_once_approved(&world, &harness, on_failure).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_killed_while_it_waits_is_not_rolled_back() {
    assert_survives_kills_during_the_wait(Compensate).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_killed_while_it_waits_has_spent_no_time() {
    assert_survives_kills_during_the_wait(Resume).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_finishes_withdraws_its_requests() {
    let world = World::default();
    let harness = world.harness(CHARGE_THEN_SHIP).await;
    assert_eq!(
        send(&harness, order("ship", 7).in_run("other")).await,
        PENDING
    );
    let body = async |run: Run| Ok(Told::of(&run.call(order("ship", 7)).await));
    let outcome = harness.workflow(Resume).run("run", body).await.unwrap();
    assert_eq!(outcome.result.unwrap(), PENDING);
    assert_eq!(only_request(&harness).await.run.as_deref(), Some("other"));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_rolled_back_withdraws_its_requests() {
    let world = World::default();
    let harness = world.harness(CHARGE_THEN_SHIP).await;
    assert_still_waits(&harness, Resume).await;
    let other = world.harness(CHARGE_THEN_SHIP).await;
    other.workflow(Resume).roll_back("run").await.unwrap();
    assert_eq!(pending(&harness).await, []);
    assert_eq!(world.downstream.history(), ["charge", "refund"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_is_not_sent_again_on_a_resume_because_something_has_reopened_it() {
    let policy = write("book", "auto", &[BY_ORDER, "reopened_by = ['cancel']"])
        + &write("cancel", "auto", &[BY_ORDER]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    let body = async |run: Run| run.call(order("book", 7)).await.outcome.map(drop);
    world.downstream.set("book", Act::Lose);
    assert!(
        harness
            .workflow(Resume)
            .run("run", body)
            .await
            .unwrap()
            .result
            .is_err()
    );
    world.downstream.mend();
    settle(&harness, happened()).await;
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);

    let outcome = harness.workflow(Resume).run("run", body).await.unwrap();
    assert_eq!(outcome.report.status, Some(RunStatus::Finished));
    assert_eq!(world.downstream.history(), ["book", "cancel"]);
}

#[tokio::test(start_paused = true)]
async fn the_steps_of_a_later_go_are_stored_as_later_whatever_the_clocks_say() {
    let world = World::default();
    let harness = world.harness(CHARGE_THEN_SHIP).await;
    assert_still_waits(&harness, Resume).await;
    assert_finishes_once_approved(&world, &harness, Resume).await;
    let notes = Query {
        space: "saga_step",
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    let notes = world.store.connect().list(notes).await.unwrap();
    let go_of = |tool: &str| {
        let mut notes = notes
            .iter()
            .map(|it| decode::<serde_json::Value>(it).unwrap());
        notes.find(|it| it["name"] == tool).unwrap()["go"]
            .as_u64()
            .unwrap()
    };
    assert!(go_of("charge") < go_of("ship"));
}

#[tokio::test(start_paused = true)]
async fn an_edited_step_keeps_its_result_when_another_is_edited_into_its_original() {
    let world = World::default();
    let harness = world.harness(&write("book", "review", &[BY_ORDER])).await;
    let body = async |run: Run| {
        let mut tickets = Vec::new();
        for step in [order("book", 1), order("book", 2), order("book", 3)] {
            tickets.push(run.call(step).await.outcome?.value()["ticket"].clone());
        }
        Ok(tickets)
    };
    for edited in [9, 1, 3] {
        let outcome = harness.workflow(Resume).run("run", body).await.unwrap();
        assert_eq!(outcome.report.status, Some(RunStatus::Suspended));
        edit(&harness, serde_json::json!({ "order": edited })).await;
    }
    let outcome = harness.workflow(Resume).run("run", body).await.unwrap();
    assert_eq!(outcome.result.unwrap(), [1, 2, 3]);
    assert_eq!(world.count("book"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_checkpoint_was_lost_has_its_own_result_after_another_run_has_redone_it() {
    let policy = write(
        "book",
        "auto",
        &[BY_ORDER, FOREVER, "reopened_by = ['cancel']"],
    ) + &write("cancel", "auto", &[BY_ORDER]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    super::undo::stop_after(&harness, "run", [order("book", 7)]).await;
    let store = world.store.connect();
    let checkpoints = Query {
        space: "saga_checkpoint",
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    let [checkpoint] = store.list(checkpoints).await.unwrap().try_into().unwrap();
    let gone = checkpoint
        .entry
        .clone()
        .expires_in(std::time::Duration::ZERO);
    let _ = store
        .swap(checkpoint.key, checkpoint.entry.version, gone)
        .await
        .unwrap();
    for tool in ["cancel", "book"] {
        assert_eq!(
            send(&harness, order(tool, 7).in_run("other")).await,
            Told::Ran
        );
    }

    let body = async |run: Run| Ok(run.call(order("book", 7)).await.outcome?.into_value());
    let outcome = harness.workflow(Resume).run("run", body).await.unwrap();
    assert_eq!(outcome.result.unwrap()["ticket"], 1);
    assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
}
