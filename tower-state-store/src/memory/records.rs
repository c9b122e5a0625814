//! The records, with an index for each order in which they are listed or freed.

use std::{
    borrow::Cow,
    collections::{
        BTreeSet,
        Bound::{Excluded, Included, Unbounded},
    },
    time::{Duration, SystemTime},
};

use foldhash::HashMap;

use crate::{Entry, Filter, Key, Query, Record};

/// A duration, or a time since the Unix epoch. Unlike `SystemTime`, it has a least and a greatest
/// value to bound a range with.
pub(super) type Nanos = u64;

pub(super) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

pub(super) fn since_epoch(time: SystemTime) -> Nanos {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos)
}

pub(super) fn time(since_epoch: Nanos) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(since_epoch)
}

/// A key within its space: the group and the id.
type Id = (u64, u128);

/// A space, a tag, and a record's creation time and id.
type Tagged = (&'static str, Cow<'static, str>, (Nanos, Id));

/// A record as it is kept. It may have expired.
pub(super) struct Stored {
    pub(super) entry: Entry,
    created_at: Nanos,
    written_at: Nanos,
}

impl Stored {
    fn expires_at(&self) -> Option<Nanos> {
        Some(self.written_at.saturating_add(nanos(self.entry.ttl?)))
    }

    fn tagged(&self, key: Key) -> Option<Tagged> {
        let place = (self.created_at, (key.group, key.id));
        Some((key.space, self.entry.tag.clone()?, place))
    }

    pub(super) fn read(&self, key: Key, now: Nanos) -> Record {
        Record {
            key,
            entry: self.entry.clone(),
            created_at: time(self.created_at),
            written_at: time(self.written_at),
            read_at: time(now),
        }
    }
}

#[derive(Default)]
pub(super) struct Records {
    by_key: HashMap<Key, Box<Stored>>,
    by_space: HashMap<&'static str, BTreeSet<Id>>,
    indexes: EntryIndexes,
}

/// All that must follow a record's entry when that changes.
#[derive(Default)]
struct EntryIndexes {
    by_tag: BTreeSet<Tagged>,
    by_expiry: BTreeSet<(Nanos, Key)>,
    bytes: usize,
}

impl EntryIndexes {
    fn add(&mut self, key: Key, stored: &Stored) {
        self.bytes += stored.entry.body.capacity();
        if let Some(tagged) = stored.tagged(key) {
            self.by_tag.insert(tagged);
        }
        if let Some(end) = stored.expires_at() {
            self.by_expiry.insert((end, key));
        }
    }

    fn remove(&mut self, key: Key, stored: &Stored) {
        self.bytes -= stored.entry.body.capacity();
        if let Some(tagged) = stored.tagged(key) {
            self.by_tag.remove(&tagged);
        }
        if let Some(end) = stored.expires_at() {
            self.by_expiry.remove(&(end, key));
        }
    }
}

impl Records {
    /// How many there are, with those that have expired but are not yet freed.
    pub(super) fn count(&self) -> usize {
        self.by_key.len()
    }

    /// The room that their bodies take.
    pub(super) fn bytes(&self) -> usize {
        self.indexes.bytes
    }

    pub(super) fn live(&self, key: Key, now: Nanos) -> Option<&Stored> {
        let stored = self.by_key.get(&key)?;
        (stored.expires_at().is_none_or(|end| now < end)).then_some(stored)
    }

    /// Makes a new record. The key may still hold an expired one.
    pub(super) fn add(&mut self, key: Key, entry: Entry, now: Nanos) {
        let stored = Box::new(Stored {
            entry,
            created_at: now,
            written_at: now,
        });
        self.remove(key);
        self.indexes.add(key, &stored);
        let ids = self.by_space.entry(key.space).or_default();
        ids.insert((key.group, key.id));
        self.by_key.insert(key, stored);
    }

    /// Gives a record another entry.
    pub(super) fn replace(&mut self, key: Key, entry: Entry, now: Nanos) {
        if let Some(stored) = self.by_key.get_mut(&key) {
            self.indexes.remove(key, stored);
            (stored.entry, stored.written_at) = (entry, now);
            self.indexes.add(key, stored);
        }
    }

    pub(super) fn remove(&mut self, key: Key) {
        if let Some(stored) = self.by_key.remove(&key) {
            self.indexes.remove(key, &stored);
            let ids = self.by_space.entry(key.space).or_default();
            ids.remove(&(key.group, key.id));
        }
    }

    /// Frees at most `limit` expired records, and says how many there were.
    pub(super) fn expire(&mut self, now: Nanos, limit: usize) -> usize {
        let mut freed = 0;
        while freed < limit
            && let Some(&(end, key)) = self.indexes.by_expiry.first()
            && end <= now
        {
            self.remove(key);
            freed += 1;
        }
        freed
    }

    pub(super) fn list(&self, query: &Query, now: Nanos) -> Vec<Record> {
        let space = query.space;
        (self.ids(query).map(|(group, id)| Key { space, group, id }))
            .filter_map(|key| Some(self.live(key, now)?.read(key, now)))
            .take(query.limit)
            .collect()
    }

    /// What `query` asks for, in its order, from its cursor on.
    fn ids(&self, query: &Query) -> Box<dyn Iterator<Item = Id> + '_> {
        let cursor =
            (query.after).map(|it| (since_epoch(it.created_at), (it.key.group, it.key.id)));
        let by_id = |start| {
            let ids = self.by_space.get(query.space).into_iter();
            ids.flat_map(move |ids| ids.range((start, Unbounded)).copied())
        };
        // No record is created at either end of time, so the ranges lose none by leaving them out.
        let (first, last) = ((0, (0, 0)), (Nanos::MAX, (u64::MAX, u128::MAX)));
        let by_tag = |tag: &Cow<'static, str>, start, end| {
            let range = (query.space, tag.clone(), start)..(query.space, tag.clone(), end);
            let places = self.indexes.by_tag.range(range).map(|&(_, _, place)| place);
            places
                .filter(move |&place| place != start)
                .map(|(_, id)| id)
        };
        match &query.filter {
            Filter::All => Box::new(by_id(cursor.map_or(Unbounded, |(_, id)| Excluded(id)))),
            &Filter::Group(group) => {
                let start = match cursor {
                    Some((_, id)) if id.0 >= group => Excluded(id),
                    _ => Included((group, 0)),
                };
                Box::new(by_id(start).take_while(move |id| id.0 == group))
            }
            Filter::Tag(tag) => Box::new(by_tag(tag, cursor.unwrap_or(first), last)),
            Filter::TagNewestFirst(tag) => {
                Box::new(by_tag(tag, first, cursor.unwrap_or(last)).rev())
            }
        }
    }
}
