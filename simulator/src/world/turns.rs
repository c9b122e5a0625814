//! Lets operations on the store go on one at a time, in an order that a seed fixes.
//!
//! Some keys are random, and the harness starts work on a listing's records together, in the order
//! of their keys. If the operations met their faults in that order, no seed would replay.

use std::{collections::BTreeMap, mem, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::yield_now,
};
use tower_harness::store::Key;

/// Among those that wait at once, the lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// An operation under way, by when it began.
    Operation(u32),
    /// A new one, by when its key was first used.
    Key(usize),
    Listing,
}

#[derive(Default)]
pub(super) struct Turns {
    keys: Mutex<BTreeMap<Key, usize>>,
    waiting: Mutex<Vec<(Rank, oneshot::Sender<()>)>>,
    arrival: Notify,
}

impl Turns {
    pub(super) fn start() -> Arc<Self> {
        let turns = Arc::new(Self::default());
        tokio::spawn(turns.clone().give_turns());
        turns
    }

    pub(super) fn rank_of(&self, key: Key) -> Rank {
        let mut keys = self.keys.lock();
        let next = keys.len();
        Rank::Key(*keys.entry(key).or_insert(next))
    }

    pub(super) async fn wait(&self, rank: Rank) {
        let (turn, given) = oneshot::channel();
        self.waiting.lock().push((rank, turn));
        self.arrival.notify_one();
        given.await.expect("every turn is given");
    }

    async fn give_turns(self: Arc<Self>) {
        loop {
            self.arrival.notified().await;
            let mut waiting = mem::take(&mut *self.waiting.lock());
            waiting.sort_by_key(|(rank, _)| *rank);
            for (_, turn) in waiting {
                if turn.send(()).is_ok() {
                    yield_now().await;
                }
            }
        }
    }
}
