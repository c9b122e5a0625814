//! Several processes at one run.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;
use tower_classify::Code;
use tower_saga::{OnFailure::*, RunStatus};
use tower_state_store::{Entry, Key, Query, Record, Store, StoreFuture, Version, Written};

use crate::agency::*;

/// Delays each operation by a few milliseconds, in an order that the seed fixes.
#[derive(Debug)]
struct Slow(Arc<dyn Store>, Mutex<u64>);

impl Slow {
    fn later<'a, T: Send + 'a>(
        &'a self,
        operation: impl FnOnce(&'a dyn Store) -> StoreFuture<'a, T> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        let mut seed = self.1.lock();
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        let delay = Duration::from_millis([0, 0, 1, 1, 2, 3, 5, 40][(*seed >> 61) as usize]);
        StoreFuture::new(async move {
            sleep(delay).await;
            operation(&*self.0).await
        })
    }
}

impl Store for Slow {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.later(move |store| store.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.later(move |store| store.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.later(move |store| store.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.later(move |store| store.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.0.expire(limit)
    }
}

#[tokio::test(start_paused = true)]
async fn however_rollbacks_race_a_run_it_ends_wholly_done_or_wholly_undone() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..300 {
        let mut agency = Agency::new([]).without_keys();
        agency.store = Arc::new(Slow(agency.store, Mutex::new(seed)));
        let owner = agency.process(Resume);
        let saga = owner.workflow.begin("trip").await.unwrap();
        let abort = async || {
            sleep(Duration::from_millis(seed)).await;
            agency.process(Resume).workflow.roll_back("trip").await
        };
        let forward = saga.run(owner.book_each("trip", "a b"));
        let (outcome, first, second) = tokio::join!(forward, abort(), abort());

        let finished = outcome.unwrap().result.is_ok();
        assert_eq!(agency.effects() == "a b", finished, "seed {seed}");
        for report in [first, second] {
            let status = report.ok().map(|report| report.run.status);
            assert_eq!(
                status,
                (!finished).then_some(RunStatus::RolledBack),
                "seed {seed}"
            );
        }
        seen.insert(agency.effects());
    }
    assert_eq!(Vec::from_iter(seen), ["", "a -a", "a b", "a b -b -a"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_waits_for_a_step_in_flight_and_the_run_sends_no_more() {
    let agency = Agency::new([("b", Act::Take(10 * SECOND))]);
    let (owner, other) = (agency.process(Resume), agency.process(Resume));
    let abort = async {
        sleep(SECOND).await;
        other.workflow.roll_back("trip").await.unwrap()
    };
    let (outcome, report) = tokio::join!(owner.trip("a b c"), abort);
    assert_eq!(outcome.result.unwrap_err().code(), Code::RunStopped);
    assert_eq!(summary(&report), "a:undone b:undone");
    assert_eq!(agency.effects(), "a b -b -a");
}

#[tokio::test(start_paused = true)]
async fn two_processes_at_one_run_do_nothing_twice() {
    for on_failure in [Resume, Compensate] {
        let agency = Agency::new([("b", Act::Take(10 * SECOND))]).without_keys();
        let (one, other) = (agency.process(on_failure), agency.process(on_failure));
        let (first, second) = tokio::join!(one.trip("a b c"), other.trip("a b c"));
        assert!(first.result.is_ok() && second.result.is_ok());
        assert_eq!(agency.effects(), "a b c");
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_owner_keeps_its_run_however_long_it_is_quiet() {
    let agency = Agency::new([]);
    let (owner, other) = (agency.process(Compensate), agency.process(Compensate));
    let saga = owner.workflow.begin("trip").await.unwrap();
    sleep(300 * SECOND).await;
    let refusal = other.workflow.begin("trip").await.unwrap_err();
    assert_eq!(refusal.code(), Code::InProgress);
    assert_eq!(
        other.book("trip", "x").await.unwrap_err().code(),
        Code::RunStopped
    );

    let outcome = saga.run(owner.book("trip", "a")).await.unwrap();
    assert_eq!(outcome.report.run.status, RunStatus::Finished);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_was_replaced_can_neither_send_nor_end_the_run() {
    let agency = Agency::new([]);
    let (stale, fresh) = (agency.process(Resume), agency.process(Resume));
    // Its lease is renewed on a runtime that never runs, as if the process were frozen.
    let frozen = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let saga = {
        let _entered = frozen.enter();
        futures_util::FutureExt::now_or_never(stale.workflow.begin("trip"))
    };
    let saga = saga.unwrap().unwrap();
    sleep(60 * SECOND).await;

    let successor = fresh.workflow.begin("trip").await.unwrap();
    assert_eq!(
        stale.book("trip", "x").await.unwrap_err().code(),
        Code::RunStopped
    );
    let outcome = saga.end(Ok(())).await.unwrap();
    assert!(outcome.result.is_err());
    assert_eq!(outcome.report.run.status, RunStatus::Running);
    let outcome = successor.run(fresh.book("trip", "a")).await.unwrap();
    assert_eq!(summary(&outcome.report), "a:done");
    frozen.shutdown_background();
}
