//! Steps whose action can be reopened, and so be tried again.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tower_classify::Failure;
use tower_idempotent::Intent;
use tower_saga::OnFailure::*;
use tower_state_store::{Entry, Key, Query, Record, Store, StoreFuture, Version, Written};

use crate::agency::*;

#[tokio::test(start_paused = true)]
async fn each_try_at_a_reopened_step_is_undone_with_its_own_result() {
    let agency = Agency::new([("b", Act::Refuse)]);
    let process = agency.process(Compensate);
    let body = async |_| {
        process.book("trip", "a").await?;
        let clear = Intent::new("clear").in_run("trip");
        process.ledger.reopen_after(&clear).await?;
        process.book_each("trip", "a b").await
    };
    let report = process.workflow.run("trip", body).await.unwrap().report;
    assert_eq!(summary(&report), "a:undone a:undone");
    assert_eq!(report.steps[0].result, Some("ticket a".into()));
    assert_eq!(agency.effects(), "a a -a -a");
}

#[tokio::test(start_paused = true)]
async fn a_try_that_another_run_has_replaced_is_reported() {
    let agency = Agency::new([("b", Act::Refuse)]);
    let process = agency.process(Compensate);
    let body = async |_| {
        process.book("trip", "once").await?;
        let clear = Intent::new("clear").in_run("other").forever();
        process.ledger.reopen_after(&clear).await?;
        let other = |_| process.book_each("other", "once");
        process.workflow.run("other", other).await?.result?;
        process.book_each("trip", "b").await
    };
    let report = process.workflow.run("trip", body).await.unwrap().report;
    assert_eq!(summary(&report), "once:undo_failed");
    assert_eq!(agency.effects(), "once once");
}

#[tokio::test(start_paused = true)]
async fn a_try_that_was_in_doubt_is_kept_once_it_is_known_to_be_done() {
    let agency = Agency::new([("a", Act::CommitThenHang)]);
    interrupt(agency.process(Resume).trip("a")).await;
    tokio::time::sleep(60 * SECOND).await;

    let process = agency.process(Resume);
    let body = async |_| {
        process.book_each("trip", "b a").await?;
        let clear = Intent::new("clear").in_run("trip");
        process.ledger.reopen_after(&clear).await?;
        process.book("trip", "a").await?;
        Err::<(), _>(Failure::retryable("not yet"))
    };
    let suspended = process.workflow.run("trip", body).await.unwrap();
    assert_eq!(suspended.result.unwrap_err().message(), "not yet");
    let report = process.workflow.roll_back("trip").await.unwrap();
    assert_eq!(summary(&report), "a:undone b:undone a:undone");
    assert_eq!(agency.effects(), "a b a -a -b -a");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_checkpoint_goes_by_its_last_try() {
    for last in ["a", "b", "c", "refused"] {
        let agency = Agency::new([("refused", Act::Refuse)]);
        let process = agency.process(Resume);
        for items in ["u v w".to_owned(), format!("x y z {last}")] {
            let body = async |_| {
                process.book_each("trip", &items).await?;
                Err::<(), _>(Failure::retryable("not yet"))
            };
            drop(process.workflow.run("trip", body).await.unwrap());
        }
        let saga = process.workflow.begin("trip").await.unwrap();
        // Every step is taken for a try from the one checkpoint.
        let earlier = saga.earlier_result(1, |_| Some(1)).await.unwrap();
        let expected = (last != "refused").then(|| (format!("ticket {last}").into(), None));
        assert_eq!(earlier, expected);
    }
}

/// Counts the records that are read.
#[derive(Debug)]
struct Counted(Arc<dyn Store>, Arc<AtomicUsize>);

impl Store for Counted {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.0.insert(key, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.0.swap(key, expected, entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        StoreFuture::new(async {
            let page = self.0.list(query).await?;
            self.1.fetch_add(page.len(), Relaxed);
            Ok(page)
        })
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.0.expire(limit)
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_reads_in_proportion_to_its_steps() {
    let reads_for = async |steps: usize| {
        let (mut agency, reads) = (Agency::new([]), Arc::<AtomicUsize>::default());
        agency.store = Arc::new(Counted(agency.store, reads.clone()));
        let items: Vec<_> = (0..steps).map(|item| item.to_string()).collect();
        let outcome = agency.process(Compensate).trip(&items.join(" ")).await;
        assert_eq!(outcome.report.steps.len(), steps);
        reads.load(Relaxed)
    };
    let (few, many) = (reads_for(20).await, reads_for(200).await);
    assert!(many < 11 * few, "{few} reads, then {many}");
}
