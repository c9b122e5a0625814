mod connect;
mod database;
mod file;
mod listing;

use std::{
    fmt,
    path::{self, Path, PathBuf},
    thread,
};

use tokio::{
    runtime,
    sync::{oneshot, watch},
};

use self::database::Sqlite;
use crate::{
    StoreError,
    durable::{Queues, Worker, forward_to_queues},
};

/// Records in a SQLite file, which several processes of one machine may share. Clones share
/// their connections.
///
/// A write is on the disk before it is answered, and concurrent writes share a commit. Two threads
/// of the store's own do the work, so no call blocks the async runtime.
///
/// ```no_run
/// # async fn open() -> Result<(), tower_state_store::StoreError> {
/// let store = tower_state_store::SqliteStore::open("harness.db").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    queues: Queues,
    path: PathBuf,
    /// Each thread holds a sender until it has closed its connection.
    threads: watch::Receiver<()>,
}

impl SqliteStore {
    /// Opens the file, creating it and its tables if need be. It must be on a local disk.
    ///
    /// Records hold arguments and results. So on Unix a new file is for its owner alone, and one
    /// that exists loses what it allowed to users outside its group.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        if path == "" || path == ":memory:" {
            let message = "SQLite needs a file's path; for a store in memory, use `memory:`";
            return Err(StoreError::Config(message.into()));
        }
        // SQLite would read a relative path that begins with `file:` as a URI.
        let path = path::absolute(path).map_err(StoreError::backend)?;
        let (queues, workers) = Queues::new();
        let (running, threads) = watch::channel(());
        for worker in workers {
            start(worker, path.clone(), running.clone()).await?;
        }
        Ok(Self {
            queues,
            path,
            threads,
        })
    }

    /// Ends when every clone of the store has been dropped, and its connections are closed.
    ///
    /// Wait for it before a `fork`. A child that inherits a connection takes the parent's locks for
    /// its own, also in the connections that it opens itself.
    pub fn closed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut threads = self.threads.clone();
        async move { while threads.changed().await.is_ok() {} }
    }
}

async fn start(
    worker: Worker,
    path: PathBuf,
    running: watch::Sender<()>,
) -> Result<(), StoreError> {
    let (opened, is_open) = oneshot::channel();
    let work = move || {
        let runtime = runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(StoreError::backend);
        match runtime.and_then(|runtime| Ok((runtime, connect::connect(&path)?))) {
            Ok((runtime, connection)) => {
                let _ = opened.send(Ok(()));
                runtime.block_on(worker.run(Sqlite(connection)));
            }
            Err(error) => drop(opened.send(Err(error))),
        }
        drop(running);
    };
    let thread = thread::Builder::new().name("sqlite-store".into());
    thread.spawn(work).map_err(StoreError::backend)?;
    is_open.await.map_err(StoreError::backend)?
}

forward_to_queues!(SqliteStore);

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}
