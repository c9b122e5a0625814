//! The store fails or hangs at each operation in turn.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_approval::{ApprovalLayer, Approvals};
use tower_classify::Code;
use tower_deadline::DeadlineLayer;
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreError, StoreFuture, Version, Written,
};

use crate::bank::*;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Refuse,
    LoseAnswer,
    HangAfterCommit,
}

#[derive(Debug)]
struct Faulty {
    store: MemoryStore,
    trouble: Trouble,
    countdown: AtomicI64,
}

impl Faulty {
    fn run<'a, T: Send>(
        &'a self,
        operation: impl FnOnce(&'a MemoryStore) -> StoreFuture<'a, T> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        StoreFuture::new(async move {
            if self.countdown.fetch_sub(1, Relaxed) != 0 {
                return operation(&self.store).await;
            }
            if !matches!(self.trouble, Trouble::Refuse) {
                operation(&self.store).await?;
            }
            match self.trouble {
                Trouble::HangAfterCommit => pending().await,
                _ => Err(StoreError::backend("connection reset")),
            }
        })
    }
}

impl Store for Faulty {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.run(move |store| store.insert(key, entry))
    }
    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.run(move |store| store.swap(key, expected, entry))
    }
    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.run(move |store| store.get(key))
    }
    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.store.list(query)
    }
    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.store.expire(limit)
    }
}

fn faulty(store: &MemoryStore, trouble: Trouble, at: i64) -> Arc<Faulty> {
    let (store, countdown) = (store.clone(), at.into());
    Arc::new(Faulty {
        store,
        trouble,
        countdown,
    })
}

#[tokio::test(start_paused = true)]
async fn no_store_fault_loses_an_approval_a_success_or_doubles_an_effect() {
    for trouble in [
        Trouble::Refuse,
        Trouble::LoseAnswer,
        Trouble::HangAfterCommit,
    ] {
        for at in 0.. {
            let store = MemoryStore::new();
            let approvals = Approvals::new(store.clone());
            let (bank, healthy) = reviewed(&approvals);
            start(&healthy, refund(10)).await.abort();
            approve(&approvals).await;

            let faulty = faulty(&store, trouble, at);
            let gated = bank.behind(ApprovalLayer::new(Approvals::new(faulty.clone()), review));
            let refunds = Refunds::new(DeadlineLayer::new(MINUTE).layer(gated));
            if let Err(failure) = start(&refunds, refund(10)).await.await.unwrap() {
                assert_eq!(failure.code(), Code::StoreUnavailable);
                assert_eq!(bank.books(), [], "{trouble:?} at {at}");
                start(&healthy, refund(10)).await.await.unwrap().unwrap();
            }
            sleep(SECOND).await;
            assert_eq!(code(&healthy, refund(10)).await, Code::ApprovalPending);
            assert_eq!(bank.books().len(), 1, "{trouble:?} at {at}");
            if faulty.countdown.load(Relaxed) >= 0 {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_reaches_the_history_although_its_decider_died() {
    let store = MemoryStore::new();
    let approvals = Approvals::new(store.clone());
    let call = start(&reviewed(&approvals).1, refund(10)).await;
    // It reads the request and the subscribers, and then writes.
    let decider = Approvals::new(faulty(&store, Trouble::LoseAnswer, 2));
    let request = the_request(&approvals).await;
    decider.approve(&request, "reviewer").await.unwrap_err();
    assert_eq!(approvals.history(None, 9).await.unwrap().requests, []);
    call.await.unwrap().unwrap();
    assert_eq!(approvals.history(None, 9).await.unwrap().requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_look_does_not_end_a_wait_for_a_person() {
    let store = MemoryStore::new();
    // Far more operations than it takes to ask, and fewer than a minute's wait makes.
    let gated = Approvals::new(faulty(&store, Trouble::Refuse, 30));
    let (bank, refunds) = reviewed(&gated);
    let call = start(&refunds, refund(10)).await;
    sleep(MINUTE).await;
    approve(&Approvals::new(store)).await;
    call.await.unwrap().unwrap();
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_failed_to_take_an_approval_cannot_give_back_the_one_that_another_holds() {
    for at in 0..20 {
        let store = MemoryStore::new();
        let approvals = Approvals::new(store.clone());
        let (bank, healthy) = reviewed(&approvals);
        start(&healthy, refund(10)).await.abort();
        approve(&approvals).await;

        let faulty = Approvals::new(faulty(&store, Trouble::Refuse, at));
        let unlucky = bank.behind(ApprovalLayer::new(faulty, review));
        bank.next_call(Fault::Hang);
        // With no pause between them, the first one's clean-up runs after the second has begun.
        let both = async {
            let _ = unlucky.oneshot(refund(10)).await;
            healthy.clone().oneshot(refund(10)).await
        };
        let third = async {
            sleep(SECOND).await;
            timeout(MINUTE, healthy.clone().oneshot(refund(10))).await
        };
        let _ = tokio::join!(timeout(MINUTE, both), third);
        assert_eq!(bank.books().len(), 1, "at {at}");
    }
}
