//! Which runs are remembered.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use hashbrown::HashTable;
use tokio::time::Instant;

use crate::{budget::Budgets, run::SharedRun};

/// A spent run that called this recently is in use, and never makes room for another.
const IN_USE: Duration = Duration::from_secs(5 * 60);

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
            self.sweep(retention, now);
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

    /// Drops what has expired, then frees a quarter of the room, so that sweeps are rare.
    fn sweep(&mut self, retention: Retention, now: Instant) {
        self.swept = Some(now);
        self.entries
            .retain(|entry| !entry.is_idle_for(retention.idle_expiry, now));
        self.held = self.entries.iter().filter(|entry| entry.is_held()).count();
        if !self.is_full(retention) {
            return;
        }
        let mut candidates: Vec<_> = (self.entries.iter())
            .filter(|entry| !entry.is_held())
            .map(|entry| (entry.shared.is_spent(), entry.shared.last_used(), entry))
            .filter(|&(spent, used, _)| !spent || now - used >= IN_USE)
            .map(|(spent, used, entry)| (spent, used, Arc::as_ptr(&entry.shared)))
            .collect();
        candidates.sort_unstable();
        let keep = retention.max_runs - retention.max_runs.div_ceil(4);
        let excess = self.entries.len() - self.held - keep;
        let evicted: hashbrown::HashSet<_> = (candidates.into_iter().take(excess))
            .map(|(_, _, shared)| shared)
            .collect();
        self.entries
            .retain(|entry| !evicted.contains(&Arc::as_ptr(&entry.shared)));
        // A run that was let go during the sweep may have been evicted as well.
        self.held = self.held.min(self.entries.len());
    }
}
