use deadpool_postgres::{Client, GenericClient, Transaction};
use tokio_postgres::{IsolationLevel, error::SqlState};

use super::connections::Connections;
use crate::{
    StoreError,
    durable::{FORMAT, Fault, check_format, is_outdated},
};

/// PostgreSQL cuts longer names short, which could merge two stores.
const LONGEST_NAME: usize = 63;

/// The advisory lock under which tables are made.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"towersta");

/// The store's objects, qualified and quoted.
pub(super) struct Names {
    schema: String,
    format: String,
    key: String,
    pub(super) table: String,
    pub(super) write: String,
}

impl Names {
    fn new(schema: &str, table: &str) -> Result<Self, StoreError> {
        let schema = quote(schema, "")?;
        let name = |suffix| quote(table, suffix).map(|name| format!("{schema}.{name}"));
        Ok(Self {
            format: name("_format")?,
            key: name("_key")?,
            table: name("")?,
            write: name("_write")?,
            schema,
        })
    }
}

fn quote(name: &str, suffix: &str) -> Result<String, StoreError> {
    let longest = LONGEST_NAME - suffix.len();
    // A dollar sign could end the body of the function that names the table.
    if name.is_empty() || name.len() > longest || name.contains(['$', '\0']) {
        return Err(StoreError::Config(format!(
            "{name:?} cannot name a schema or table: use 1 to {longest} bytes, without `$`"
        )));
    }
    Ok(format!("\"{}{suffix}\"", name.replace('"', "\"\"")))
}

/// Finds, creates or migrates the store's tables, and checks their format.
pub(super) async fn prepare(
    connections: &Connections,
    schema: Option<&str>,
    table: &str,
) -> Result<Names, StoreError> {
    let prepare = async |client: &mut Client| {
        let (names, exists) = locate(client, schema, table).await?;
        // Tables that exist need no right to create any.
        if !exists {
            create(client, &names).await?;
        }
        let mut found = stored_format(client, &names).await?.unwrap_or(0);
        if is_outdated(found) {
            found = migrate(client, &names, found).await?;
        }
        check_format(found)?;
        Ok(names)
    };
    let prepared = async { connections.lease().await?.exchange(prepare).await };
    prepared.await.map_err(|fault| fault.error)
}

async fn locate(
    client: &Client,
    schema: Option<&str>,
    table: &str,
) -> Result<(Names, bool), Fault> {
    let format = quote(table, "_format")?;
    let format = match schema {
        Some(schema) => format!("{}.{format}", quote(schema, "")?),
        None => format,
    };
    let facts = "
        SELECT current_setting('server_encoding'), current_schema(), (
            SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE pg_class.oid = to_regclass($1))";
    let facts = client.query_one(facts, &[&format]).await?;
    let (encoding, current, found): (&str, Option<&str>, Option<&str>) =
        (facts.try_get(0)?, facts.try_get(1)?, facts.try_get(2)?);
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let message = format!("a {encoding} database cannot hold every result: use one in UTF8");
        return Err(StoreError::Config(message).into());
    }
    let schema = found.or(schema).or(current).ok_or_else(|| {
        StoreError::Config("no schema on the search path exists: name one for the store".into())
    })?;
    Ok((Names::new(schema, table)?, found.is_some()))
}

async fn create(client: &mut Client, names: &Names) -> Result<(), Fault> {
    let Names {
        schema,
        format,
        key,
        table,
        write,
    } = names;
    let transaction = begin(client).await?;
    let lock = "SELECT pg_advisory_xact_lock($1)";
    transaction.execute(lock, &[&CREATION_LOCK]).await?;
    // `IF NOT EXISTS` would ask for the right to create schemas even when there is no need.
    let found = "SELECT FROM pg_namespace WHERE nspname = (parse_ident($1))[1]";
    if transaction.query_opt(found, &[schema]).await?.is_none() {
        let create = format!("CREATE SCHEMA {schema}");
        transaction.batch_execute(&create).await?;
    }
    let create = format!("CREATE TABLE IF NOT EXISTS {format} (format integer NOT NULL)");
    transaction.batch_execute(&create).await?;
    if stored_format(&transaction, names).await?.is_none() {
        let create = format!(
            concat!(include_str!("schema.sql"), include_str!("write.sql")),
            format = format,
            key = key,
            table = table,
            write = write
        );
        transaction.batch_execute(&create).await?;
    }
    Ok(transaction.commit().await?)
}

/// Gives the format that the store has afterwards.
async fn migrate(client: &mut Client, names: &Names, from: i32) -> Result<i32, Fault> {
    // The condition keeps this from lowering what a newer release has written meanwhile.
    let update = format!(
        "UPDATE {} SET format = {FORMAT} WHERE format = {from}",
        names.format
    );
    let forbidden = || {
        StoreError::Config(format!(
            "the store has format {from}, and this role may not raise it to {FORMAT}: stop the \
             programs of the older release, then run `{update}` as the table's owner"
        ))
    };
    let transaction = begin(client).await?;
    match transaction.batch_execute(&update).await {
        Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            return Err(forbidden().into());
        }
        updated => updated?,
    }
    let found = stored_format(&transaction, names).await?.unwrap_or(0);
    // A row policy refuses an update in silence.
    if found == from {
        return Err(forbidden().into());
    }
    transaction.commit().await?;
    Ok(found)
}

/// At this level, each statement sees what the last holder of a lock committed.
async fn begin(client: &mut Client) -> Result<Transaction<'_>, Fault> {
    let transaction = client.build_transaction();
    let transaction = transaction.isolation_level(IsolationLevel::ReadCommitted);
    Ok(transaction.start().await?)
}

async fn stored_format(client: &impl GenericClient, names: &Names) -> Result<Option<i32>, Fault> {
    let select = format!("SELECT format FROM {}", names.format);
    let row = client.query_opt(&select, &[]).await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}
