//! What an adapter must remember across a framework's pause, such as the request that it showed.

use std::time::Duration;

use tower_classify::Fingerprint;
use tower_harness::store::{Key, Store, StoreError, records};

/// As long as the history of approvals.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);

pub(crate) async fn write(store: &dyn Store, name: &str, note: &str) -> Result<(), StoreError> {
    let entry = || records::encode(&note).expires_in(KEPT_FOR);
    records::update(store, key(name)?, |_| Ok((Some(entry()), ()))).await
}

pub(crate) async fn read(store: &dyn Store, name: &str) -> Result<Option<String>, StoreError> {
    let record = store.get(key(name)?).await?;
    record.as_ref().map(records::decode).transpose()
}

fn key(name: &str) -> Result<Key, StoreError> {
    let hash = Fingerprint::of(&name).map_err(StoreError::backend)?;
    Ok(Key {
        space: "adapter-note",
        group: hash.to_u64(),
        id: hash.to_u128(),
    })
}
