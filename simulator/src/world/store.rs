//! One process's connection to the database, and what goes wrong on it.

use std::{
    fmt,
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::sleep;
use tower_harness::store::{
    Entry, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written,
};

use super::{Life, World, database::Database, turns::Rank};
use crate::setup::Feature;

/// No story needs nearly this many, so something is spinning.
const MOST_OPERATIONS: u32 = 100_000;

#[derive(Clone, Copy, Debug)]
enum Fault {
    FailsBeforeCommit,
    FailsAfterCommit,
    SlowToCommit,
    SlowToAnswer,
    /// Slow, though not enough for any one operation to time out.
    Crawls,
    FailsAndCommitsLater,
    CrashBeforeCommit,
    CrashAfterCommit,
    FreezeAfterCommit,
}

pub(super) struct Connection {
    pub(super) world: Arc<World>,
    /// `None` for the people's own connection, which has no faults.
    pub(super) life: Option<Arc<Life>>,
}

impl Connection {
    fn draw_fault(&self, what: &str, space: &str) -> Option<(Fault, Duration)> {
        use Fault::*;
        let (life, world) = (self.life.as_ref()?, &self.world);
        let mut state = world.state();
        let fault = if state.is_calm {
            return None;
        } else if state.slow_operations > 0 {
            state.slow_operations -= 1;
            Crawls
        } else if world.setup.has(Feature::SlowStore) && state.dice.percent(4) {
            state.slow_operations = 8;
            Crawls
        } else if state.dice.percent(world.setup.store_faults) {
            let faults = [
                FailsBeforeCommit,
                FailsAfterCommit,
                SlowToCommit,
                SlowToAnswer,
            ];
            let fault = state.dice.pick(&faults);
            state
                .dice
                .pick(&[fault, fault, fault, fault, FailsAndCommitsLater])
        } else if world.setup.has(Feature::Crashes) && state.dice.percent(2) {
            state.dice.pick(&[CrashBeforeCommit, CrashAfterCommit])
        } else if world.setup.has(Feature::Freezes) && state.dice.percent(3) {
            FreezeAfterCommit
        } else {
            return None;
        };
        let now = state.tell(|| format!("  store: {life}'s {what} in {space:?}: {fault:?}"));
        let is_plain = matches!(fault, FailsBeforeCommit | FailsAfterCommit);
        state.history.store_faults.push((now, is_plain));
        let delays: &[u64] = match fault {
            Crawls => &[4, 8],
            FreezeAfterCommit => &[4, 4, 20, 50, 100],
            _ => &[1, 8, 8, 40],
        };
        Some((fault, state.dice.seconds(delays)))
    }

    fn ask<T: Send + 'static>(
        &self,
        what: &'static str,
        space: &'static str,
        rank: Rank,
        operation: impl FnOnce(&mut Database, SystemTime) -> T + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let world = self.world.clone();
        let commit = move || {
            let mut state = world.state();
            let now = state.clock.calendar();
            let answer = operation(&mut state.database, now);
            if what == "write" {
                world.store_changed.notify_waiters();
                state.writes += 1;
            }
            answer
        };
        StoreFuture::new(async move {
            let rank = self.begin(rank).await;
            self.travel(rank).await;
            let failure = || Err(StoreError::backend("the connection was reset"));
            let answer = match self.draw_fault(what, space) {
                None => Ok(commit()),
                Some((Fault::FailsBeforeCommit, _)) => failure(),
                Some((Fault::FailsAfterCommit, _)) => {
                    commit();
                    failure()
                }
                Some((Fault::SlowToCommit | Fault::Crawls, delay)) => {
                    sleep(delay).await;
                    self.world.turns.wait(rank).await;
                    Ok(commit())
                }
                Some((Fault::SlowToAnswer, delay)) => {
                    let answer = commit();
                    sleep(delay).await;
                    self.world.turns.wait(rank).await;
                    Ok(answer)
                }
                Some((Fault::FreezeAfterCommit, time)) => {
                    let answer = commit();
                    (self.life.iter()).for_each(|life| life.freeze(&self.world, time));
                    Ok(answer)
                }
                Some((Fault::FailsAndCommitsLater, delay)) => {
                    tokio::spawn(async move {
                        sleep(delay).await;
                        commit();
                    });
                    failure()
                }
                Some((fault @ (Fault::CrashBeforeCommit | Fault::CrashAfterCommit), _)) => {
                    if matches!(fault, Fault::CrashAfterCommit) {
                        commit();
                    }
                    self.life.iter().for_each(|life| life.end(&self.world));
                    failure()
                }
            };
            self.travel(rank).await;
            self.world.turns.wait(rank).await;
            self.hang_if_dead().await;
            answer
        })
    }

    /// Waits for an operation's first turn, and gives its rank from then on.
    async fn begin(&self, rank: Rank) -> Rank {
        self.world.turns.wait(rank).await;
        let number = {
            let mut state = self.world.state();
            state.operations += 1;
            if state.operations == MOST_OPERATIONS {
                let details = "the store is asked without end".to_owned();
                state.history.mishaps.push(("stuck/spinning", details));
            }
            state.operations
        };
        match number < MOST_OPERATIONS {
            true => Rank::Operation(number),
            false => pending().await,
        }
    }

    /// The way to the database or back, which now and then takes long enough to be overtaken.
    async fn travel(&self, rank: Rank) {
        let is_slow = self.world.state().dice.percent(15);
        if is_slow {
            sleep(Duration::from_millis(1)).await;
            self.world.turns.wait(rank).await;
        }
        self.hang_if_dead().await;
    }

    /// So that no destructor or background task of a dead or frozen process can tidy up for it.
    async fn hang_if_dead(&self) {
        if let Some(life) = &self.life {
            life.wait_if_frozen().await;
            life.hang_if_ended().await;
        }
    }

    fn write(&self, key: Key, expected: Option<Version>, entry: Entry) -> StoreFuture<'_, Written> {
        self.ask(
            "write",
            key.space,
            self.world.turns.rank_of(key),
            move |database, now| database.write(key, expected, entry, now),
        )
    }
}

impl Store for Connection {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, None, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, Some(expected), entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.ask(
            "read",
            key.space,
            self.world.turns.rank_of(key),
            move |database, now| database.get(key, now),
        )
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.ask(
            "listing",
            query.space,
            Rank::Listing,
            move |database, now| database.list(&query, now),
        )
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.ask("sweep", "any", Rank::Listing, move |database, now| {
            database.expire(limit, now)
        })
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
