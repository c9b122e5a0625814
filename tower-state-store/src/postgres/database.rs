use deadpool_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::{
    commit::Committer,
    connections::Connections,
    row::{COLUMNS, group_id, id, record},
    schema::Names,
};
use crate::{
    Filter, Key, Query, Record, Written,
    durable::{Database, Fault, Reach, Write},
};

const IS_LIVE: &str = "(expires_at IS NULL OR expires_at > now())";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Every statement that reads records returns [`COLUMNS`], then the time.
pub(super) struct Postgres {
    connections: Connections,
    table: String,
    committer: Committer,
}

impl Postgres {
    pub(super) fn new(connections: Connections, names: &Names) -> Self {
        Self {
            connections,
            table: names.table.clone(),
            committer: Committer::new(names),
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
        let send = async |client: &mut Client| self.committer.commit(client, writes).await;
        self.connections.lease().await?.exchange(send).await
    }

    async fn get(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>, Fault> {
        let spaces: Vec<_> = keys.iter().map(|key| key.space).collect();
        let group_ids: Vec<_> = keys.iter().map(|key| group_id(key.group)).collect();
        let ids: Vec<_> = keys.iter().map(id).collect();
        let statement = format!(
            "SELECT held.*, now()
             FROM unnest($1, $2, $3) WITH ORDINALITY AS wanted (space, group_id, id, place)
             LEFT JOIN LATERAL (
                 SELECT {COLUMNS} FROM {}
                 WHERE (space, group_id, id) = (wanted.space, wanted.group_id, wanted.id) AND {IS_LIVE}
                 LIMIT 1
             ) held ON true ORDER BY place",
            self.table
        );
        let parameters: [Parameter<'_>; 3] = [
            (&spaces, Type::TEXT_ARRAY),
            (&group_ids, Type::INT8_ARRAY),
            (&ids, Type::UUID_ARRAY),
        ];
        let rows = self.query(&statement, &parameters).await?;
        let records = rows.iter().zip(spaces);
        records.map(|(row, space)| record(row, space)).collect()
    }

    async fn list(&mut self, query: &Query) -> Result<Vec<Record>, Fault> {
        let (range, order) = index_range(query);
        let statement = format!(
            "SELECT {COLUMNS}, now() FROM {} WHERE space = $1 AND {range} AND {IS_LIVE}
             ORDER BY {order} LIMIT $2",
            self.table
        );
        let (group, tag) = match &query.filter {
            Filter::All => (None, None),
            Filter::Group(group) => (Some(group_id(*group)), None),
            Filter::Tag(tag) | Filter::TagNewestFirst(tag) => (None, Some(tag)),
        };
        let after = query.after.as_ref();
        let parameters: [Parameter<'_>; 7] = [
            (&query.space, Type::TEXT),
            (&query.limit.try_into().unwrap_or(i64::MAX), Type::INT8),
            (&group, Type::INT8),
            (&tag, Type::TEXT),
            (&after.map(|it| it.created_at), Type::TIMESTAMPTZ),
            (&after.map(|it| group_id(it.key.group)), Type::INT8),
            (&after.map(|it| id(&it.key)), Type::UUID),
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

/// A listing as one range of one index, and that index's order. `$3` is the group, `$4` the tag,
/// and `$5` to `$7` the cursor.
fn index_range(query: &Query) -> (&'static str, &'static str) {
    let range = match (&query.filter, query.after) {
        (Filter::All, None) => "true",
        (Filter::All, Some(_)) => "(group_id, id) > ($6, $7)",
        (Filter::Group(group), Some(after)) if after.key.group >= *group => {
            "(group_id, id) > ($6, $7) AND group_id <= $3"
        }
        (Filter::Group(_), _) => "group_id = $3",
        (Filter::Tag(_) | Filter::TagNewestFirst(_), None) => "tag = $4",
        (Filter::Tag(_), Some(_)) => "tag = $4 AND (created_at, group_id, id) > ($5, $6, $7)",
        (Filter::TagNewestFirst(_), Some(_)) => {
            "tag = $4 AND (created_at, group_id, id) < ($5, $6, $7)"
        }
    };
    let order = match query.filter {
        Filter::All | Filter::Group(_) => "group_id, id",
        Filter::Tag(_) => "created_at, group_id, id",
        Filter::TagNewestFirst(_) => "created_at DESC, group_id DESC, id DESC",
    };
    (range, order)
}
