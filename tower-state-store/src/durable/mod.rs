//! What the database stores share: the queues, group commit, and the shape of a row.

mod queues;
mod row;
mod worker;

use std::time::Duration;

#[cfg(feature = "sqlite")]
pub(crate) use self::worker::Worker;
pub(crate) use self::{
    queues::{Queues, forward_to_queues},
    row::{Row, Write},
};
use crate::{Key, Query, Record, StoreError, Written};

/// The version of the stored format.
///
/// Format 2 has the tables of format 1. Its records have keys that a program of format 1 would not
/// compute, so such a program would miss them and repeat their actions.
pub(crate) const FORMAT: u16 = 2;

/// How long a database may keep us waiting.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

/// One line to a database, used by one [`Worker`].
pub(crate) trait Database {
    /// Applies the writes in one durable transaction, those of one key in their order.
    async fn commit(&mut self, writes: &[Write]) -> Result<Vec<Written>, Fault>;

    async fn get(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>, Fault>;

    async fn list(&mut self, query: &Query) -> Result<Vec<Record>, Fault>;

    async fn expire(&mut self, limit: i64) -> Result<usize, Fault>;
}

/// An error, and whom it concerns.
pub(crate) struct Fault {
    pub(crate) reach: Reach,
    pub(crate) error: StoreError,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Perhaps one record alone. Nothing was committed, so each may be tried by itself.
    Record,
    /// The whole group, which may have been committed.
    Group,
    /// The database does not answer, so those who wait behind the group fail too.
    Queue,
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        let reach = Reach::Group;
        Self { reach, error }
    }
}

/// Whether a store of this format is migrated when it is opened.
pub(crate) fn is_outdated(found: i32) -> bool {
    const _: () = assert!(
        FORMAT == 2,
        "a new format needs a migration in each database"
    );
    found == 1
}

/// Refuses a schema that this release cannot use.
pub(crate) fn check_format(found: i32) -> Result<(), StoreError> {
    match u16::try_from(found) {
        Ok(FORMAT) => Ok(()),
        Ok(found) if found > FORMAT => Err(StoreError::NewerFormat {
            found,
            supported: FORMAT,
        }),
        _ => Err(StoreError::backend(format!("{found} is no known format"))),
    }
}
