//! Telling other processes that a request opened or was decided, or that a doubt opened or ended.
//!
//! A store has no transaction over two keys, so a writer [announces](announce) a change before it
//! makes it, and the reader checks the event against the record. A crash between the two leaves an
//! event that never comes true, and never a change that nobody hears of.
//!
//! Each subscriber has a [`Queue`] of its own. With no subscriber, nothing is written.

mod queue;
mod subscribers;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::queue::{Queue, Queued};
use crate::{Key, Store, StoreError};

/// How long an event waits for its subscriber, and how long a subscriber may stay away.
pub const LIFETIME: Duration = Duration::from_hours(7 * 24);

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A call waits for a person.
    RequestOpened,
    /// A person approved, edited or denied it.
    RequestDecided,
    /// Nobody knows whether a write happened.
    DoubtOpened,
    /// That has been found out.
    DoubtEnded,
}

impl EventKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::RequestOpened,
        Self::RequestDecided,
        Self::DoubtOpened,
        Self::DoubtEnded,
    ];
}

/// A change to a request or a doubt. It holds no arguments or results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// The id of the request, or of the ledger's record.
    pub id: String,
    /// The tool that was called.
    pub tool: String,
    /// The run that called it.
    pub run: Option<String>,
    /// Whose call it is.
    pub caller: Option<String>,
    /// The attempt that a doubt is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downstream_key: Option<String>,
    /// How a doubt ended, for when its record has gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub happened: Option<bool>,
}

impl Event {
    /// The same for all who announce this event, so that it is queued once.
    fn number(&self, record: Key, round: u64) -> u128 {
        let place = u128::from(round) << 8 | self.kind as u128;
        record.id ^ u128::from(record.group) << 64 ^ place
    }
}

/// Queues `event` for each subscriber. Make the change only once this has succeeded.
///
/// `round` tells apart the requests or attempts that the key `record` holds over time.
pub async fn announce(
    store: &dyn Store,
    record: Key,
    round: u64,
    event: &Event,
) -> Result<(), StoreError> {
    for queue in subscribers::of(store, event.kind).await? {
        queue::push(store, queue, event.number(record, round), event).await?;
    }
    Ok(())
}

/// Takes back an event whose change will never be made, which spares its readers the check.
pub async fn retract(
    store: &dyn Store,
    record: Key,
    round: u64,
    event: &Event,
) -> Result<(), StoreError> {
    for queue in subscribers::of(store, event.kind).await? {
        queue::remove(store, queue, event.number(record, round)).await?;
    }
    Ok(())
}
