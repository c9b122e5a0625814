//! One subscriber's events.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{Event, EventKind, LIFETIME, subscribers};
use crate::{
    Cursor, Entry, Filter, Key, Record, Store, StoreError, Version, Written,
    records::{self, decode, encode},
};

const SPACE: &str = "event";

/// The events that one subscriber has yet to handle. Processes with the same number share them.
#[derive(Clone, Debug)]
pub struct Queue {
    store: Arc<dyn Store>,
    number: u64,
}

/// An event in a [`Queue`], as it was read.
#[derive(Clone, Debug)]
pub struct Queued {
    /// The event, which may not have come true.
    pub event: Event,
    /// When it was first announced, on the store's clock.
    pub announced_at: SystemTime,
    /// How long before it was read it was last announced or put off.
    pub quiet: Duration,
    /// How often it has been [put off](Queue::put_off).
    pub delays: u32,
    key: Key,
    version: Version,
    /// How long ago it was first announced.
    age: Duration,
}

#[derive(Serialize, Deserialize)]
struct Body {
    event: Event,
    /// How long after the record's last write it is due.
    delay: Duration,
    delays: u32,
}

impl Queue {
    /// The queue with this number, which is best a hash of its subscriber's name.
    pub fn new(store: Arc<dyn Store>, number: u64) -> Self {
        Self { store, number }
    }

    /// Has events of these kinds queued for the next [`LIFETIME`]. Says whether any was not until now.
    pub async fn subscribe(&self, kinds: &[EventKind]) -> Result<bool, StoreError> {
        subscribers::add(&*self.store, self.number, kinds).await
    }

    /// A page of the events that are not put off, oldest first, and where the next one starts.
    pub async fn due(
        &self,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<(Vec<Queued>, Option<Cursor>), StoreError> {
        let read = |record: &Record| {
            let body: Body = decode(record)?;
            let age = record.read_at.duration_since(record.created_at);
            Ok((record.age() >= body.delay).then(|| Queued {
                event: body.event,
                announced_at: record.created_at,
                quiet: record.age(),
                delays: body.delays,
                key: record.key,
                version: record.entry.version,
                age: age.unwrap_or_default(),
            }))
        };
        let filter = Filter::Tag(tag(self.number).into());
        records::page(&*self.store, SPACE, filter, after, limit, read).await
    }

    /// Hides an event from every process for `delay`, to work on it or to try it later. Says whether
    /// it was still as it was read.
    pub async fn put_off(&self, queued: &mut Queued, delay: Duration) -> Result<bool, StoreError> {
        let body = Body {
            event: queued.event.clone(),
            delay,
            delays: queued.delays.saturating_add(1),
        };
        let entry = encode(&body).tagged(tag(self.number));
        let entry = entry.expires_in(LIFETIME.saturating_sub(queued.age));
        let version = entry.version;
        let written = self.store.swap(queued.key, queued.version, entry).await?;
        let is_ours = matches!(written, Written::Stored { .. });
        if is_ours {
            (queued.version, queued.delays) = (version, body.delays);
        }
        Ok(is_ours)
    }

    /// Ends an event that has been handled. Its key stays, so that it is not queued again.
    pub async fn finish(&self, queued: &Queued) -> Result<(), StoreError> {
        let handled = || encode(&()).expires_in(LIFETIME);
        match self
            .store
            .swap(queued.key, queued.version, handled())
            .await?
        {
            Written::Stored { .. } => Ok(()),
            Written::Refused(held) => {
                let finish = |held: Option<&Record>| Ok((held.map(|_| handled()), ()));
                records::update_from(&*self.store, queued.key, held.map(|it| *it), finish).await
            }
        }
    }

    /// Drops an event that has not come true, unless it has been announced again since it was read.
    pub async fn discard(&self, queued: &Queued) -> Result<(), StoreError> {
        let written = self.store.swap(queued.key, queued.version, gone()).await;
        written.map(drop)
    }
}

impl Queued {
    /// Names the event, the same in every queue and process.
    pub fn id(&self) -> u128 {
        self.key.id
    }
}

/// An event that is there already is written again, so that no reader discards it for its age.
pub(super) async fn push(
    store: &dyn Store,
    queue: u64,
    number: u128,
    event: &Event,
) -> Result<(), StoreError> {
    records::update_from(store, key(queue, number), None, |held| {
        if held.is_some_and(|held| held.entry.tag.is_none()) {
            return Ok((None, ()));
        }
        let earlier = held.and_then(|held| Some((decode::<Body>(held).ok()?, held.age())));
        let (delay, delays) = earlier.map_or((Duration::ZERO, 0), |(body, age)| {
            (body.delay.saturating_sub(age), body.delays)
        });
        let entry = encode(&Body {
            event: event.clone(),
            delay,
            delays,
        });
        Ok((Some(entry.tagged(tag(queue)).expires_in(LIFETIME)), ()))
    })
    .await
}

pub(super) async fn remove(store: &dyn Store, queue: u64, number: u128) -> Result<(), StoreError> {
    records::update(store, key(queue, number), |held| {
        Ok((held.map(|_| gone()), ()))
    })
    .await
}

fn key(queue: u64, number: u128) -> Key {
    Key {
        space: SPACE,
        group: queue,
        id: number,
    }
}

fn tag(queue: u64) -> String {
    format!("{queue:016x}")
}

fn gone() -> Entry {
    encode(&()).expires_in(Duration::ZERO)
}
