//! A record in PostgreSQL's types.

use tokio_postgres::Row;
use uuid::Uuid;

use crate::{
    Key, Record,
    durable::{self, Fault},
};

/// What [`record`] reads. The time of the reading must follow.
pub(super) const COLUMNS: &str =
    "group_id, id, version, format, body, tag, created_at, written_at, expires_at";

/// The index of the time that follows [`COLUMNS`].
pub(super) const CLOCK: usize = 9;

/// Moves a group into the range of `bigint`, and keeps the order.
pub(super) fn group_id(group: u64) -> i64 {
    group.cast_signed() ^ i64::MIN
}

pub(super) fn id(key: &Key) -> Uuid {
    Uuid::from_u128(key.id)
}

/// `None` for a row of nulls.
pub(super) fn record(row: &Row, space: &'static str) -> Result<Option<Record>, Fault> {
    let Some(group_id) = row.try_get::<_, Option<i64>>(0)? else {
        return Ok(None);
    };
    let key = Key {
        space,
        group: (group_id ^ i64::MIN).cast_unsigned(),
        id: row.try_get::<_, Uuid>(1)?.as_u128(),
    };
    let held = durable::Row {
        key,
        version: row.try_get(2)?,
        format: row.try_get(3)?,
        body: row.try_get(4)?,
        tag: row.try_get(5)?,
        created_at: row.try_get(6)?,
        written_at: row.try_get(7)?,
        expires_at: row.try_get(8)?,
    };
    Ok(Some(held.into_record(row.try_get(CLOCK)?)))
}
