//! What the ledger, the approvals and the sagas all do with a store: JSON bodies, changing a record
//! that others may change too, and paging.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Cursor, Entry, Filter, Key, Query, Record, Store, StoreError, StoreFuture, Version, Written,
};

/// The format of the bodies that this release writes, and the newest that it reads.
pub const FORMAT: u16 = 2;
/// The most records that a caller should ask for at once.
pub const MAX_PAGE: usize = 1000;
/// How often a write is tried on a record that keeps changing. Each round is lost to a write that
/// went through, so this is also how many writers can meet on one record.
pub const MAX_RACES: usize = 1000;

/// An entry with `body` as its JSON.
///
/// # Panics
///
/// If `body` has no JSON form. Turn a user's value into a `Value` or a `RawValue` first.
pub fn encode(body: &impl Serialize) -> Entry {
    let json = serde_json::to_string(body).expect("a record's body holds only JSON values");
    Entry::new(FORMAT, json)
}

/// The body of `record`.
pub fn decode<T: DeserializeOwned>(record: &Record) -> Result<T, StoreError> {
    // The parser's error may quote arguments, so it is left out.
    serde_json::from_str(record.body(FORMAT)?).map_err(|_| StoreError::Unreadable(record.key))
}

/// Stores `entry` in place of the version `over`, or where there is no record.
pub fn put(
    store: &dyn Store,
    key: Key,
    over: Option<Version>,
    entry: Entry,
) -> StoreFuture<'_, Written> {
    match over {
        Some(version) => store.swap(key, version, entry),
        None => store.insert(key, entry),
    }
}

/// Writes the entry that `change` makes of the record under `key`, if any, and gives the value that
/// came with it. If another writer comes first, `change` is asked again about what that one wrote.
pub async fn update<T, E: From<StoreError>>(
    store: &dyn Store,
    key: Key,
    change: impl FnMut(Option<&Record>) -> Result<(Option<Entry>, T), E>,
) -> Result<T, E> {
    update_from(store, key, store.get(key).await?, change).await
}

/// As [`update`], for a caller that has read the record, or expects that there is none.
pub async fn update_from<T, E: From<StoreError>>(
    store: &dyn Store,
    key: Key,
    mut current: Option<Record>,
    mut change: impl FnMut(Option<&Record>) -> Result<(Option<Entry>, T), E>,
) -> Result<T, E> {
    for _ in 0..MAX_RACES {
        let (entry, value) = change(current.as_ref())?;
        let Some(entry) = entry else {
            return Ok(value);
        };
        match put(store, key, current.map(|it| it.entry.version), entry).await? {
            Written::Stored { .. } => return Ok(value),
            Written::Refused(record) => current = record.map(|it| *it),
        }
    }
    Err(StoreError::backend("a record changed too often to be written").into())
}

/// Up to `limit` of what `read` makes of the records after `after`, and where the next page starts.
///
/// Only the last page is short. A damaged record is logged and skipped, so that it cannot hide the
/// rest.
pub async fn page<T>(
    store: &dyn Store,
    space: &'static str,
    filter: Filter,
    mut after: Option<Cursor>,
    limit: usize,
    read: impl Fn(&Record) -> Result<Option<T>, StoreError>,
) -> Result<(Vec<T>, Option<Cursor>), StoreError> {
    if let Some(cursor) = &mut after {
        cursor.key.space = space;
    }
    let (limit, mut items) = (limit.max(1), Vec::new());
    // The extra record tells whether another page follows.
    let mut batch = limit.saturating_add(1);
    loop {
        let query = Query {
            space,
            filter: filter.clone(),
            after,
            limit: batch,
        };
        let records = store.list(query).await?;
        for record in &records {
            if items.len() == limit {
                return Ok((items, after));
            }
            after = Some(record.into());
            match read(record) {
                Ok(item) => items.extend(item),
                Err(error @ StoreError::Unreadable(_)) => {
                    tracing::error!(%error, "skipped a record")
                }
                Err(error) => return Err(error),
            }
        }
        if records.len() < batch {
            return Ok((items, None));
        }
        batch = batch.max(64);
    }
}
