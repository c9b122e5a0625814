//! Checks that a [`Store`] keeps the promises that the ledger and approvals rest on.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! # use tower_state_store::MemoryStore as MyStore;
//! let store = MyStore::new();
//! tower_state_store::conformance::check(&store, &store.clone()).await;
//! # }
//! ```

mod expiry;
mod listing;
mod races;
mod writes;

use std::time::SystemTime;

use crate::{Entry, Key, Record, Store, StoreFuture, Written};

const SPACE: &str = "conformance";

/// Runs every check, and panics at the first promise that is broken.
///
/// `a` and `b` are two handles on one empty store. Open them separately where the store allows it,
/// so that they race as two processes would. The checks sleep on tokio's clock, for about a second.
pub async fn check(a: &dyn Store, b: &dyn Store) {
    listing::pages_follow_the_filter(a, b).await;
    listing::a_listing_follows_changes(a).await;
    writes::only_the_first_insert_is_stored(a, b).await;
    writes::a_swap_needs_the_current_version(a, b).await;
    writes::entries_come_back_whole(a, b).await;
    writes::a_bad_entry_fails_alone(a).await;
    expiry::a_zero_ttl_deletes(a, b).await;
    expiry::an_expired_record_is_absent(a, b).await;
    races::each_write_of_a_burst_gets_its_own_answer(a).await;
    races::one_insert_wins(a, b).await;
    races::no_update_is_lost(a, b).await;
    races::crossing_writes_all_finish(a, b).await;
}

fn key(group: u64, id: u128) -> Key {
    let space = SPACE;
    Key { space, group, id }
}

fn entry(body: impl ToString) -> Entry {
    Entry::new(1, body.to_string())
}

async fn stored(write: StoreFuture<'_, Written>) -> SystemTime {
    match write.await.expect("a write failed") {
        Written::Stored { at } => at,
        Written::Refused(held) => panic!("a write whose condition held was refused: {held:?}"),
    }
}

/// The entry that was in the way.
async fn refused(write: StoreFuture<'_, Written>) -> Option<Entry> {
    match write.await.expect("a write failed") {
        Written::Stored { .. } => panic!("a write whose condition did not hold was stored"),
        Written::Refused(held) => held.map(|record| record.entry),
    }
}

async fn read(store: &dyn Store, key: Key) -> Option<Record> {
    store.get(key).await.expect("a read failed")
}

async fn held(store: &dyn Store, key: Key) -> Option<Entry> {
    read(store, key).await.map(|record| record.entry)
}
