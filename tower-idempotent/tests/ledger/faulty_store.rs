//! A store that fails on cue, and what the ledger does about it.

use std::{collections::VecDeque, future::pending, sync::Arc};

use parking_lot::Mutex;
use tokio::time::sleep;
use tower_classify::{Class, Code};
use tower_idempotent::Ledger;
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreError, StoreFuture, Version, Written,
};

use crate::payments::*;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    Works,
    Fails,
    CommitsButFails,
    CommitsButHangs,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FaultyStore {
    pub(crate) sound: MemoryStore,
    writes: Arc<Mutex<VecDeque<Write>>>,
}

impl FaultyStore {
    pub(crate) fn with(self, writes: impl IntoIterator<Item = Write>) -> Self {
        *self.writes.lock() = writes.into_iter().collect();
        self
    }

    fn write<'a>(
        &self,
        write: impl FnOnce() -> StoreFuture<'a, Written>,
    ) -> StoreFuture<'a, Written> {
        let down = || StoreFuture::ready(Err(StoreError::backend("down")));
        match self.writes.lock().pop_front().unwrap_or(Write::Works) {
            Write::Works => write(),
            Write::Fails => down(),
            Write::CommitsButFails => {
                drop(write());
                down()
            }
            Write::CommitsButHangs => {
                drop(write());
                StoreFuture::new(pending())
            }
        }
    }
}

impl Store for FaultyStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(|| self.sound.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(|| self.sound.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.sound.get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.sound.list(query)
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.sound.expire(limit)
    }
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_claim_sends_nothing_and_is_given_back() {
    for fault in [Write::Fails, Write::CommitsButFails, Write::CommitsButHangs] {
        let payments = Payments::default();
        let stack = payments.behind(layer(&Ledger::new(FaultyStore::default().with([fault]))));

        let failure = call(&stack, refund(7, 10)).await.unwrap_err();
        assert_eq!(
            (failure.code(), failure.class()),
            (Code::StoreUnavailable, Class::Retryable)
        );
        assert!(payments.requests().is_empty());

        assert!(!call(&stack, refund(7, 10)).await.unwrap().replayed);
        assert_eq!(payments.effects().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_on_a_full_store() {
    let payments = Payments::default();
    let stack = payments.behind(layer(&Ledger::new(MemoryStore::with_capacity(1))));
    call(&stack, refund(1, 10)).await.unwrap();
    assert_eq!(code_of(&stack, refund(2, 10)).await, Code::StoreUnavailable);
    assert!(call(&stack, refund(1, 10)).await.unwrap().replayed);
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_success_survives_a_failed_write_and_is_recorded_later() {
    for fault in [Write::Fails, Write::CommitsButFails, Write::CommitsButHangs] {
        let store = FaultyStore::default().with([Write::Works, fault, Write::Fails, Write::Fails]);
        let payments = Payments::default();
        let stack = payments.behind(layer(&Ledger::new(store)));

        assert_eq!(call(&stack, refund(7, 10)).await.unwrap().number, 1);
        sleep(secs(5)).await;
        assert!(call(&stack, refund(7, 10)).await.unwrap().replayed);
        assert_eq!(payments.effects().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_that_is_never_recorded_is_never_repeated() {
    let store =
        FaultyStore::default().with([Write::Works].into_iter().chain([Write::Fails; 80 + 1]));
    let payments = Payments::default();
    let stack = payments.behind(layer(&Ledger::new(store)));

    call(&stack, refund(7, 10)).await.unwrap();
    sleep(DAY).await;
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::OutcomeUnknown);
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_owner_knows_a_renewal_whose_answer_was_lost() {
    let store = FaultyStore::default().with([Write::Works, Write::CommitsButFails]);
    let payments = Payments::default().with([Fault::CommitAfter(secs(100))]);
    let stack = payments.behind(layer(&Ledger::new(store)).recover(payments.status_check()));

    call(&stack, refund(7, 10)).await.unwrap();
    assert!(call(&stack, refund(7, 10)).await.unwrap().replayed);
}

#[tokio::test(start_paused = true)]
async fn an_owner_cut_off_from_the_store_stops_before_a_check_can_overrule_it() {
    let store = FaultyStore::default().with([Write::Works].into_iter().chain([Write::Fails; 999]));
    let payments = Payments::default().with([Fault::CommitAfter(secs(100))]);
    let stack_on = |ledger| {
        payments.behind(layer(&ledger).recover(payments.status_check().settling_time(secs(1))))
    };
    let (cut_off, other) = (
        stack_on(Ledger::new(store.clone())),
        stack_on(Ledger::new(store.sound)),
    );

    let _owner = start(&cut_off, refund(7, 10)).await;
    sleep(secs(32)).await;
    call(&other, refund(7, 10)).await.unwrap();
    sleep(secs(100)).await;
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_newer_record_never_runs() {
    for entry in [Entry::new(1, "{".into()), Entry::new(2, "{}".into())] {
        let store = MemoryStore::new();
        let ledger = Ledger::new(store.clone());
        let id = ledger.id_of(intent(&refund(7, 10))).unwrap();
        let _ = store
            .insert(Key::parse("ledger", &id).unwrap(), entry)
            .await
            .unwrap();

        let payments = Payments::default();
        let stack = payments.behind(layer(&ledger));
        assert_eq!(code_of(&stack, refund(7, 10)).await, Code::OutcomeUnknown);
        assert!(payments.requests().is_empty());
    }
}
