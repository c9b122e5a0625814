//! What the earlier goes at a run have sent.
//!
//! A step's checkpoint may be lost after its success. The ledger can by then hold another call's try
//! under the step's key, so the step goes by its own note.

use std::collections::HashMap;

use serde_json::Value;
use tokio::sync::OnceCell;
use tower_idempotent::LedgerError;
use tower_state_store::{Key, Record, Store, records::decode};

use crate::{
    journal::{Note, Success},
    lease::Lease,
    store::STEPS,
};

/// Reads from a step's stored request the number of the checkpoint that sent it.
pub(crate) type CheckpointOf = fn(&Value) -> Option<u64>;

/// By checkpoint, the note of its last try. They are listed once, when a resumed run first needs one.
#[derive(Default)]
pub(crate) struct EarlierTries(OnceCell<HashMap<u64, Key>>);

impl EarlierTries {
    pub(crate) async fn success(
        &self,
        lease: &Lease,
        checkpoint: u64,
        checkpoint_of: CheckpointOf,
    ) -> Result<Option<Success>, LedgerError> {
        if lease.opened.goes == 1 {
            return Ok(None);
        }
        let tries = self.0.get_or_try_init(|| list(lease, checkpoint_of));
        let Some(&key) = tries.await?.get(&checkpoint) else {
            return Ok(None);
        };
        Ok(match lease.store.records.get(key).await? {
            Some(stored) => lease.store.line(stored).await?.into_success(),
            None => None,
        })
    }
}

async fn list(
    lease: &Lease,
    checkpoint_of: CheckpointOf,
) -> Result<HashMap<u64, Key>, LedgerError> {
    let read = |stored: Record| async move {
        let note: Note = decode(&stored)?;
        Ok(checkpoint_of(&note.request).map(|checkpoint| (note.order(), checkpoint, stored.key)))
    };
    let mut notes = lease.store.each(&lease.id, STEPS, read).await?;
    notes.sort_unstable();
    let notes = notes.into_iter().flatten();
    Ok(notes
        .map(|(_, checkpoint, key)| (checkpoint, key))
        .collect())
}
