//! The store's operations as a saga uses them: typed, and bounded in time.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;
use tower_idempotent::LedgerError;
use tower_state_store::{
    Cursor, Entry, Filter, Key, Query, Record, StoreError, StoreFuture, Written,
};

use crate::{RunId, Sagas, head::Head};

pub(crate) const RUNS: &str = "saga";
pub(crate) const STEPS: &str = "saga_step";
pub(crate) const CHECKPOINTS: &str = "saga_checkpoint";
pub(crate) const OPEN: &str = "open";
pub(crate) const MAX_PAGE: usize = 1000;
const FORMAT: u16 = 1;
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a write is tried on a record that keeps changing.
const MAX_RACES: usize = 32;

pub(crate) fn encode(body: &impl Serialize) -> Entry {
    let json = serde_json::to_string(body).expect("a record holds only JSON values");
    Entry::new(FORMAT, json)
}

pub(crate) fn decode<T: DeserializeOwned>(record: &Record) -> Result<T, LedgerError> {
    // The parser's error may quote the body, so it is left out.
    serde_json::from_str(record.body(FORMAT)?)
        .map_err(|_| LedgerError::Unreadable(record.key.to_string()))
}

async fn bounded<T>(operation: StoreFuture<'_, T>) -> Result<T, LedgerError> {
    let answer = timeout(STORE_TIMEOUT, operation).await;
    Ok(answer.map_err(|_| StoreError::backend("it did not answer in time"))??)
}

impl Sagas {
    pub(crate) async fn get(&self, key: Key) -> Result<Option<Record>, LedgerError> {
        bounded(self.ledger.shared_store().get(key)).await
    }

    pub(crate) async fn insert(&self, key: Key, entry: Entry) -> Result<Written, LedgerError> {
        bounded(self.ledger.shared_store().insert(key, entry)).await
    }

    /// Says whether the record was still as it was read.
    pub(crate) async fn replace(&self, old: &Record, new: Entry) -> Result<bool, LedgerError> {
        let swap = (self.ledger.shared_store()).swap(old.key, old.entry.version, new);
        Ok(matches!(bounded(swap).await?, Written::Stored { .. }))
    }

    /// Makes a record expire in `ttl`. Zero deletes it.
    pub(crate) async fn expire(&self, record: &Record, ttl: Duration) -> Result<(), LedgerError> {
        let entry = Entry::new(record.entry.format, record.entry.body.clone()).expires_in(ttl);
        let replaced = self.replace(record, entry).await?;
        replaced.then_some(()).ok_or(LedgerError::Changed)
    }

    pub(crate) async fn delete(&self, key: Key) -> Result<(), LedgerError> {
        match self.get(key).await? {
            Some(record) => self.expire(&record, Duration::ZERO).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn list(&self, query: Query) -> Result<Vec<Record>, LedgerError> {
        bounded(self.ledger.shared_store().list(query)).await
    }

    /// Reads all of a run's records in `space`, a page at a time.
    pub(crate) async fn each_page<T, Fut>(
        &self,
        id: &RunId,
        space: &'static str,
        visit: impl Fn(Record) -> Fut,
    ) -> Result<Vec<T>, LedgerError>
    where
        Fut: Future<Output = Result<T, LedgerError>>,
    {
        let (mut visited, mut after) = (Vec::new(), None);
        loop {
            let query = Query {
                space,
                filter: Filter::Group(id.key(space, "").group),
                after,
                limit: MAX_PAGE,
            };
            let page = self.list(query).await?;
            after = page.get(MAX_PAGE - 1).map(Cursor::from);
            // Together, so that a database serves them in groups.
            visited.extend(try_join_all(page.into_iter().map(&visit)).await?);
            if after.is_none() {
                return Ok(visited);
            }
        }
    }

    /// Writes what `change` makes of a run's record, if anything, and gives the record as it then is.
    pub(crate) async fn update(
        &self,
        id: &RunId,
        change: impl Fn(Option<Head>) -> Option<Head>,
    ) -> Result<Option<Head>, LedgerError> {
        let key = id.key(RUNS, "");
        for _ in 0..MAX_RACES {
            let record = self.get(key).await?;
            let old = record.as_ref().map(Head::read).transpose()?;
            let Some(new) = change(old.clone()) else {
                return Ok(old);
            };
            let entry = if new.released {
                encode(&new).expires_in(self.ledger.retention_time())
            } else {
                encode(&new).tagged(OPEN)
            };
            let stored = match &record {
                Some(record) => self.replace(record, entry).await?,
                None => matches!(self.insert(key, entry).await?, Written::Stored { .. }),
            };
            if stored {
                return Ok(Some(new));
            }
        }
        Err(LedgerError::Changed)
    }
}
