//! The ledger holds only an action's latest try, so a success is copied to its note before another.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tower_classify::Failure;
use tower_idempotent::LedgerError;
use tower_state_store::{Key, Record};

use crate::{
    Saga,
    journal::Note,
    records::{MAX_PAGE, STEPS, decode},
};

/// By step, the notes that may yet have a success to keep. It spares reading every note each time.
#[derive(Default)]
pub(crate) struct Unkept(Mutex<HashMap<String, Notes>>);

#[derive(Default)]
struct Notes {
    keys: HashSet<Key>,
    /// Whether those that were already in the store have been added.
    is_complete: bool,
}

impl Unkept {
    /// Call this once the note is stored. Until a step is first asked about, it is left to be found.
    pub(crate) fn add(&self, name: &str, key: Key) {
        if let Some(notes) = self.0.lock().get_mut(name) {
            notes.keys.insert(key);
        }
    }

    fn of<T>(&self, name: &str, read: impl FnOnce(&mut Notes) -> T) -> T {
        read(self.0.lock().entry(name.to_owned()).or_default())
    }
}

impl Saga {
    /// Copies the results of the run's steps called `name` out of the ledger, which forgets a try
    /// once its action is [reopened](tower_idempotent::Ledger::reopened_by) and sent again.
    ///
    /// [`StepLayer`](crate::StepLayer) does this. A stack with its own
    /// [`Compensator`](crate::Compensator) calls it before and after each call that can be reopened.
    pub async fn keep_results(&self, name: &str) -> Result<(), Failure> {
        let (sagas, unkept) = (self.sagas(), &self.0.unkept);
        self.check().await?;
        if !unkept.of(name, |notes| notes.is_complete) {
            let add = |stored: Record| async move {
                if decode::<Note>(&stored)?.is_unkept_try_at(name) {
                    unkept.add(name, stored.key);
                }
                Ok(())
            };
            sagas.each_page(self.id(), STEPS, add).await?;
            unkept.of(name, |notes| notes.is_complete = true);
        }
        let keep = |key: Key| async move {
            if sagas.keep_success(key).await? {
                unkept.of(name, |notes| notes.keys.remove(&key));
            }
            Ok::<_, LedgerError>(())
        };
        let keys = unkept.of(name, |notes| Vec::from_iter(notes.keys.iter().copied()));
        for page in keys.chunks(MAX_PAGE) {
            try_join_all(page.iter().copied().map(keep)).await?;
        }
        Ok(())
    }
}
