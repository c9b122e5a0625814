//! Short ways to write and read records.

use std::time::Duration;

use tower_state_store::{Entry, Key, Store, StoreError, Written};

pub(crate) fn key(id: u128) -> Key {
    let (space, group) = ("test", 1);
    Key { space, group, id }
}

pub(crate) fn entry(body: &str) -> Entry {
    Entry::new(1, body.into())
}

pub(crate) async fn put(store: &dyn Store, id: u128, body: &str) -> Result<(), StoreError> {
    let written = store.insert(key(id), entry(body)).await?;
    assert!(matches!(written, Written::Stored { .. }), "{written:?}");
    Ok(())
}

pub(crate) async fn body(store: &dyn Store, id: u128) -> Option<String> {
    let record = store.get(key(id)).await.unwrap();
    record.map(|record| record.entry.body)
}

/// Queues every insert before any is awaited, so that they meet in a group.
pub(crate) async fn put_all(
    store: &dyn Store,
    entries: impl IntoIterator<Item = Entry>,
) -> Vec<Result<Written, StoreError>> {
    let inserts = (0..)
        .zip(entries)
        .map(|(id, entry)| store.insert(key(id), entry));
    futures_util::future::join_all(inserts).await
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("after a minute, still not so: {what}");
}
