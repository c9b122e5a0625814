//! Sends a group of writes, as a rule to the function in `write.sql`.

use deadpool_postgres::Client;
use tokio_postgres::{Row, error::SqlState, types::ToSql};

use super::{database::record, schema::Names};
use crate::{
    StoreError, Written,
    durable::{COLUMNS, Fault, Write},
};

/// Fewer writes are made sooner one by one.
const SMALLEST_BULK: usize = 6;

/// A database whose default isolation is stricter than read committed rolls back one of two
/// groups that meet.
const RETRIES: usize = 16;

/// What `write.sql` sets, for a statement outside it.
const SETTINGS: &str = "set_config('lock_timeout', '2s', true) <> '' AND CASE
    WHEN current_setting('synchronous_commit') = 'off'
    THEN set_config('synchronous_commit', 'on', true) <> '' ELSE true END";

pub(super) struct Statements {
    group: String,
    insert: String,
    swap: String,
}

impl Statements {
    pub(super) fn new(Names { table, write, .. }: &Names) -> Self {
        let held = COLUMNS.replace(", ", ", (held).");
        let expiry = "now() + $7::bigint * interval '1 us'";
        Self {
            group: format!(
                "SELECT (held).{held}, clock, stored, places
                 FROM {write}($1, $2, $3, $4, $5, $6, $7, $8, $9)"
            ),
            insert: format!(
                "INSERT INTO {table} (space, {COLUMNS})
                 SELECT $1, $2, $3, $4, $5, $6, now(), now(), {expiry} WHERE {SETTINGS}
                 ON CONFLICT DO NOTHING RETURNING written_at"
            ),
            swap: format!(
                "UPDATE {table}
                 SET (version, format, body, tag, written_at, expires_at) = ($3, $4, $5, $6, now(), {expiry})
                 WHERE space = $1 AND id = $2 AND version = $8
                     AND (expires_at IS NULL OR expires_at > now()) AND {SETTINGS}
                 RETURNING written_at"
            ),
        }
    }
}

pub(super) async fn commit(
    client: &Client,
    statements: &Statements,
    writes: &[Write],
) -> Result<Vec<Written>, Fault> {
    if let [write] = writes
        && let Some(stored) = try_plainly(client, statements, write).await?
    {
        return Ok(vec![stored]);
    }
    let mut order: Vec<usize> = (0..writes.len()).collect();
    order.sort_by_key(|&place| (&writes[place].id, writes[place].space));
    let sorted: Vec<&Write> = order.iter().map(|&place| &writes[place]).collect();
    let rows = send(client, &statements.group, &sorted).await?;
    // The group is committed, so an answer that cannot be read must not have it sent again.
    answers(&rows, &order, writes).map_err(|fault| fault.error.into())
}

/// Spares a lone write the cost of calling the function. `None` if it has to be called after all.
async fn try_plainly(
    client: &Client,
    statements: &Statements,
    write: &Write,
) -> Result<Option<Written>, Fault> {
    let values: [&(dyn ToSql + Sync); 8] = [
        &write.space,
        &write.id,
        &write.version,
        &write.format,
        &write.body,
        &write.tag,
        &write.ttl_micros,
        &write.expected,
    ];
    let (statement, values) = match write.expected {
        _ if write.ttl_micros == Some(0) => return Ok(None),
        None => (&statements.insert, &values[..7]),
        Some(_) => (&statements.swap, &values[..]),
    };
    let statement = client.prepare_cached(statement).await?;
    match client.query_opt(&statement, values).await {
        Ok(Some(row)) => Ok(Some(Written::Stored {
            at: row.try_get(0)?,
        })),
        Err(error) if error.code() != Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
            Err(error.into())
        }
        _ => Ok(None),
    }
}

async fn send(client: &Client, statement: &str, writes: &[&Write]) -> Result<Vec<Row>, Fault> {
    fn column<'a, T>(writes: &[&'a Write], field: fn(&'a Write) -> T) -> Vec<T> {
        writes.iter().copied().map(field).collect()
    }
    let statement = client.prepare_cached(statement).await?;
    let are_distinct = writes.windows(2).all(|pair| pair[0].id != pair[1].id);
    let mut in_bulk = writes.len() >= SMALLEST_BULK && are_distinct;
    let mut retries = 0;
    loop {
        let arguments: [&(dyn ToSql + Sync); 9] = [
            &column(writes, |write| write.space),
            &column(writes, |write| &write.id),
            &column(writes, |write| write.expected),
            &column(writes, |write| write.version),
            &column(writes, |write| write.format),
            &column(writes, |write| &write.body),
            &column(writes, |write| write.tag.as_deref()),
            &column(writes, |write| write.ttl_micros),
            &in_bulk,
        ];
        let error = match client.query(&statement, &arguments).await {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) if in_bulk => {}
            Some(&SqlState::T_R_SERIALIZATION_FAILURE) if retries < RETRIES => retries += 1,
            _ => return Err(error.into()),
        }
        in_bulk = false;
    }
}

/// `order` gives, for each place in the arrays that were sent, its write.
fn answers(rows: &[Row], order: &[usize], writes: &[Write]) -> Result<Vec<Written>, Fault> {
    let mismatch = || {
        Fault::from(StoreError::backend(
            "PostgreSQL's answer does not fit the writes",
        ))
    };
    let mut answers = vec![None; writes.len()];
    for row in rows {
        let (at, is_stored) = (row.try_get(8)?, row.try_get(9)?);
        for place in row.try_get::<_, Vec<i32>>(10)? {
            let &index = order
                .get((place as usize).wrapping_sub(1))
                .ok_or_else(mismatch)?;
            answers[index] = Some(if is_stored {
                Written::Stored { at }
            } else {
                Written::Refused(record(row, writes[index].space)?.map(Box::new))
            });
        }
    }
    answers
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(mismatch)
}
