//! Sends a group of writes, as a rule to the function in `write.sql`.

use deadpool_postgres::Client;
use tokio_postgres::{Row, error::SqlState, types::ToSql};

use super::{
    row::{CLOCK, COLUMNS, group_id, id, record},
    schema::Names,
};
use crate::{
    StoreError, Written,
    durable::{Fault, Write},
};

/// Fewer writes are made sooner one by one.
const SMALLEST_BULK: usize = 6;

/// For how many groups after a refusal more are expected. A group that a refusal takes by surprise
/// is written one row at a time.
const WARY_GROUPS: u32 = 32;

/// A database whose default isolation is stricter than read committed rolls back one of two
/// groups that meet.
const RETRIES: usize = 16;

/// What `write.sql` sets, for a statement outside it.
pub(super) const SETTINGS: &str = "set_config('lock_timeout', '2s', true) <> '' AND CASE
    WHEN current_setting('synchronous_commit') = 'off'
    THEN set_config('synchronous_commit', 'on', true) <> '' ELSE true END";

pub(super) struct Committer {
    group: String,
    insert: String,
    swap: String,
    wary_for: u32,
}

impl Committer {
    pub(super) fn new(Names { table, write, .. }: &Names) -> Self {
        let held = COLUMNS.replace(", ", ", (held).");
        let expiry = "now() + $8::bigint * interval '1 us'";
        Self {
            group: format!(
                "SELECT (held).{held}, clock, stored, places
                 FROM {write}($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
            ),
            insert: format!(
                "INSERT INTO {table} (space, {COLUMNS})
                 SELECT $1, $2, $3, $4, $5, $6, $7, now(), now(), {expiry} WHERE {SETTINGS}
                 ON CONFLICT DO NOTHING RETURNING written_at"
            ),
            swap: format!(
                "UPDATE {table}
                 SET (version, format, body, tag, written_at, expires_at) = ($4, $5, $6, $7, now(), {expiry})
                 WHERE (space, group_id, id, version) = ($1, $2, $3, $9)
                     AND (expires_at IS NULL OR expires_at > now()) AND {SETTINGS}
                 RETURNING written_at"
            ),
            wary_for: 0,
        }
    }

    pub(super) async fn commit(
        &mut self,
        client: &Client,
        writes: &[Write],
    ) -> Result<Vec<Written>, Fault> {
        if let [write] = writes
            && let Some(stored) = self.try_plainly(client, write).await?
        {
            return Ok(vec![stored]);
        }
        let mut order: Vec<usize> = (0..writes.len()).collect();
        order.sort_by_key(|&place| writes[place].key);
        let sorted: Vec<&Write> = order.iter().map(|&place| &writes[place]).collect();
        let rows = self.send(client, &sorted).await?;
        // The group is committed, so an answer that cannot be read must not have it sent again.
        let answers = answers(&rows, &order, writes).map_err(|fault| fault.error)?;
        self.wary_for = match answers.iter().any(|it| matches!(it, Written::Refused(_))) {
            true => WARY_GROUPS,
            false => self.wary_for.saturating_sub(1),
        };
        Ok(answers)
    }

    /// Spares a lone write the cost of calling the function. `None` if it has to be called after all.
    async fn try_plainly(&self, client: &Client, write: &Write) -> Result<Option<Written>, Fault> {
        let values: [&(dyn ToSql + Sync); 9] = [
            &write.key.space,
            &group_id(write.key.group),
            &id(&write.key),
            &write.version,
            &write.format,
            &write.body,
            &write.tag,
            &write.ttl_micros,
            &write.expected,
        ];
        let (statement, values) = match write.expected {
            _ if write.ttl_micros == Some(0) => return Ok(None),
            None => (&self.insert, &values[..8]),
            Some(_) => (&self.swap, &values[..]),
        };
        let statement = client.prepare_cached(statement).await?;
        match client.query_opt(&statement, values).await {
            Ok(Some(row)) => Ok(Some(Written::Stored {
                at: row.try_get(0)?,
            })),
            Err(error) if !is_rolled_back(&error) => Err(error.into()),
            _ => Ok(None),
        }
    }

    async fn send(&self, client: &Client, writes: &[&Write]) -> Result<Vec<Row>, Fault> {
        fn column<'a, T>(writes: &[&'a Write], field: impl Fn(&'a Write) -> T) -> Vec<T> {
            writes.iter().copied().map(field).collect()
        }
        let statement = client.prepare_cached(&self.group).await?;
        let are_distinct = writes.windows(2).all(|pair| pair[0].key != pair[1].key);
        let in_bulk = writes.len() >= SMALLEST_BULK && are_distinct;
        let mut retries = 0;
        loop {
            let arguments: [&(dyn ToSql + Sync); 11] = [
                &column(writes, |write| write.key.space),
                &column(writes, |write| group_id(write.key.group)),
                &column(writes, |write| id(&write.key)),
                &column(writes, |write| write.expected),
                &column(writes, |write| write.version),
                &column(writes, |write| write.format),
                &column(writes, |write| &write.body),
                &column(writes, |write| write.tag.as_deref()),
                &column(writes, |write| write.ttl_micros),
                &(in_bulk && retries == 0),
                &(self.wary_for > 0),
            ];
            match client.query(&statement, &arguments).await {
                Err(error) if is_rolled_back(&error) && retries < RETRIES => retries += 1,
                rows => return Ok(rows?),
            }
        }
    }
}

fn is_rolled_back(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE)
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
        let (at, is_stored) = (row.try_get(CLOCK)?, row.try_get(CLOCK + 1)?);
        for place in row.try_get::<_, Vec<i32>>(CLOCK + 2)? {
            let &index = order
                .get((place as usize).wrapping_sub(1))
                .ok_or_else(mismatch)?;
            answers[index] = Some(if is_stored {
                Written::Stored { at }
            } else {
                Written::Refused(record(row, writes[index].key.space)?.map(Box::new))
            });
        }
    }
    answers
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(mismatch)
}
