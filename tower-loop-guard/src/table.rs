//! Which runs are remembered.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use hashbrown::{HashMap, HashSet, HashTable};
use tokio::time::Instant;

use crate::{budget::Budgets, run::SharedRun};

/// A spent run that called this recently is in use, and makes room only for a caller who has fewer.
const IN_USE: Duration = Duration::from_secs(5 * 60);
/// How long a caller for whom a sweep found little room waits for the next, since each reads every run.
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub(crate) max_runs: usize,
    pub(crate) idle_expiry: Duration,
}

/// A caller, and a run id if there is one.
pub(crate) type RunName<'a> = (&'a str, Option<&'a str>);

#[derive(Default)]
pub(crate) struct RunTable {
    entries: HashTable<NamedRun>,
    hasher: RandomState,
    /// Runs that were held at the last sweep. Their holders bound them, so they take no room.
    held: usize,
    swept: Option<Instant>,
    /// The callers that wait for their next sweep, and since when.
    crowded: Vec<(Box<str>, Instant)>,
}

struct NamedRun {
    caller: Box<str>,
    run: Option<Box<str>>,
    shared: Arc<SharedRun>,
}

impl NamedRun {
    fn name(&self) -> RunName<'_> {
        (&self.caller, self.run.as_deref())
    }

    /// Whether a handle or a call in flight refers to the run.
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    fn is_idle_for(&self, time: Duration, now: Instant) -> bool {
        !self.is_held() && now - self.shared.last_used() >= time
    }
}

impl RunTable {
    /// Finds or starts a run. `None` means that there is no room.
    pub(crate) fn open(
        &mut self,
        name: RunName<'_>,
        budgets: &Arc<Budgets>,
        retention: Retention,
        now: Instant,
    ) -> Option<Arc<SharedRun>> {
        let hash = self.hasher.hash_one(name);
        if let Some(entry) = self.entries.find_mut(hash, |entry| entry.name() == name) {
            if entry.is_idle_for(retention.idle_expiry, now) {
                entry.shared = Arc::new(SharedRun::new(now, budgets));
            }
            entry.shared.touch(now, budgets);
            return Some(entry.shared.clone());
        }
        let is_due = now - *self.swept.get_or_insert(now) >= retention.idle_expiry;
        if is_due || self.is_full(retention) {
            self.crowded.retain(|&(_, since)| now - since < SWEEP_PAUSE);
            if !self.crowded.iter().any(|(caller, _)| **caller == *name.0) {
                self.sweep(name.0, retention, now);
            }
            if self.is_full(retention) {
                return None;
            }
        }
        let shared = Arc::new(SharedRun::new(now, budgets));
        let entry = NamedRun {
            caller: name.0.into(),
            run: name.1.map(Into::into),
            shared: shared.clone(),
        };
        self.entries
            .insert_unique(hash, entry, |entry| self.hasher.hash_one(entry.name()));
        Some(shared)
    }

    fn is_full(&self, retention: Retention) -> bool {
        self.entries.len() - self.held >= retention.max_runs
    }

    fn is_crowded(&self, retention: Retention) -> bool {
        self.entries.len() - self.held >= retention.max_runs - retention.max_runs / 8
    }

    /// Drops what has expired, then frees a quarter of the room, so that sweeps are rare.
    fn sweep(&mut self, asker: &str, retention: Retention, now: Instant) {
        self.swept = Some(now);
        self.entries
            .retain(|entry| !entry.is_idle_for(retention.idle_expiry, now));
        self.held = self.entries.iter().filter(|entry| entry.is_held()).count();
        if !self.is_full(retention) {
            return;
        }
        let (excess, asker_has) = self.excess(asker, retention);
        let (in_use, spare): (Vec<_>, Vec<_>) =
            (excess.into_iter()).partition(|run| run.is_spent && now - run.last_used < IN_USE);
        self.evict(spare);
        // Or else one caller's spent runs would lock all the others out.
        if self.is_crowded(retention) {
            self.evict(in_use.into_iter().filter(|run| run.rank > asker_has + 1));
        }
        if self.is_crowded(retention) {
            self.crowded.push((asker.into(), now));
        }
    }

    /// The runs that are over three quarters of the room, and how many `asker` has. Those of the
    /// callers who have the most come first, so that no caller's flood pushes out another's few.
    fn excess(&self, asker: &str, retention: Retention) -> (Vec<Candidate>, usize) {
        let mut by_caller = HashMap::<&str, Vec<Candidate>>::new();
        for entry in self.entries.iter().filter(|entry| !entry.is_held()) {
            by_caller.entry(&entry.caller).or_default().push(Candidate {
                rank: 0,
                is_spent: entry.shared.is_spent(),
                last_used: entry.shared.last_used(),
                address: Arc::as_ptr(&entry.shared),
            });
        }
        let asker_has = by_caller.get(asker).map_or(0, Vec::len);
        let mut all = Vec::with_capacity(self.entries.len());
        for mut runs in by_caller.into_values() {
            runs.sort_unstable_by_key(|run| Reverse((run.is_spent, run.last_used)));
            let ranked = runs.into_iter().zip(1..);
            all.extend(ranked.map(|(run, rank)| Candidate { rank, ..run }));
        }
        all.sort_unstable_by_key(|run| (Reverse(run.rank), run.is_spent, run.last_used));
        let keep = retention.max_runs - retention.max_runs.div_ceil(4);
        all.truncate(self.entries.len() - self.held - keep);
        (all, asker_has)
    }

    fn evict(&mut self, runs: impl IntoIterator<Item = Candidate>) {
        let evicted: HashSet<_> = runs.into_iter().map(|run| run.address).collect();
        self.entries
            .retain(|entry| !evicted.contains(&Arc::as_ptr(&entry.shared)));
        // A run that was let go during the sweep may have been evicted as well.
        self.held = self.held.min(self.entries.len());
    }
}

/// A run that could make room.
struct Candidate {
    /// Its place among its caller's runs, from the one most worth keeping.
    rank: usize,
    is_spent: bool,
    last_used: Instant,
    address: *const SharedRun,
}
