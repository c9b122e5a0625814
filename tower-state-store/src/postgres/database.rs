use std::time::SystemTime;

use deadpool_postgres::Client;
use tokio_postgres::{
    error::SqlState,
    types::{ToSql, Type},
};

use super::{connections::Connections, schema::Names};
use crate::{
    Key, Query, Record, StoreError, Written,
    durable::{COLUMNS, Database, Fault, Listing, Reach, Row, Write},
};

const IS_LIVE: &str = "(expires_at IS NULL OR expires_at > now())";

/// A database whose default isolation is stricter than read committed rolls back one of two
/// groups that meet.
const SERIALIZATION_RETRIES: usize = 16;

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Every statement that reads records returns [`COLUMNS`], then the time.
pub(super) struct Postgres {
    connections: Connections,
    table: String,
    write: String,
}

impl Postgres {
    pub(super) fn new(connections: Connections, names: &Names) -> Self {
        let function = &names.write;
        Self {
            connections,
            table: names.table.clone(),
            write: format!(
                "SELECT (held).{}, clock, stored FROM {function}($1, $2, $3, $4, $5, $6, $7, $8)",
                COLUMNS.replace(", ", ", (held).")
            ),
        }
    }

    /// Runs a statement that is safe to repeat. It is planned afresh, for the table's present size.
    async fn query(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let query =
            async |client: &mut Client| Ok(client.query_typed(statement, parameters).await?);
        match self.connections.lease().await?.exchange(query).await {
            // The connection may have broken while it lay idle.
            Err(fault) if fault.reach == Reach::Group => {
                self.connections.lease().await?.exchange(query).await
            }
            result => result,
        }
    }
}

impl Database for Postgres {
    async fn commit(&mut self, writes: &[Write]) -> Result<Vec<Written>, Fault> {
        let mut order: Vec<usize> = (0..writes.len()).collect();
        order.sort_by_key(|&place| (writes[place].space, &writes[place].id));
        let sorted: Vec<&Write> = order.iter().map(|&place| &writes[place]).collect();
        let send = async |client: &mut Client| send(client, &self.write, &sorted).await;
        let rows = self.connections.lease().await?.exchange(send).await?;
        if rows.len() != writes.len() {
            return Err(StoreError::backend("PostgreSQL did not answer every write").into());
        }
        let mut answers = vec![Written::Refused(None); writes.len()];
        for (place, row) in order.into_iter().zip(&rows) {
            // The group is committed, so a row that cannot be read must not have it sent again.
            answers[place] = written(row, writes[place].space).map_err(|fault| fault.error)?;
        }
        Ok(answers)
    }

    async fn get(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>, Fault> {
        let spaces: Vec<_> = keys.iter().map(|key| key.space).collect();
        let ids: Vec<_> = keys.iter().map(Key::to_string).collect();
        let statement = format!(
            "SELECT held.*, now() FROM unnest($1, $2) WITH ORDINALITY AS wanted (space, id, place)
             LEFT JOIN LATERAL (
                 SELECT {COLUMNS} FROM {}
                 WHERE space = wanted.space AND id = wanted.id AND {IS_LIVE} LIMIT 1
             ) held ON true ORDER BY place",
            self.table
        );
        let parameters: [Parameter<'_>; 2] =
            [(&spaces, Type::TEXT_ARRAY), (&ids, Type::TEXT_ARRAY)];
        let rows = self.query(&statement, &parameters).await?;
        let records = rows.iter().zip(spaces);
        records.map(|(row, space)| record(row, space)).collect()
    }

    async fn list(&mut self, query: &Query) -> Result<Vec<Record>, Fault> {
        let listing = Listing::of(query);
        let statement = format!(
            "SELECT {COLUMNS}, now() FROM {} WHERE space = $1 AND {} AND {IS_LIVE}
             ORDER BY {} LIMIT $5",
            self.table, listing.condition, listing.order
        );
        let parameters: [Parameter<'_>; 5] = [
            (&query.space, Type::TEXT),
            (&listing.texts[0], Type::TEXT),
            (&listing.texts[1], Type::TEXT),
            (&listing.time, Type::TIMESTAMPTZ),
            (&listing.limit, Type::INT8),
        ];
        let rows = self.query(&statement, &parameters).await?;
        let records = rows.iter().map(|row| record(row, query.space));
        records.filter_map(Result::transpose).collect()
    }

    async fn expire(&mut self, limit: i64) -> Result<usize, Fault> {
        // It waits for no row, so it can be no part of a deadlock.
        let statement = format!(
            "DELETE FROM {0} WHERE ctid = ANY (ARRAY(
                 SELECT ctid FROM {0} WHERE expires_at <= now()
                 ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
             )) RETURNING true",
            self.table
        );
        Ok(self.query(&statement, &[(&limit, Type::INT8)]).await?.len())
    }
}

async fn send(
    client: &Client,
    statement: &str,
    writes: &[&Write],
) -> Result<Vec<tokio_postgres::Row>, Fault> {
    fn column<'a, T>(writes: &[&'a Write], field: fn(&'a Write) -> T) -> Vec<T> {
        writes.iter().copied().map(field).collect()
    }
    let statement = client.prepare_cached(statement).await?;
    let columns: [&(dyn ToSql + Sync); 8] = [
        &column(writes, |write| write.space),
        &column(writes, |write| &write.id),
        &column(writes, |write| write.expected),
        &column(writes, |write| write.version),
        &column(writes, |write| write.format),
        &column(writes, |write| &write.body),
        &column(writes, |write| write.tag.as_deref()),
        &column(writes, |write| write.ttl_micros),
    ];
    for _ in 0..SERIALIZATION_RETRIES {
        match client.query(&statement, &columns).await {
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
            result => return Ok(result?),
        }
    }
    Ok(client.query(&statement, &columns).await?)
}

fn written(row: &tokio_postgres::Row, space: &'static str) -> Result<Written, Fault> {
    Ok(if row.try_get(9)? {
        Written::Stored {
            at: row.try_get(8)?,
        }
    } else {
        Written::Refused(record(row, space)?.map(Box::new))
    })
}

fn record(row: &tokio_postgres::Row, space: &'static str) -> Result<Option<Record>, Fault> {
    let Some(id) = row.try_get(0)? else {
        return Ok(None);
    };
    let now: SystemTime = row.try_get(8)?;
    let row = Row {
        id,
        version: row.try_get(1)?,
        format: row.try_get(2)?,
        body: row.try_get(3)?,
        tag: row.try_get(4)?,
        created_at: row.try_get(5)?,
        written_at: row.try_get(6)?,
        expires_at: row.try_get(7)?,
    };
    row.into_record(space, now).map(Some)
}
