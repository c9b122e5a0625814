//! A store that fails once, is slow, or holds a damaged record.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower_harness::{Failure, OnFailure::*, Run, RunStatus};
use tower_state_store::{Filter, Query, Store, Written};
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::{faulty_store::Fault, world::*};
use crate::shop::SECOND;

const ONCE: [fn(usize) -> Fault; 2] = [Fault::Refuse, Fault::LoseAnswer];

fn charges(more: &str) -> String {
    write("charge", "auto", &[BY_ORDER, "undo = 'refund'", more])
        + &write("refund", "auto", &[BY_ORDER])
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_body_succeeded_is_not_rolled_back_for_one_failed_write() {
    for kind in ONCE {
        for passing in 0.. {
            let (world, fault) = (World::default(), kind(passing));
            let workflow = world.harness(&charges("")).await.workflow(Compensate);
            let charge = async |run: Run| run.call(order("charge", 7)).await.outcome;
            let first_go = async |run| charge(run).await.inspect(|_| world.store.inject(fault));
            let _ = workflow.run("run", first_go).await;
            if !world.store.mend() {
                assert!(passing > 0, "no write followed the body");
                break;
            }

            sleep(MINUTE).await;
            let workflow = world.harness(&charges("")).await.workflow(Compensate);
            let report = workflow.run("run", charge).await.unwrap().report;
            assert_eq!(report.status, Some(RunStatus::Finished), "{fault:?}");
            assert_eq!(world.downstream.history(), ["charge"], "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_failed_write_costs_an_approved_call_neither_its_success_nor_its_approval() {
    for kind in ONCE {
        for passing in 0.. {
            let (world, fault) = (World::default(), kind(passing));
            let harness = world.harness(&write("pay", "review", &[BY_ORDER])).await;
            get_approved(&harness, order("pay", 7)).await;
            world.store.inject(fault);
            let told = send(&harness, order("pay", 7)).await;
            if !world.store.mend() {
                assert!(passing > 0, "the call wrote nothing");
                break;
            }
            assert_eq!(
                told.is_success(),
                world.count("pay") == 1,
                "{fault:?}: {told:?}"
            );

            sleep(MINUTE).await;
            let told = send(&harness, order("pay", 7)).await;
            assert!(told.is_success(), "{fault:?}: {told:?}");
            assert_eq!(world.count("pay"), 1, "{fault:?}");
        }
    }
}

/// How long a call with one second takes, if each store operation takes eight from the start or
/// from the effect on.
async fn time_taken(world: &World, run: &Run, is_slow_at_once: bool) -> Duration {
    let began = Instant::now();
    let slow_down = async {
        if !is_slow_at_once {
            world.downstream.next_effect().await;
        }
        world.store.delay(8 * SECOND);
        std::future::pending().await
    };
    let call = async { run.call(order("charge", 7)).await };
    tokio::select! {
        biased;
        () = slow_down => {}
        _ = tower_deadline::scope(began + SECOND, call) => world.store.delay(Duration::ZERO),
    }
    assert_eq!(world.count("charge"), usize::from(!is_slow_at_once));
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_holds_a_durable_call_for_ten_seconds_more_at_most() {
    for more in ["", "reopened_by = ['refund']"] {
        for is_slow_at_once in [true, false] {
            let world = World::default();
            let workflow = world.harness(&charges(more)).await.workflow(Resume);
            let body = async |run: Run| Ok(time_taken(&world, &run, is_slow_at_once).await);
            let taken = workflow.run("run", body).await.unwrap().result.unwrap();
            assert!(
                taken <= 11 * SECOND,
                "{taken:?}; {more}; slow at once: {is_slow_at_once}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_holds_a_gated_call_for_ten_seconds_more_at_most() {
    for is_slow_at_once in [true, false] {
        let world = World::default();
        let harness = world.harness(&write("charge", "review", &[BY_ORDER])).await;
        get_approved(&harness, order("charge", 7)).await;
        let taken = time_taken(&world, &harness.run("run").unwrap(), is_slow_at_once).await;
        assert!(
            taken <= 11 * SECOND,
            "{taken:?}; slow at once: {is_slow_at_once}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_run_is_logged_and_left_out_of_the_unfinished() {
    let world = World::default();
    let harness = world.harness("").await;
    for id in ["first", "damaged", "last"] {
        let body = async |_| Err::<(), _>(Failure::retryable("later"));
        assert!(
            harness
                .workflow(Resume)
                .run(id, body)
                .await
                .unwrap()
                .result
                .is_err()
        );
        sleep(SECOND).await;
    }
    let query = Query {
        space: "saga",
        filter: Filter::Tag("open".into()),
        after: None,
        limit: 9,
    };
    let mut record = world.store.list(query).await.unwrap().remove(1);
    record.entry.body.truncate(5);
    let written = world
        .store
        .swap(record.key, record.entry.version, record.entry)
        .await;
    assert!(matches!(written, Ok(Written::Stored { .. })));

    let warnings = Arc::new(Warnings::default());
    let _logging = tracing::subscriber::set_default(warnings.clone());
    for page_size in [9, 1] {
        let (mut listed, mut after) = (Vec::new(), None);
        loop {
            let page = harness.sagas().unfinished(after, page_size).await.unwrap();
            listed.extend(page.runs.into_iter().map(|run| run.run));
            let Some(next) = page.next else { break };
            after = Some(next);
        }
        assert_eq!(listed, ["first", "last"]);
    }
    assert!(warnings.0.load(Ordering::Relaxed) > 0);
}

/// Counts the events that are warnings or worse.
#[derive(Default)]
struct Warnings(AtomicUsize);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::WARN
    }

    fn event(&self, _: &Event<'_>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
