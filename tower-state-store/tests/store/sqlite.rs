use std::{collections::HashSet, fs, path::PathBuf, time::Duration};

use futures_util::future::join_all;
use rusqlite::Connection;
use tempfile::TempDir;
use tower_state_store::{SqliteStore, Store, StoreError, conformance};

use crate::records::{body, entry, eventually, key, put, put_all};

pub(crate) struct File {
    pub(crate) path: PathBuf,
    _directory: TempDir,
}

impl File {
    pub(crate) fn new() -> Self {
        let _directory = tempfile::tempdir().unwrap();
        let path = _directory.path().join("state.db");
        Self { path, _directory }
    }

    pub(crate) async fn open(&self) -> SqliteStore {
        SqliteStore::open(&self.path).await.unwrap()
    }

    pub(crate) fn sql(&self, statements: &str) -> Connection {
        let connection = Connection::open(&self.path).unwrap();
        connection.execute_batch(statements).unwrap();
        connection
    }

    fn count(&self, query: &str) -> i64 {
        self.sql("").query_row(query, [], |row| row.get(0)).unwrap()
    }
}

#[tokio::test]
async fn conforms() {
    let file = File::new();
    conformance::check(&file.open().await, &file.open().await).await;
}

#[tokio::test]
async fn many_may_create_one_file_at_once() {
    for _ in 0..5 {
        let file = File::new();
        let stores = join_all((0..8).map(|_| file.open())).await;
        put(&stores[0], 1, "shared").await.unwrap();
        assert_eq!(body(&stores[7], 1).await.unwrap(), "shared");
        assert_eq!(file.count("SELECT count(*) FROM tower_state_format"), 1);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_on_opening_and_by_a_store_that_is_open() {
    let file = File::new();
    let store = file.open().await;
    file.sql("UPDATE tower_state_format SET format = 3");
    let opening = SqliteStore::open(&file.path).await.unwrap_err();
    for error in [opening, put(&store, 1, "").await.unwrap_err()] {
        assert!(matches!(
            error,
            StoreError::NewerFormat {
                found: 3,
                supported: 2
            }
        ));
    }
}

#[tokio::test]
async fn many_may_migrate_one_file_at_once() {
    let file = File::new();
    put(&file.open().await, 1, "kept").await.unwrap();
    assert_eq!(file.count("SELECT format FROM tower_state_format"), 2);
    file.sql("UPDATE tower_state_format SET format = 1");
    for store in join_all((0..8).map(|_| file.open())).await {
        assert_eq!(body(&store, 1).await.unwrap(), "kept");
    }
    assert_eq!(file.count("SELECT sum(format) FROM tower_state_format"), 2);
}

#[tokio::test]
async fn a_migration_that_loses_to_a_newer_release_does_not_lower_the_format() {
    let file = File::new();
    file.open().await;
    file.sql("UPDATE tower_state_format SET format = 1");
    let newer = file.sql("BEGIN IMMEDIATE; UPDATE tower_state_format SET format = 3");
    let (opened, ()) = tokio::join!(SqliteStore::open(&file.path), async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        newer.execute_batch("COMMIT").unwrap();
    });
    assert!(matches!(
        opened,
        Err(StoreError::NewerFormat { found: 3, .. })
    ));
    assert_eq!(file.count("SELECT format FROM tower_state_format"), 3);
}

#[tokio::test]
async fn the_tables_can_join_an_existing_database() {
    let file = File::new();
    file.sql("CREATE TABLE orders (id); INSERT INTO orders VALUES (7); PRAGMA user_version = 42");
    put(&file.open().await, 1, "").await.unwrap();
    assert_eq!(file.count("SELECT id FROM orders"), 7);
    assert_eq!(file.count("PRAGMA user_version"), 42);
}

#[tokio::test]
async fn a_wrong_path_is_named_and_left_alone() {
    let file = File::new();
    let text = "These are somebody's notes, and no database.";
    fs::write(&file.path, text).unwrap();
    let permissions = fs::metadata(&file.path).unwrap().permissions();
    for path in [
        file.path.clone(),
        file.path.with_file_name("missing/state.db"),
    ] {
        let error = SqliteStore::open(&path).await.unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()), "{error}");
    }
    assert_eq!(fs::read_to_string(&file.path).unwrap(), text);
    assert_eq!(fs::metadata(&file.path).unwrap().permissions(), permissions);
}

#[cfg(unix)]
#[tokio::test]
async fn other_users_cannot_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    for (existing, expected) in [(None, 0o600), (Some(0o664), 0o660)] {
        let file = File::new();
        if let Some(mode) = existing {
            fs::write(&file.path, "").unwrap();
            fs::set_permissions(&file.path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let store = file.open().await;
        put(&store, 1, "secret").await.unwrap();
        let files = fs::read_dir(file.path.parent().unwrap()).unwrap();
        let modes =
            files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes.collect::<Vec<_>>(), [expected; 3]);
    }
}

#[tokio::test]
async fn a_locked_file_holds_up_neither_the_runtime_nor_reads() {
    let file = File::new();
    let store = file.open().await;
    put(&store, 1, "before").await.unwrap();
    let lock = file.sql("BEGIN IMMEDIATE");
    let mut write = store.insert(key(2), entry("after"));
    let waited = tokio::time::timeout(Duration::from_millis(50), &mut write).await;
    assert!(waited.is_err());
    assert_eq!(body(&store, 1).await.unwrap(), "before");
    drop(lock);
    assert!(write.await.is_ok());
}

#[tokio::test]
async fn writes_that_wait_together_share_a_commit() {
    let file = File::new();
    let store = file.open().await;
    let lock = file.sql("BEGIN IMMEDIATE");
    let inserts: Vec<_> = (0..100)
        .map(|id| store.insert(key(id), entry("")))
        .collect();
    drop(lock);
    assert!(join_all(inserts).await.iter().all(Result::is_ok));
    // Each commit adds at least one page to the log.
    let checkpoint = "PRAGMA wal_checkpoint";
    let pages: i64 = file
        .sql("")
        .query_row(checkpoint, [], |row| row.get(1))
        .unwrap();
    assert!(pages < 50, "{pages} pages were logged");
}

#[tokio::test]
async fn a_record_that_the_database_refuses_fails_alone() {
    let file = File::new();
    let store = file.open().await;
    file.sql(
        "CREATE TRIGGER picky BEFORE INSERT ON tower_state WHEN new.body = 'bad'
         BEGIN SELECT raise(ABORT, 'refused'); END",
    );
    let bodies = (0..50).map(|id| entry(if id == 30 { "bad" } else { "good" }));
    let answers = put_all(&store, bodies).await;
    let failed: HashSet<_> = (0..50).filter(|&id| answers[id].is_err()).collect();
    assert_eq!(failed, [30].into());
    assert_eq!(file.count("SELECT count(*) FROM tower_state"), 49);
}

#[tokio::test]
async fn a_row_that_cannot_be_read_fails_alone_and_is_not_absent() {
    let file = File::new();
    let store = file.open().await;
    put_all(&store, (0..20).map(|_| entry("good"))).await;
    file.sql("UPDATE tower_state SET body = CAST(x'ff' AS TEXT) WHERE id LIKE '%09'");
    let answers = join_all((0..20).map(|id| store.get(key(id)))).await;
    let failed: Vec<_> = (0..20).filter(|&id| answers[id].is_err()).collect();
    assert_eq!(failed, [9]);
    assert!(store.insert(key(9), entry("")).await.is_err());
}

#[tokio::test]
async fn a_write_is_made_even_if_its_future_and_the_store_are_dropped() {
    let file = File::new();
    drop(file.open().await.insert(key(1), entry("kept")));
    let store = file.open().await;
    eventually("the write is made", async || {
        body(&store, 1).await.is_some()
    })
    .await;
}

#[tokio::test]
async fn expired_rows_go_by_themselves() {
    let file = File::new();
    let store = file.open().await;
    let brief = (0..1500).map(|_| entry("").expires_in(Duration::from_millis(1)));
    put_all(&store, brief.chain([entry("for ever")])).await;
    let rows = "SELECT count(*) FROM tower_state";
    eventually("one row is left", async || file.count(rows) == 1).await;
}

#[tokio::test]
async fn it_is_closed_when_its_last_clone_has_gone() {
    let file = File::new();
    let store = file.open().await;
    let (clone, mut closed) = (store.clone(), Box::pin(store.closed()));
    drop(store);
    clone.expire(1).await.unwrap();
    assert!(
        futures_util::future::poll_immediate(&mut closed)
            .await
            .is_none()
    );
    drop(clone);
    closed.await;
    // Any connection to a file in WAL mode would hold a lock that forbids this.
    file.sql("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;");
}
