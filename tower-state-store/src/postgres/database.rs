use std::time::SystemTime;

use deadpool_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::{
    commit::{Statements, commit},
    connections::Connections,
    schema::Names,
};
use crate::{
    Key, Query, Record, Written,
    durable::{COLUMNS, Database, Fault, Listing, Reach, Row, Write},
};

const IS_LIVE: &str = "(expires_at IS NULL OR expires_at > now())";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Every statement that reads records returns [`COLUMNS`], then the time.
pub(super) struct Postgres {
    connections: Connections,
    table: String,
    write: Statements,
}

impl Postgres {
    pub(super) fn new(connections: Connections, names: &Names) -> Self {
        Self {
            connections,
            table: names.table.clone(),
            write: Statements::new(names),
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
        let send = async |client: &mut Client| commit(client, &self.write, writes).await;
        self.connections.lease().await?.exchange(send).await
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

pub(super) fn record(
    row: &tokio_postgres::Row,
    space: &'static str,
) -> Result<Option<Record>, Fault> {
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
