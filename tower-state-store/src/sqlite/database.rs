use std::{
    sync::LazyLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rusqlite::{Connection, Error, ErrorCode, ToSql, Transaction, TransactionBehavior, params};

use super::{connect::stored_format, listing::Listing};
use crate::{
    Key, Query, Record, StoreError, Written,
    durable::{Database, Fault, Reach, Row, Write, check_format},
};

/// What [`record`] reads.
const COLUMNS: &str = "id, version, format, body, tag, created_at, written_at, expires_at";

const INSERT: &str = "
    INSERT INTO tower_state (space, id, version, format, body, tag, created_at, written_at, expires_at)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?7 + ?8)
    ON CONFLICT (space, id) DO UPDATE
    SET version = ?3, format = ?4, body = ?5, tag = ?6, created_at = ?7, written_at = ?7, expires_at = ?7 + ?8
    WHERE expires_at <= ?7";

const SWAP: &str = "
    UPDATE tower_state
    SET version = ?3, format = ?4, body = ?5, tag = ?6, written_at = ?7, expires_at = ?7 + ?8
    WHERE space = ?1 AND id = ?2 AND version = ?9 AND (expires_at IS NULL OR expires_at > ?7)";

/// The row goes at once, so that it cannot come back if the clock is set back.
const DELETE: &str = "DELETE FROM tower_state WHERE space = ?1 AND id = ?2";

const EXPIRE: &str = "
    DELETE FROM tower_state
    WHERE rowid IN (SELECT rowid FROM tower_state WHERE expires_at <= ?1 LIMIT ?2)";

static GET: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT {COLUMNS} FROM tower_state
         WHERE space = ?1 AND id = ?2 AND (expires_at IS NULL OR expires_at > ?3)"
    )
});

/// Every method blocks, so it needs a thread of its own.
pub(super) struct Sqlite(pub(super) Connection);

impl Sqlite {
    fn begin_writing(&mut self) -> Result<Transaction<'_>, Fault> {
        let behavior = TransactionBehavior::Immediate;
        let transaction = self.0.transaction_with_behavior(behavior)?;
        // A newer release may have migrated the file since it was opened.
        check_format(stored_format(&transaction)?)?;
        Ok(transaction)
    }
}

impl Database for Sqlite {
    async fn commit(&mut self, writes: &[Write]) -> Result<Vec<Written>, Fault> {
        let transaction = self.begin_writing()?;
        let answers = writes.iter().map(|write| apply(&transaction, write));
        let answers = answers.collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(answers)
    }

    async fn get(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>, Fault> {
        let snapshot = self.0.transaction()?;
        keys.iter().map(|key| get(&snapshot, key, now())).collect()
    }

    async fn list(&mut self, query: &Query) -> Result<Vec<Record>, Fault> {
        let (listing, now) = (Listing::of(query), now());
        let mut statement = self.0.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM tower_state
             WHERE space = ?1 AND {} AND (expires_at IS NULL OR expires_at > ?5)
             ORDER BY {} LIMIT ?6",
            listing.condition, listing.order,
        ))?;
        let ([a, b], after) = (listing.texts, listing.time.map(micros));
        let rows = statement.query(params![query.space, a, b, after, now, listing.limit])?;
        rows.and_then(|row| record(row, query.space, now)).collect()
    }

    async fn expire(&mut self, limit: i64) -> Result<usize, Fault> {
        // Looking first spares an idle store the write lock.
        let any = "SELECT 1 FROM tower_state WHERE expires_at <= ?1";
        if !self.0.prepare_cached(any)?.exists([now()])? {
            return Ok(0);
        }
        let transaction = self.begin_writing()?;
        let freed = transaction.execute(EXPIRE, [now(), limit])?;
        transaction.commit()?;
        Ok(freed)
    }
}

fn apply(connection: &Connection, write: &Write) -> Result<Written, Fault> {
    let now = now();
    let values: [&dyn ToSql; 9] = [
        &write.key.space,
        &write.key.to_string(),
        &write.version,
        &write.format,
        &write.body,
        &write.tag,
        &now,
        &write.ttl_micros,
        &write.expected,
    ];
    let changed = match write.expected {
        None => connection.prepare_cached(INSERT)?.execute(&values[..8])?,
        Some(_) => connection.prepare_cached(SWAP)?.execute(&values[..])?,
    };
    if changed == 0 {
        let held = get(connection, &write.key, now)?;
        return Ok(Written::Refused(held.map(Box::new)));
    }
    if write.ttl_micros == Some(0) {
        connection.prepare_cached(DELETE)?.execute(&values[..2])?;
    }
    Ok(Written::Stored { at: time(now) })
}

fn get(connection: &Connection, key: &Key, now: i64) -> Result<Option<Record>, Fault> {
    let mut statement = connection.prepare_cached(&GET)?;
    let mut rows = statement.query((key.space, key.to_string(), now))?;
    let row = rows.next()?;
    row.map(|row| record(row, key.space, now)).transpose()
}

fn record(row: &rusqlite::Row<'_>, space: &'static str, now: i64) -> Result<Record, Fault> {
    let key = Key::parse(space, &row.get::<_, String>(0)?).map_err(|error| Fault {
        reach: Reach::Record,
        error: StoreError::backend(error),
    })?;
    let held = Row {
        key,
        version: row.get(1)?,
        format: row.get(2)?,
        body: row.get(3)?,
        tag: row.get(4)?,
        created_at: time(row.get(5)?),
        written_at: time(row.get(6)?),
        expires_at: row.get::<_, Option<i64>>(7)?.map(time),
    };
    Ok(held.into_record(time(now)))
}

fn now() -> i64 {
    micros(SystemTime::now())
}

fn micros(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_micros().try_into().unwrap_or(i64::MAX)
}

fn time(micros: i64) -> SystemTime {
    let since = Duration::from_micros(micros.try_into().unwrap_or(0));
    UNIX_EPOCH.checked_add(since).unwrap_or(UNIX_EPOCH)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let reach = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Reach::Queue,
            // An error without a code is a value that could not be converted.
            None | Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => Reach::Record,
            Some(_) => Reach::Group,
        };
        let error = StoreError::backend(error);
        Self { reach, error }
    }
}
