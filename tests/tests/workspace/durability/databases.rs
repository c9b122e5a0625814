use std::{env, net::TcpListener, path::PathBuf, sync::Arc};

use rusqlite::Connection;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};
use tower_state_store::Store;

use super::output;

/// A place for one test's store, with a way in by SQL.
pub(crate) enum Database {
    Sqlite(TempDir),
    Postgres { url: String, client: Client },
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub(crate) async fn postgres() -> Self {
        let server = env::var("TEST_POSTGRES_URL");
        let server = server.expect("set TEST_POSTGRES_URL: see `scripts/postgres`");
        let schema = format!("test_{:x}", fastrand::u64(..));
        let client = connect(&server).await;
        client
            .batch_execute(&format!("SET search_path = {schema}"))
            .await
            .unwrap();
        let url = format!("{server}?schema={schema}");
        Self::Postgres { url, client }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Sqlite(directory) => format!("sqlite:{}", file(directory).display()),
            Self::Postgres { url, .. } => url.clone(),
        }
    }

    pub(crate) async fn open(&self) -> Arc<dyn Store> {
        tower_state_store::open(&self.url()).await.unwrap()
    }

    pub(crate) async fn execute(&self, statements: &str) {
        match self {
            Self::Sqlite(directory) => Connection::open(file(directory))
                .unwrap()
                .execute_batch(statements)
                .unwrap(),
            Self::Postgres { client, .. } => client.batch_execute(statements).await.unwrap(),
        }
    }

    /// Keeps others from changing the stored format.
    pub(super) async fn lock_format(&self) -> Lock<'_> {
        match self {
            Self::Sqlite(directory) => {
                let connection = Connection::open(file(directory)).unwrap();
                connection
                    .execute_batch("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
                    .unwrap();
                Lock::Sqlite(connection)
            }
            Self::Postgres { client, .. } => {
                self.execute("BEGIN; SELECT FROM tower_state_format FOR UPDATE")
                    .await;
                Lock::Postgres(client)
            }
        }
    }

    pub(super) async fn count_rows(&self, query: &str) -> usize {
        match self {
            Self::Sqlite(directory) => {
                let connection = Connection::open(file(directory)).unwrap();
                let mut query = connection.prepare(query).unwrap();
                query
                    .query_map([], |_| Ok(()))
                    .unwrap()
                    .map(Result::unwrap)
                    .count()
            }
            Self::Postgres { client, .. } => {
                let messages = client.simple_query(query).await.unwrap();
                messages
                    .iter()
                    .filter(|message| matches!(message, SimpleQueryMessage::Row(_)))
                    .count()
            }
        }
    }
}

pub(super) enum Lock<'a> {
    Sqlite(Connection),
    Postgres(&'a Client),
}

impl Lock<'_> {
    pub(super) async fn release(self) {
        match self {
            Self::Sqlite(connection) => connection.execute_batch("ROLLBACK").unwrap(),
            Self::Postgres(client) => client.batch_execute("ROLLBACK").await.unwrap(),
        }
    }
}

fn file(directory: &TempDir) -> PathBuf {
    directory.path().join("state.db")
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A PostgreSQL server of one test's own, which it may crash.
pub(super) struct Server {
    directory: TempDir,
    port: u16,
    pub(super) url: String,
}

impl Server {
    pub(super) async fn start() -> Self {
        // Below the ports of outgoing connections, one of which could take it during a restart.
        let is_free = |&port: &u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port = (fastrand::u16(20_000..30_000)..32_000)
            .find(is_free)
            .unwrap();
        let (directory, url) = (tempfile::tempdir().unwrap(), String::new());
        let mut server = Self {
            directory,
            port,
            url,
        };
        server.url = output(&mut server.script("start")).await;
        server
    }

    /// Before three kills in ten, crashes the server or cuts its connections.
    pub(super) async fn disturb(&self, kill: u64) {
        match kill % 10 {
            5 => self.crash_and_restart().await,
            2 | 8 => self.cut_connections().await,
            _ => {}
        }
    }

    pub(super) async fn crash_and_restart(&self) {
        output(&mut self.script("crash")).await;
        output(&mut self.script("start")).await;
    }

    pub(super) async fn cut_connections(&self) {
        let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = 'tower-state-store'";
        connect(&self.url).await.batch_execute(cut).await.unwrap();
    }

    fn script(&self, command: &str) -> Command {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres"));
        script.args([command, "--port", &self.port.to_string(), "--dir"]);
        script.arg(self.directory.path());
        script
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.script("stop").into_std().status();
    }
}
