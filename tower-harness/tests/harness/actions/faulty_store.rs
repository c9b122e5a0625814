//! A store that is slow, fails, has its calendar stepped, or loses the processes that use it.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreError, StoreFuture, Version, Written,
    records::put,
};

/// What goes wrong with writes. A number counts those that pass first.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Refuse(usize),
    /// The write is committed, and then reported as failed.
    LoseAnswer(usize),
    /// Every write from that one on is refused.
    Outage(usize),
    /// The write is never answered, and is committed after this long, even if its process has died.
    CommitLate(usize, Duration),
}

impl Fault {
    pub(super) const KINDS: [fn(usize) -> Self; 3] = [Self::Refuse, Self::LoseAnswer, Self::Outage];
}

/// What the store has been asked, and how many records it has listed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) operations: usize,
    pub(super) rows: usize,
}

#[derive(Debug, Default)]
struct Conditions {
    load: Load,
    delay: Duration,
    fault: Option<Fault>,
    /// After so many operations, the next one's process is cut off for this long.
    freeze: Option<(usize, Duration)>,
    writes: usize,
    struck: bool,
    /// From this moment on, the calendar is off by so many hours.
    steps: Vec<(SystemTime, i32)>,
    kills: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FaultyStore {
    records: MemoryStore,
    conditions: Arc<Mutex<Conditions>>,
    /// The kills before this handle was made. One more cuts it off.
    born: u32,
    thaws: Arc<Mutex<Option<Instant>>>,
}

impl FaultyStore {
    pub(super) fn connect(&self) -> Self {
        let born = self.conditions.lock().kills;
        Self {
            born,
            thaws: Arc::default(),
            ..self.clone()
        }
    }

    /// Cuts off every handle so far, so that no destructor or task can tidy up after a crash.
    pub(super) fn kill_processes(&self) {
        self.conditions.lock().kills += 1;
    }

    /// The load since this was last called.
    pub(super) fn take_load(&self) -> Load {
        std::mem::take(&mut self.conditions.lock().load)
    }

    pub(crate) fn delay(&self, each_operation: Duration) {
        self.conditions.lock().delay = each_operation;
    }

    pub(super) fn inject(&self, fault: Fault) {
        let mut conditions = self.conditions.lock();
        (conditions.fault, conditions.writes) = (Some(fault), 0);
    }

    /// Lets so many operations pass, and holds up all those of the next one's process for `time`.
    pub(super) fn freeze_after(&self, operations: usize, time: Duration) {
        let mut conditions = self.conditions.lock();
        conditions.freeze = Some((conditions.load.operations + operations, time));
    }

    /// Ends the fault, and says whether it struck.
    pub(super) fn mend(&self) -> bool {
        let mut conditions = self.conditions.lock();
        (conditions.fault, conditions.freeze) = (None, None);
        std::mem::take(&mut conditions.struck)
    }

    pub(super) async fn step_calendar(&self, hours: i32) {
        // Earlier writes must not share the step's moment.
        sleep(Duration::from_millis(1)).await;
        let key = Key {
            space: "clock",
            group: 0,
            id: self.conditions.lock().steps.len() as u128,
        };
        let probe = self.records.insert(key, Entry::new(1, String::new())).await;
        let Ok(Written::Stored { at }) = probe else {
            panic!("each step has a key of its own");
        };
        self.conditions.lock().steps.push((at, hours));
    }

    fn on_calendar(&self, time: SystemTime) -> SystemTime {
        let steps = &self.conditions.lock().steps;
        let taken = steps.iter().filter(|(at, _)| time >= *at);
        let hours: i32 = taken.map(|(_, hours)| hours).sum();
        let by = Duration::from_secs(3600) * hours.unsigned_abs();
        if hours < 0 { time - by } else { time + by }
    }

    fn dated(&self, mut record: Record) -> Record {
        for time in [
            &mut record.created_at,
            &mut record.written_at,
            &mut record.read_at,
        ] {
            *time = self.on_calendar(*time);
        }
        record
    }

    /// Says until when the operation is held up.
    fn count_operation(&self) -> Option<Instant> {
        let (mut conditions, mut thaws) = (self.conditions.lock(), self.thaws.lock());
        let before = conditions.load.operations;
        conditions.load.operations += 1;
        if let Some((_, time)) = conditions.freeze.take_if(|(at, _)| *at == before) {
            (*thaws, conditions.struck) = (Some(Instant::now() + time), true);
        }
        thaws.filter(|&thaws| thaws > Instant::now())
    }

    async fn reach(&self) {
        if let Some(thaws) = self.count_operation() {
            sleep_until(thaws).await;
        }
        let delay = self.conditions.lock().delay;
        if !delay.is_zero() {
            sleep(delay).await;
        }
        if self.conditions.lock().kills != self.born {
            pending().await
        }
    }

    fn next_fault(&self) -> Option<Fault> {
        let mut conditions = self.conditions.lock();
        let before = conditions.writes;
        conditions.writes += 1;
        let fault = conditions.fault.filter(|fault| match *fault {
            Fault::Refuse(passing) | Fault::LoseAnswer(passing) | Fault::CommitLate(passing, _) => {
                before == passing
            }
            Fault::Outage(passing) => before >= passing,
        });
        conditions.struck |= fault.is_some();
        fault
    }

    fn write(&self, key: Key, expected: Option<Version>, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::new(async move {
            self.reach().await;
            let fault = self.next_fault();
            if let Some(Fault::Refuse(_) | Fault::Outage(_)) = fault {
                return Err(StoreError::backend("the write was refused"));
            }
            if let Some(Fault::CommitLate(_, time)) = fault {
                let records = self.records.clone();
                tokio::spawn(async move {
                    sleep(time).await;
                    put(&records, key, expected, entry).await
                });
                return pending().await;
            }
            match put(&self.records, key, expected, entry).await? {
                _ if fault.is_some() => Err(StoreError::backend("the answer was lost")),
                Written::Stored { at } => Ok(Written::Stored {
                    at: self.on_calendar(at),
                }),
                Written::Refused(found) => {
                    Ok(Written::Refused(found.map(|it| Box::new(self.dated(*it)))))
                }
            }
        })
    }
}

impl Store for FaultyStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, None, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.write(key, Some(expected), entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        StoreFuture::new(async move {
            self.reach().await;
            Ok(self.records.get(key).await?.map(|it| self.dated(it)))
        })
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        StoreFuture::new(async move {
            self.reach().await;
            let records = self.records.list(query).await?;
            self.conditions.lock().load.rows += records.len();
            Ok(records.into_iter().map(|it| self.dated(it)).collect())
        })
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.records.expire(limit)
    }
}
