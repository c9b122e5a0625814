use std::{path::PathBuf, sync::Arc};

use rusqlite::Connection;
use tempfile::TempDir;
use tokio::{sync::Mutex, task::spawn_blocking};
use tower_state_store::{SqliteStore, Store};

use crate::{
    Database,
    load::{CLAIM, Calls, RESULT, key},
};

const INSERT: &str = "
    INSERT INTO tower_state
    VALUES ('ledger', ?1, 1, 1, 'open', unixepoch() * 1000000, unixepoch() * 1000000, NULL, ?2)
    ON CONFLICT DO NOTHING";

const UPDATE: &str = "
    UPDATE tower_state
    SET version = 2, tag = NULL, written_at = unixepoch() * 1000000,
        expires_at = (unixepoch() + 86400) * 1000000, body = ?2
    WHERE space = 'ledger' AND id = ?1 AND version = 1";

pub(crate) struct Sqlite(TempDir);

impl Sqlite {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn new_file(&self) -> PathBuf {
        self.0.path().join(format!("{}.db", fastrand::u64(..)))
    }
}

impl Database for Sqlite {
    const NAME: &str = "SQLite";
    const TARGET: f64 = 5.0;

    async fn store(&self, finished: u32) -> Arc<dyn Store> {
        let path = self.new_file();
        let store = SqliteStore::open(&path).await.unwrap();
        let connection = Connection::open(path).unwrap();
        connection
            .execute_batch("PRAGMA cache_size = -500000")
            .unwrap();
        let fill = "
            WITH RECURSIVE numbers (n) AS (SELECT 1 WHERE ?1 > 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
            INSERT INTO tower_state
            SELECT 'ledger', lower(hex(randomblob(24))), n, 1, NULL, n, n, (unixepoch() + 3600) * 1000000 + n, ?2
            FROM numbers";
        connection.execute(fill, (finished, RESULT)).unwrap();
        connection
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
        Arc::new(store)
    }

    /// Like the store, it does not block the runtime.
    async fn plain(&self) -> impl Calls {
        let path = self.new_file();
        SqliteStore::open(&path).await.unwrap();
        let connection = Connection::open(path).unwrap();
        let set_up = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -32768";
        connection.execute_batch(set_up).unwrap();
        let connection = Arc::new(Mutex::new(connection));
        move || {
            let (connection, id) = (connection.clone(), key().to_string());
            async move {
                for (statement, body) in [(INSERT, CLAIM), (UPDATE, RESULT)] {
                    let (connection, id) = (connection.clone().lock_owned().await, id.clone());
                    let commit = move || connection.prepare_cached(statement)?.execute((id, body));
                    assert_eq!(spawn_blocking(commit).await.unwrap(), Ok(1));
                }
            }
        }
    }
}
