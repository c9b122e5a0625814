//! Waking the jobs that rest until a given time, or until there is news on a topic.
//!
//! An alarm's key begins with its time, so a store lists a workflow's next alarm first, and one row
//! shows whether any is due.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tower_classify::Fingerprint;
use tower_idempotent::LedgerError;
use tower_state_store::{
    Entry, Filter, Key, Query, Record, Store,
    records::{self, MAX_PAGE, decode, encode},
};

use super::record::{StoredJob, epoch_millis};
use crate::{RunId, store::RunStore};

const ALARMS: &str = "saga_alarm";
/// Nothing but news removes the alarms of a topic, and that may never come.
const TOPIC_LIFETIME: Duration = Duration::from_hours(90 * 24);

#[derive(Serialize, Deserialize)]
struct Alarm {
    #[serde(flatten)]
    id: RunId,
    /// The go that set it. After a later one it means nothing.
    token: u64,
}

impl RunStore {
    pub(super) async fn set_alarm(&self, job: &StoredJob) -> Result<(), LedgerError> {
        match key_of(job) {
            Some(key) => self.put_alarm(key, entry_of(job)).await,
            None => Ok(()),
        }
    }

    pub(super) async fn set_alarm_on(
        &self,
        topic: &str,
        job: &StoredJob,
    ) -> Result<(), LedgerError> {
        let key = Key {
            group: group_of(("topic", topic)),
            ..job.id.key(ALARMS, "")
        };
        let entry = entry_of(job).expires_in(TOPIC_LIFETIME);
        self.put_alarm(key, entry).await
    }

    async fn put_alarm(&self, key: Key, entry: Entry) -> Result<(), LedgerError> {
        records::update_from(&self.records, key, None, |_| Ok((Some(entry.clone()), ()))).await
    }

    pub(crate) async fn ring_alarms_on(&self, topic: &str) -> Result<(), LedgerError> {
        let group = group_of(("topic", topic));
        let rung = self.each_in_group(ALARMS, group, |alarm| self.ring(alarm));
        rung.await.map(drop)
    }

    pub(super) async fn clear_alarm(&self, job: &StoredJob) -> Result<(), LedgerError> {
        match key_of(job) {
            Some(key) => self.delete(key).await,
            None => Ok(()),
        }
    }

    /// Wakes a page of the workflow's jobs whose time has come.
    pub(super) async fn ring_alarms(&self, workflow: &str) -> Result<(), LedgerError> {
        let due = async |limit| {
            let query = Query {
                space: ALARMS,
                filter: Filter::Group(group_of(("time", workflow))),
                after: None,
                limit,
            };
            let mut alarms = self.records.list(query).await?;
            alarms.retain(|it| it.key.id >> 64 <= epoch_millis(it.read_at).into());
            Ok::<_, LedgerError>(alarms)
        };
        if !due(1).await?.is_empty() {
            try_join_all(due(MAX_PAGE).await?.into_iter().map(|it| self.ring(it))).await?;
        }
        Ok(())
    }

    async fn ring(&self, record: Record) -> Result<(), LedgerError> {
        let wake = async {
            let Alarm { id, token } = decode(&record)?;
            let wake =
                |job: Option<StoredJob>| Some(job.filter(|it| it.token == token)?.awakened());
            self.update_job(&id, wake).await
        };
        match wake.await {
            // Left in place, it would stand before every other alarm.
            Err(error @ LedgerError::Unreadable(_)) => {
                tracing::error!(%error, "dropped an alarm");
            }
            woken => drop(woken?),
        }
        // A later go may have set a topic's alarm anew, and that one must stay.
        let gone = Entry::new(record.entry.format, record.entry.body).expires_in(Duration::ZERO);
        let _ = self
            .records
            .swap(record.key, record.entry.version, gone)
            .await?;
        Ok(())
    }
}

fn entry_of(job: &StoredJob) -> Entry {
    let (id, token) = (job.id.clone(), job.token);
    encode(&Alarm { id, token })
}

fn key_of(job: &StoredJob) -> Option<Key> {
    Some(Key {
        space: ALARMS,
        group: group_of(("time", &job.workflow)),
        id: u128::from(job.alarm_ms?) << 64 | u128::from(job.id.key(ALARMS, "").group),
    })
}

fn group_of(name: (&str, &str)) -> u64 {
    let name = Fingerprint::of(&name);
    name.expect("text has a fingerprint").to_u64()
}
