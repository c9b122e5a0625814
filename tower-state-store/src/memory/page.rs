use std::{collections::BTreeMap, hash::BuildHasher};

use super::{
    clock::{Clock, Tick},
    shard::{Place, Shard},
    slots::Slot,
};
use crate::{Filter, Key, Query, Record};

const FIRST: Place = (0, 0, 0);
const LAST: Place = (Tick::MAX, u64::MAX, u128::MAX);

/// Merges the shards' records into one page, copying only those that may end up on it.
pub(super) struct Page<'a> {
    query: &'a Query,
    clock: &'a Clock,
    now: Tick,
    /// The rank of the cursor. `None` is before every record.
    after: Option<Place>,
    records: BTreeMap<Place, Record>,
}

impl<'a> Page<'a> {
    pub(super) fn new(query: &'a Query, clock: &'a Clock) -> Self {
        let after =
            query.after.and_then(
                |cursor| match (clock.tick(cursor.created_at), &query.filter) {
                    (None, Filter::Tag(_)) => None,
                    (None, Filter::TagNewestFirst(_)) => Some(LAST),
                    (created, filter) => Some(rank(filter, created.unwrap_or(0), cursor.key)),
                },
            );
        Self {
            query,
            clock,
            now: clock.now(),
            after,
            records: BTreeMap::new(),
        }
    }

    pub(super) fn fill_from(&mut self, shard: &mut Shard, hasher: &impl BuildHasher) {
        let (space, from) = (self.query.space, self.after.unwrap_or(FIRST));
        match &self.query.filter {
            Filter::All => self.offer_each(shard.all()),
            Filter::Group(group) => {
                let chain = shard.chain(hasher.hash_one(group) as u32);
                self.offer_each(chain.filter(|slot| slot.key.group == *group));
            }
            Filter::Tag(tag) => {
                self.offer_sorted(shard.tagged(space, tag.clone(), from..=LAST));
                self.offer_each(shard.last_tagged(tag).into_iter());
            }
            Filter::TagNewestFirst(tag) => {
                let older = shard.tagged(space, tag.clone(), FIRST..=mirror(from));
                self.offer_sorted(older.rev());
                self.offer_each(shard.last_tagged(tag).into_iter());
            }
        }
    }

    pub(super) fn into_records(self) -> Vec<Record> {
        self.records.into_values().collect()
    }

    fn offer_each<'s>(&mut self, slots: impl Iterator<Item = &'s Slot>) {
        for slot in slots.filter(|slot| slot.key.space == self.query.space) {
            self.offer(slot);
        }
    }

    fn offer_sorted<'s>(&mut self, mut slots: impl Iterator<Item = &'s Slot>) {
        slots.all(|slot| self.offer(slot));
    }

    /// Returns false if the record falls beyond the page's end.
    fn offer(&mut self, slot: &Slot) -> bool {
        let rank = rank(&self.query.filter, slot.created, slot.key);
        let is_full = self.records.len() == self.query.limit;
        if is_full && self.records.keys().next_back() < Some(&rank) {
            return false;
        }
        if Some(rank) > self.after
            && let Some(record) = slot.read(self.clock, self.now)
        {
            if is_full {
                self.records.pop_last();
            }
            self.records.insert(rank, record);
        }
        true
    }
}

/// Ascends in the order in which `filter` lists.
fn rank(filter: &Filter, created: Tick, key: Key) -> Place {
    match filter {
        Filter::All | Filter::Group(_) => (0, key.group, key.id),
        Filter::Tag(_) => (created, key.group, key.id),
        Filter::TagNewestFirst(_) => mirror((created, key.group, key.id)),
    }
}

fn mirror((created, group, id): Place) -> Place {
    (!created, !group, !id)
}
