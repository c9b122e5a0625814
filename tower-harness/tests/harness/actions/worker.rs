//! Named runs that a worker takes up, with no second call from their user.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower_harness::{
    Code, Failure, Harness, NamedWorkflow, OnFailure,
    OnFailure::*,
    Run,
    RunStatus::{self, *},
    Settlement, ToolCall,
    saga::RunRecord,
};
use tower_state_store::{Filter, Query, Store};

use super::{
    downstream::Act,
    faulty_store::Fault,
    undo::{roll_back, stop_after},
    world::*,
};
use crate::shop::SECOND;

type Trips = NamedWorkflow<Vec<String>, usize>;

pub(super) fn trips(harness: &Harness, on_failure: OnFailure) -> Trips {
    let body = async |run: Run, tools: Vec<String>| {
        for (order, tool) in tools.iter().enumerate() {
            let call = ToolCall::new(tool, json!({ "order": order }));
            run.call(call).await.outcome?;
        }
        Ok(tools.len())
    };
    harness.workflow(on_failure).named("trip", body)
}

pub(super) fn plan(tools: &str) -> Vec<String> {
    tools.split(' ').map(str::to_owned).collect()
}

fn tools() -> String {
    [
        write("book", "auto", &[BY_ORDER, KEYED, "undo = 'cancel'"]),
        write("rent", "auto", &[BY_ORDER, KEYED, "undo = 'refund'"]),
        write("cancel", "auto", &["identity = ['order']", KEYED]),
        write("refund", "review", &["identity = ['order']"]),
        write("pay", "review", &[BY_ORDER]),
        write("mail", "auto", &[BY_ORDER]),
        write("enrol", "auto", &[BY_ORDER, FOREVER]),
        checked_write("ship", "auto", &[BY_ORDER]),
    ]
    .concat()
}

/// A process whose runs have the default budgets.
async fn process(world: &World) -> Harness {
    world.harness_with("approval.wait = '0s'", &tools()).await
}

async fn listed(world: &World) -> RunRecord {
    let office = world.harness("").await;
    office.sagas().report("run").await.unwrap().unwrap().run
}

async fn start(world: &World, on_failure: OnFailure, tools: &str) -> RunStatus {
    let trips = trips(&process(world).await, on_failure);
    let outcome = trips.run("run", plan(tools)).await.unwrap();
    outcome.report.status.unwrap()
}

/// Begins a run, and kills its process once `tool` has had its effect.
async fn crash_in(world: &World, on_failure: OnFailure, tools: &str, tool: &str) {
    world.downstream.set(tool, Act::Lose);
    let mut run = Box::pin(start(world, on_failure, tools));
    timeout(SECOND, &mut run).await.unwrap_err();
    assert_eq!(world.count(tool), 1);
    world.store.kill_processes();
    world.downstream.mend();
}

async fn assert_within(time: Duration, world: &World, status: RunStatus) {
    sleep(time).await;
    let run = listed(world).await;
    assert_eq!(run.status, status, "{run:?}");
}

/// Ending the run also takes the time for which the ledger waits for the dead process's call.
async fn assert_taken_up_in_ten_seconds(world: &World, end: RunStatus) {
    sleep(10 * SECOND).await;
    let run = listed(world).await;
    let is_under_way = run.crashes == 1 && matches!(run.status, Running | RollingBack);
    assert!(is_under_way || run.status == end, "{run:?}");
    assert_within(25 * SECOND, world, end).await;
}

async fn assert_nothing_is_left(world: &World) {
    sleep(8 * DAY).await;
    for space in ["saga", "saga_job", "saga_alarm", "saga_checkpoint"] {
        let query = Query {
            space,
            filter: Filter::All,
            after: None,
            limit: 1,
        };
        assert_eq!(world.store.connect().list(query).await.unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_process_died_is_taken_up_within_ten_seconds_by_one_of_three_workers() {
    for tool in ["rent", "ship"] {
        let world = World::default();
        crash_in(&world, Resume, &format!("book {tool} mail"), tool).await;
        let (goes, mut workers) = (Arc::new(AtomicU32::new(0)), Vec::new());
        for _ in 0..3 {
            let (trips, goes) = (trips(&process(&world).await, Resume), goes.clone());
            workers.push(trips.start_worker_with(move |id, outcome| {
                assert_eq!((&*id.run, outcome.result.unwrap()), ("run", 3));
                goes.fetch_add(1, Relaxed);
            }));
        }
        assert_taken_up_in_ten_seconds(&world, Finished).await;
        assert_eq!(world.downstream.history(), ["book", tool, "mail"]);
        assert_eq!(goes.load(Relaxed), 1);
        drop(workers);
        assert_nothing_is_left(&world).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_in_a_compensating_run_or_in_its_rollback_ends_in_a_whole_rollback() {
    for tool in ["ship", "cancel"] {
        let world = World::default();
        world.downstream.set("mail", Act::Reject);
        crash_in(&world, Compensate, "book ship mail", tool).await;
        let _worker = trips(&process(&world).await, Compensate).start_worker();
        assert_taken_up_in_ten_seconds(&world, RolledBack).await;
        assert_eq!(world.downstream.history(), ["book", "ship", "cancel"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_run_is_left_alone_however_slow_and_through_an_outage_of_the_store() {
    let world = World::default();
    let workflow = process(&world).await.workflow(Compensate);
    let slow = workflow.named("slow", async |_, (): ()| {
        sleep(5 * MINUTE).await;
        Ok(())
    });
    let _worker = slow.start_worker().unwrap();
    let trouble = async {
        sleep(MINUTE).await;
        world.store.step_calendar(1).await;
        sleep(MINUTE).await;
        world.store.delay(DAY);
        sleep(MINUTE).await;
        world.store.delay(Duration::ZERO);
    };
    let (outcome, ()) = tokio::join!(slow.run("run", ()), trouble);
    assert_eq!(outcome.unwrap().report.status, Some(Finished));
}

#[tokio::test(start_paused = true)]
async fn a_decision_is_acted_on_within_two_seconds_whether_or_not_a_worker_was_up() {
    for was_up in [true, false] {
        for (is_approved, status) in [(true, Finished), (false, RolledBack)] {
            let world = World::default();
            assert_eq!(start(&world, Compensate, "book pay").await, Suspended);
            let trips = trips(&process(&world).await, Compensate);
            let _early = was_up.then(|| trips.start_worker());
            sleep(10 * MINUTE).await;
            match is_approved {
                true => approve(&world.harness("").await).await,
                false => deny(&world.harness("").await).await,
            }
            if !was_up {
                assert_within(DAY / 2, &world, Suspended).await;
            }
            let _late = (!was_up).then(|| trips.start_worker());
            assert_within(2 * SECOND, &world, status).await;
            assert_eq!(world.count("pay"), usize::from(is_approved));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_comes_while_the_run_is_about_to_stop_is_not_missed() {
    let (world, began) = (World::default(), Instant::now());
    let harness = process(&world).await;
    let body = move |run: Run, (): ()| async move {
        let outcome = run.call(order("pay", 7)).await.outcome;
        tokio::time::sleep_until(began + MINUTE).await;
        outcome.map(drop)
    };
    let dawdler = harness.workflow(Resume).named("dawdler", body);
    let _worker = dawdler.start_worker().unwrap();
    let decide = async {
        sleep(SECOND).await;
        approve(&harness).await;
    };
    let (outcome, ()) = tokio::join!(dawdler.run("run", ()), decide);
    assert_eq!(outcome.unwrap().report.status, Some(Suspended));
    assert_within(SECOND, &world, Finished).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_lapses_is_asked_again() {
    let world = World::default();
    start(&world, Resume, "pay").await;
    let harness = process(&world).await;
    let first = only_request(&harness).await;
    sleep(DAY - MINUTE).await;
    let _worker = trips(&harness, Resume).start_worker();
    assert_within(2 * MINUTE, &world, Suspended).await;
    assert_ne!(only_request(&harness).await.id, first.id);
    approve(&harness).await;
    assert_within(2 * SECOND, &world, Finished).await;
}

#[tokio::test(start_paused = true)]
async fn a_settled_doubt_is_acted_on_within_two_seconds_even_after_a_month_with_no_worker() {
    let cases = [
        (Act::Lose, happened(), Duration::ZERO),
        (Act::Miss, Settlement::DidNotHappen, DAY),
        (Act::Lose, happened(), 30 * DAY),
    ];
    for (act, settlement, absence) in cases {
        let world = World::default();
        world.downstream.set("mail", act);
        assert_eq!(start(&world, Resume, "mail book").await, Suspended);
        world.downstream.mend();
        let harness = process(&world).await;
        let worker = trips(&harness, Resume).start_worker().unwrap();
        assert_within(10 * MINUTE, &world, Suspended).await;
        worker.stop().await;

        assert_eq!(settle(&harness, settlement).await, 1);
        sleep(absence).await;
        let _worker = trips(&harness, Resume).start_worker();
        assert_within(2 * SECOND, &world, Finished).await;
        assert_eq!(world.downstream.history(), ["mail", "book"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_end_of_another_runs_doubt_wakes_a_run_that_it_held_up() {
    let world = World::default();
    let harness = process(&world).await;
    let call = order("enrol", 0).in_run("other");
    world.leave_in_doubt(&harness, call, Act::Lose).await;
    assert_eq!(start(&world, Resume, "enrol book").await, Suspended);
    let _worker = trips(&harness, Resume).start_worker();
    assert_within(20 * MINUTE, &world, Suspended).await;
    settle(&harness, happened()).await;
    assert_within(2 * SECOND, &world, Finished).await;
    assert_eq!(world.downstream.history(), ["enrol", "book"]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_doubt_about_a_shared_undo_wakes_each_run_that_waits_for_it() {
    let policy = write(
        "enrol",
        "auto",
        &[BY_ORDER, KEYED, FOREVER, "undo = 'expel'"],
    ) + &write("expel", "auto", &[BY_ORDER])
        + &write("mail", "auto", &[BY_ORDER]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    let trips = trips(&harness, Resume);
    // Both runs send the step, and its undo is recorded in the first.
    world.downstream.set("enrol", Act::Miss);
    stop_after(&harness, "other", [order("enrol", 0)]).await;
    world.downstream.mend();
    world.downstream.set("mail", Act::Reject);
    drop(trips.run("run", plan("enrol mail")).await.unwrap());
    assert_eq!(roll_back(&harness, "other").await.undo_failed.len(), 1);
    world.downstream.set("expel", Act::Lose);
    drop(roll_back(&harness, "run").await);

    let _worker = trips.start_worker();
    assert_within(20 * MINUTE, &world, RollingBack).await;
    assert_eq!(doubts(&harness).await[0].run(), Some("other"));
    settle(&harness, happened()).await;
    assert_within(2 * SECOND, &world, RolledBack).await;
    assert_eq!(world.downstream.history(), ["enrol", "expel"]);
}

#[tokio::test(start_paused = true)]
async fn retries_outlast_an_outage_without_spending_the_run_and_then_end() {
    let world = World::default();
    world.downstream.set("book", Act::Miss);
    let settings = "run = { max_steps = 3, deadline = '3m' }";
    let harness = world.harness_with(settings, &tools()).await;
    let trips = trips(&harness, Resume);
    drop(trips.run("run", plan("mail book")).await.unwrap());

    // A worker now and then, since a day of looks would be slow.
    for _ in 0..40 {
        let worker = trips.start_worker().unwrap();
        sleep(SECOND).await;
        worker.stop().await;
        sleep(61 * MINUTE).await;
    }
    let run = listed(&world).await;
    assert_eq!((run.status, run.retry_at), (Suspended, None));
    assert!(run.problem.is_some() && world.downstream.requests("book") > 20);
    assert_eq!(world.count("book"), 0);

    settle(&harness, Settlement::DidNotHappen).await;
    world.downstream.mend();
    let _worker = trips.start_worker();
    assert_within(2 * SECOND, &world, Finished).await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_not_retried_until_somebody_wakes_the_run() {
    let world = World::default();
    world.downstream.set("mail", Act::Reject);
    start(&world, Resume, "book mail").await;
    let harness = process(&world).await;
    let _worker = trips(&harness, Resume).start_worker();
    assert_within(10 * MINUTE, &world, Suspended).await;
    assert_eq!(world.downstream.requests("mail"), 1);
    assert_eq!(
        listed(&world).await.problem.unwrap(),
        "TOOL_ERROR: sold out"
    );

    world.downstream.mend();
    assert!(harness.sagas().wake("run").await.unwrap());
    assert_within(2 * SECOND, &world, Finished).await;
    assert!(!harness.sagas().wake("run").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_a_user_began_goes_on_when_its_undo_is_approved() {
    let world = World::default();
    world.downstream.set("mail", Act::Reject);
    start(&world, Resume, "rent mail").await;
    let harness = process(&world).await;
    let worker = trips(&harness, Resume).start_worker();
    drop(harness.workflow(Resume).roll_back("run").await.unwrap());
    assert_within(MINUTE, &world, RollingBack).await;
    approve(&harness).await;
    assert_within(2 * SECOND, &world, RolledBack).await;
    assert_eq!(world.downstream.history(), ["rent", "refund"]);
    drop(worker);
    assert_nothing_is_left(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_crashing_is_tried_less_and_less_and_holds_up_no_other() {
    let (world, goes) = (World::default(), Arc::new(AtomicU32::new(0)));
    let (harness, counter) = (process(&world).await, goes.clone());
    let body = move |run: Run, is_poison: bool| {
        counter.fetch_add(u32::from(is_poison), Relaxed);
        async move {
            assert!(!is_poison, "a bug in the body");
            run.call(order("pay", 7)).await.outcome.map(drop)
        }
    };
    let fragile = harness.workflow(Resume).named("fragile", body);
    let _worker = fragile.start_worker().unwrap();
    drop(fragile.run("sound", false).await.unwrap());
    let first = tokio::spawn(async move { fragile.run("run", true).await });
    assert!(first.await.unwrap_err().is_panic());

    sleep(30 * MINUTE).await;
    approve(&harness).await;
    sleep(2 * SECOND).await;
    let unfinished = harness.sagas().unfinished(None, 10).await.unwrap().runs;
    let [run] = unfinished.try_into().unwrap();
    assert_eq!((&*run.run, run.status), ("run", Interrupted));
    assert_eq!(run.crashes, goes.load(Relaxed));
    assert!((9..=10).contains(&run.crashes) && run.retry_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_gets_further_between_crashes_is_never_held_back() {
    let world = World::default();
    crash_in(&world, Resume, &["book"; 8].join(" "), "book").await;
    for effects in 2..=8 {
        let _worker = trips(&process(&world).await, Resume).start_worker();
        let effect = async {
            while world.count("book") < effects {
                world.downstream.next_effect().await;
            }
        };
        timeout(35 * SECOND, effect).await.unwrap();
        world.store.kill_processes();
        assert_eq!(listed(&world).await.crashes, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_reached_the_store_finishes_wherever_its_first_process_lost_it() {
    for passing in 0.. {
        let world = World::default();
        let first = trips(&process(&world).await, Resume);
        world.store.inject(Fault::Outage(passing));
        let _ = first.run("run", plan("book rent")).await;
        world.store.kill_processes();
        if !world.store.mend() {
            return assert!(passing > 10);
        }
        let harness = process(&world).await;
        let _worker = trips(&harness, Resume).start_worker();
        sleep(MINUTE).await;
        let report = harness.sagas().report("run").await.unwrap();
        let expected = report.map_or(&[][..], |_| &["book", "rent"]);
        assert_eq!(world.downstream.history(), expected, "{passing}");
        let unfinished = harness.sagas().unfinished(None, 1).await.unwrap();
        assert_eq!(unfinished.runs, [], "{passing}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_leaves_alone_the_runs_with_no_name_or_another() {
    let world = World::default();
    let harness = process(&world).await;
    let pay = async |run: Run, (): ()| run.call(order("pay", 7)).await.outcome.map(drop);
    let workflow = harness.workflow(Resume);
    drop(workflow.run("run", |run| pay(run, ())).await.unwrap());
    drop(workflow.named("other", pay).run("other", ()).await.unwrap());
    let _worker = trips(&harness, Resume).start_worker();
    for request in pending(&harness).await {
        harness.approvals().approve(&request, "bo").await.unwrap();
    }
    assert_within(MINUTE, &world, Suspended).await;
    assert_eq!(
        (world.count("pay"), listed(&world).await.workflow),
        (0, None)
    );
}

#[tokio::test(start_paused = true)]
async fn an_id_keeps_its_workflow_and_input_and_gives_its_result_again() {
    let world = World::default();
    let harness = process(&world).await;
    let trips = trips(&harness, Resume);
    for _ in 0..2 {
        let outcome = trips.run("run", plan("book mail")).await.unwrap();
        assert_eq!(outcome.result.unwrap(), 2);
    }
    let echo = async |_, _: HashMap<Vec<u8>, u8>| Ok::<_, Failure>(());
    let other = harness.workflow(Resume).named("other", echo);
    let codes = [
        trips.run("run", plan("book")).await.map(drop),
        other.run("run", HashMap::new()).await.map(drop),
        other.run("new", [(vec![1], 1)].into()).await.map(drop),
        other.run("", HashMap::new()).await.map(drop),
    ];
    use Code::{Conflict, InvalidArguments};
    assert_eq!(
        codes.map(|result| result.unwrap_err().code()),
        [Conflict, Conflict, InvalidArguments, InvalidArguments]
    );
    assert_eq!(world.downstream.history(), ["book", "mail"]);
    assert_nothing_is_left(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_waits_for_a_live_go_and_takes_over_from_a_dead_one() {
    let world = World::default();
    world.downstream.set("book", Act::AnswerAfter(8 * SECOND));
    let twins = tokio::join!(start(&world, Resume, "book"), start(&world, Resume, "book"));
    assert_eq!(
        (twins, world.downstream.requests("book")),
        ((Finished, Finished), 1)
    );

    let world = World::default();
    crash_in(&world, Resume, "book mail", "book").await;
    let again = start(&world, Resume, "book mail");
    let (status, ()) = tokio::join!(again, assert_taken_up_in_ten_seconds(&world, Finished));
    assert_eq!(status, Finished);
}
