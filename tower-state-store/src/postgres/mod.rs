mod commit;
mod connections;
mod database;
mod fault;
mod late;
mod pooler;
mod row;
mod schema;
mod signature;
mod tls;
mod transaction;
mod url;

use std::{fmt, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Pool};

pub(crate) use self::late::connect_now_or_later;
use self::{connections::Connections, database::Postgres, transaction::Swap, url::Url};
use crate::{
    StoreError, SwapStatement,
    durable::{Queues, TIMEOUT, forward_to_queues},
};

/// One for writes and one for reads. A second writer would halve the groups, and so be slower.
const CONNECTIONS: usize = 2;

/// Records in PostgreSQL 12 or later, which any number of machines may share. Clones share their
/// connections.
///
/// Every time is the database's. Concurrent writes share a commit, so the store uses at most two
/// connections at once, and it replaces one that breaks. Its work is done by tasks on the
/// runtime that connected.
///
/// ```no_run
/// use tower_state_store::PostgresStore;
///
/// # async fn connect(url: &str) -> Result<(), tower_state_store::StoreError> {
/// let store = PostgresStore::connect("postgres://app@db.example/shop?sslmode=verify-full").await?;
/// let store = PostgresStore::builder().schema("agents").connect(url).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    queues: Queues,
    table: Arc<str>,
    swap: Arc<Swap>,
}

impl PostgresStore {
    /// Connects, and creates the tables if need be. See [`PostgresBuilder::connect`] for the URL.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::builder().connect(url).await
    }

    /// For another table, schema, time limit or pool.
    pub fn builder() -> PostgresBuilder {
        PostgresBuilder {
            schema: None,
            table: None,
            timeout: TIMEOUT,
        }
    }
}

forward_to_queues!(
    PostgresStore,
    fn swap_statement(&self) -> Option<Arc<dyn SwapStatement>> {
        Some(self.swap.clone())
    }
);

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.table).finish()
    }
}

/// The options of a [`PostgresStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresBuilder {
    schema: Option<String>,
    table: Option<String>,
    timeout: Duration,
}

impl PostgresBuilder {
    /// The schema, which is created if need be. By default the search path decides.
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        self.schema = Some(name.into());
        self
    }

    /// The table, `tower_state` by default. Stores with different tables share nothing.
    pub fn table(mut self, name: impl Into<String>) -> Self {
        self.table = Some(name.into());
        self
    }

    /// How long one exchange with the database may take, connecting included: 10 s by default.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Connects with a pool of the store's own.
    ///
    /// The URL is libpq's: `postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE`. Its `sslmode`,
    /// `sslrootcert`, `sslcert` and `sslkey` mean what they do to `psql`, but `sslmode` defaults to
    /// `verify-full` unless the server is on this machine. Those four and the password may also come
    /// from `PGSSLMODE`, `PGPASSWORD` and so on. `schema` and `table` stand in for this builder's.
    pub async fn connect(mut self, url: &str) -> Result<PostgresStore, StoreError> {
        let url = Url::parse(url)?;
        self.schema = self.schema.or(url.schema);
        self.table = self.table.or(url.table);
        let tls = tokio::task::spawn_blocking(move || url.tls.connector());
        let tls = tls.await.map_err(StoreError::backend)??;
        let pool = Pool::builder(Manager::new(url.config, tls)).max_size(CONNECTIONS);
        let pool = pool.build().map_err(StoreError::backend)?;
        self.with_pool(pool).await.map_err(|error| {
            // The driver tells a failure of TLS from the others only in its text.
            if url.assumes_verify_full && error.to_string().contains("TLS") {
                StoreError::Config(format!(
                    "{error}. For a server on another machine, sslmode defaults to verify-full: name \
                     its authority in sslrootcert or, on a network that you trust, set sslmode=prefer"
                ))
            } else {
                error
            }
        })
    }

    /// Borrows connections from your own pool, one exchange at a time.
    pub async fn with_pool(self, pool: Pool) -> Result<PostgresStore, StoreError> {
        if self.timeout.is_zero() {
            let message = "the store's timeout must be more than zero";
            return Err(StoreError::Config(message.into()));
        }
        let has_two = pool.status().max_size >= CONNECTIONS;
        let connections = Connections::new(pool, self.timeout);
        let table = self.table.as_deref().unwrap_or("tower_state");
        let names = schema::prepare(&connections, self.schema.as_deref(), table).await?;
        if has_two {
            pooler::check(&connections).await?;
        }
        let (queues, workers) = Queues::new();
        for worker in workers {
            tokio::spawn(worker.run(Postgres::new(connections.clone(), &names)));
        }
        Ok(PostgresStore {
            queues,
            swap: Arc::new(Swap::new(&names.table)),
            table: names.table.into(),
        })
    }
}
