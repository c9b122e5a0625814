use std::{
    cell::Cell,
    error::Error,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::file;
use crate::{
    StoreError,
    durable::{FORMAT, TIMEOUT, check_format, is_outdated},
    warning,
};

/// SQLite's own waits grow to 100 ms, which lets one busy process starve the others.
const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// Probes and impatient calls fail from here on, although the wait may yet end well.
const LONG_WAIT: Duration = Duration::from_secs(2);

type BoxError = Box<dyn Error + Send + Sync>;

/// Opens a connection to a file that has the tables of this format.
pub(super) fn connect(path: &Path) -> Result<Connection, StoreError> {
    try_connect(path).map_err(|error| match error.downcast::<StoreError>() {
        Ok(error) => *error,
        Err(error) => StoreError::backend(format!("cannot open {}: {error}", path.display())),
    })
}

fn try_connect(path: &Path) -> Result<Connection, BoxError> {
    file::create(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(pause))?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA cache_size = -32768;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    // A file of a newer format is left just as it is.
    let current = format(&connection)?.filter(|&found| !is_outdated(found));
    current.map(check_format).transpose()?;
    use_wal(&connection)?;
    if current.is_none() {
        create_or_migrate(&mut connection)?;
    }
    // This read also makes the side files, if the switch to WAL has not.
    check_format(stored_format(&connection)?)?;
    if let Err(error) = file::restrict(path) {
        tracing::warn!(?path, %error, "other users may be able to read the store");
    }
    Ok(connection)
}

/// Waits for another process's lock. Returns false when it is time to give up.
fn pause(tries: i32) -> bool {
    thread_local! {
        /// The tries are no clock: on a busy machine, each sleep takes several times as long.
        static SINCE: Cell<Instant> = Cell::new(Instant::now());
    }
    if tries == 0 {
        SINCE.set(Instant::now());
    }
    thread::sleep(BUSY_PAUSE);
    let waited = SINCE.get().elapsed();
    if waited >= LONG_WAIT {
        warning::warn(&StoreError::backend(
            "the database is locked by another connection",
        ));
    }
    waited < TIMEOUT
}

fn use_wal(connection: &Connection) -> Result<(), BoxError> {
    // When processes race to switch a new file, SQLite reports the lock without waiting for it.
    let give_up = tokio::time::Instant::now() + TIMEOUT;
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |row| {
            row.get::<_, String>(0)
        }) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err("its file system does not support a write-ahead log".into()),
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && tokio::time::Instant::now() < give_up =>
            {
                thread::sleep(BUSY_PAUSE);
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn create_or_migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process, even of a newer release, may have had the lock first.
    match format(&transaction)? {
        None => transaction.execute_batch(include_str!("schema.sql"))?,
        Some(found) if is_outdated(found) => {
            transaction.execute("UPDATE tower_state_format SET format = ?1", [FORMAT])?;
        }
        Some(_) => {}
    }
    transaction.commit()
}

/// `None` if the tables are yet to be made.
fn format(connection: &Connection) -> rusqlite::Result<Option<i32>> {
    let table = "SELECT 1 FROM sqlite_schema WHERE name = 'tower_state_format'";
    let exists = connection.prepare(table)?.exists([])?;
    exists.then(|| stored_format(connection)).transpose()
}

pub(super) fn stored_format(connection: &Connection) -> rusqlite::Result<i32> {
    let mut statement = connection.prepare_cached("SELECT format FROM tower_state_format")?;
    statement.query_row([], |row| row.get(0))
}
