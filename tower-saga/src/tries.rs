//! The ledger holds only an action's latest try, so a success is copied to its note before another.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tower_idempotent::LedgerError;
use tower_state_store::{
    Key, Record,
    records::{MAX_PAGE, decode},
};

use crate::{
    RunId,
    journal::Note,
    store::{RunStore, STEPS},
};

/// By step, the notes that may yet have a success to keep. It spares reading every note each time.
#[derive(Default)]
pub(crate) struct UnkeptTries(Mutex<HashMap<String, Notes>>);

#[derive(Default)]
struct Notes {
    keys: HashSet<Key>,
    /// Whether those that were already in the store have been added.
    is_complete: bool,
}

impl UnkeptTries {
    /// Call this once the note is stored. Until a step is first asked about, it is left to be found.
    pub(crate) fn add(&self, name: &str, key: Key) {
        if let Some(notes) = self.0.lock().get_mut(name) {
            notes.keys.insert(key);
        }
    }

    /// Copies the results of the run's steps called `name` out of the ledger.
    pub(crate) async fn keep(
        &self,
        store: &RunStore,
        id: &RunId,
        name: &str,
    ) -> Result<(), LedgerError> {
        if !self.of(name, |notes| notes.is_complete) {
            let add = |stored: Record| async move {
                if decode::<Note>(&stored)?.is_unkept_try_at(name) {
                    self.add(name, stored.key);
                }
                Ok(())
            };
            store.each(id, STEPS, add).await?;
            self.of(name, |notes| notes.is_complete = true);
        }
        let keep = |key: Key| async move {
            if store.keep_success(key).await? {
                self.of(name, |notes| notes.keys.remove(&key));
            }
            Ok::<_, LedgerError>(())
        };
        let keys = self.of(name, |notes| Vec::from_iter(notes.keys.iter().copied()));
        for page in keys.chunks(MAX_PAGE) {
            try_join_all(page.iter().copied().map(keep)).await?;
        }
        Ok(())
    }

    fn of<T>(&self, name: &str, read: impl FnOnce(&mut Notes) -> T) -> T {
        read(self.0.lock().entry(name.to_owned()).or_default())
    }
}
