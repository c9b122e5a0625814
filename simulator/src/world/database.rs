//! The records that all processes share. Their bodies are never read here.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use tower_harness::store::{Cursor, Entry, Filter, Key, Query, Record, Version, Written};

#[derive(Default)]
pub(crate) struct Database {
    records: BTreeMap<Key, Record>,
    writes: u64,
}

impl Database {
    pub(super) fn get(&self, key: Key, now: SystemTime) -> Option<Record> {
        let record = self.records.get(&key).filter(|it| is_live(it, now))?;
        Some(self.read(record, now))
    }

    pub(super) fn write(
        &mut self,
        key: Key,
        expected: Option<Version>,
        entry: Entry,
        now: SystemTime,
    ) -> Written {
        let held = self.get(key, now);
        if held.as_ref().map(|record| record.entry.version) != expected {
            return Written::Refused(held.map(Box::new));
        }
        self.writes += 1;
        let at = self.precise(now);
        if entry.ttl == Some(Duration::ZERO) {
            self.records.remove(&key);
            return Written::Stored { at };
        }
        let record = Record {
            key,
            entry,
            created_at: held.map_or(at, |record| record.created_at),
            written_at: at,
            read_at: at,
        };
        self.records.insert(key, record);
        Written::Stored { at }
    }

    pub(super) fn list(&self, query: &Query, now: SystemTime) -> Vec<Record> {
        let is_wanted = |record: &&Record| {
            let (place, after) = (Cursor::from(*record), query.after);
            let has_tag = |tag| record.entry.tag.as_ref() == Some(tag);
            let is_later = after.is_none_or(|after| record.key > after.key);
            match &query.filter {
                Filter::All => is_later,
                Filter::Group(group) => record.key.group == *group && is_later,
                Filter::Tag(tag) => has_tag(tag) && after.is_none_or(|it| place > it),
                Filter::TagNewestFirst(tag) => has_tag(tag) && after.is_none_or(|it| place < it),
            }
        };
        let live = (self.records.values())
            .filter(|record| record.key.space == query.space && is_live(record, now));
        let mut found: Vec<_> = live.filter(is_wanted).collect();
        match query.filter {
            Filter::Tag(_) => found.sort_by_key(|it| Cursor::from(*it)),
            Filter::TagNewestFirst(_) => {
                found.sort_by_key(|it| std::cmp::Reverse(Cursor::from(*it)))
            }
            Filter::All | Filter::Group(_) => {}
        }
        let page = found.into_iter().take(query.limit);
        page.map(|record| self.read(record, now)).collect()
    }

    pub(crate) fn expire(&mut self, limit: usize, now: SystemTime) -> usize {
        let expired = self.records.extract_if(.., |_, it| !is_live(it, now));
        expired.take(limit).count()
    }

    fn read(&self, record: &Record, now: SystemTime) -> Record {
        Record {
            read_at: self.precise(now),
            ..record.clone()
        }
    }

    /// Some keys are random, so they must never break a tie in a listing by time.
    fn precise(&self, now: SystemTime) -> SystemTime {
        now + Duration::from_nanos(self.writes)
    }
}

fn is_live(record: &Record, now: SystemTime) -> bool {
    let end = (record.entry.ttl).and_then(|ttl| record.written_at.checked_add(ttl));
    end.is_none_or(|end| now < end)
}
