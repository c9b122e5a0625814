use std::{borrow::Cow, collections::BTreeMap, iter, mem, ops::RangeInclusive};

use hashbrown::HashTable;

use super::{
    clock::Tick,
    slots::{Slot, Slots},
};
use crate::{Entry, Key};

/// A sweep looks at four times as many slots, so expired records cannot pile up.
const INSERTS_PER_SWEEP: u32 = 32;

/// A shard that is used at all skips the smallest sizes of its table.
const FIRST_LINKS: usize = 100;

/// Where a record stands among those with its tag: creation time, group, id.
pub(super) type Place = (Tick, u64, u128);

type TagKey = (&'static str, Cow<'static, str>, Place);

/// A hash table's entry. It holds its hash, so that growing the table reads no slot.
#[derive(Clone, Copy)]
struct Link {
    hash: u32,
    index: u32,
}

/// The records behind one lock, indexed by key, group and tag.
#[derive(Default)]
pub(super) struct Shard {
    slots: Slots,
    by_key: HashTable<Link>,
    /// The newest record of each group, from which the others are chained. Most users never list
    /// a group, so it is kept only from the first listing on.
    by_group: Option<HashTable<Link>>,
    by_tag: BTreeMap<TagKey, u32>,
    /// The record that was tagged last, which enters `by_tag` only once another is. Most tags mark
    /// work under way, and are gone by then.
    last_tagged: Option<u32>,
    inserts: u32,
}

/// The room that removing records has made.
#[derive(Clone, Copy, Default)]
#[must_use]
pub(super) struct Freed {
    pub(super) records: usize,
    pub(super) bytes: usize,
}

impl Freed {
    fn and(self, more: Self) -> Self {
        Self {
            records: self.records + more.records,
            bytes: self.bytes + more.bytes,
        }
    }
}

impl Shard {
    #[inline]
    pub(super) fn slot(&self, index: u32) -> &Slot {
        &self.slots[index]
    }

    #[inline]
    pub(super) fn find(&self, key: Key, hash: u32) -> Option<u32> {
        let is_it = |link: &Link| link.hash == hash && self.slots[link.index].key == key;
        self.by_key.find(widen(hash), is_it).map(|link| link.index)
    }

    #[inline]
    pub(super) fn add(&mut self, key: Key, hash: u32, group_hash: u32, entry: Entry, now: Tick) {
        if self.by_key.capacity() == 0 {
            self.by_key = HashTable::with_capacity(FIRST_LINKS);
        }
        let index = self.slots.add(Slot {
            key,
            entry,
            created: now,
            written: now,
            hash,
            group_hash,
            newer: None,
            older: None,
        });
        Link { hash, index }.add_to(&mut self.by_key);
        self.join_group(index);
        self.index_tag(index);
    }

    #[inline]
    fn join_group(&mut self, index: u32) {
        let Some(by_group) = &mut self.by_group else {
            return;
        };
        // Groups whose hashes collide share a chain, which spares a look at another slot here.
        let hash = self.slots[index].group_hash;
        match by_group.find_mut(widen(hash), |link| link.hash == hash) {
            Some(newest) => {
                let older = mem::replace(&mut newest.index, index);
                self.slots[older].newer = Some(index);
                self.slots[index].older = Some(older);
            }
            None => Link { hash, index }.add_to(by_group),
        }
    }

    #[inline]
    pub(super) fn replace(&mut self, index: u32, entry: Entry, now: Tick) {
        self.unindex_tag(index);
        let slot = &mut self.slots[index];
        (slot.entry, slot.written) = (entry, now);
        self.slots.note_expiry(index);
        self.index_tag(index);
    }

    #[inline(never)]
    pub(super) fn remove(&mut self, index: u32) -> Freed {
        self.unindex_tag(index);
        let slot = self.slots.remove(index);
        let is_it = |link: &Link| link.index == index;
        if let Ok(link) = self.by_key.find_entry(widen(slot.hash), is_it) {
            link.remove();
        }
        if let Some(older) = slot.older {
            self.slots[older].newer = slot.newer;
        }
        if let Some(newer) = slot.newer {
            self.slots[newer].older = slot.older;
        } else if let Some(by_group) = &mut self.by_group
            && let Ok(mut newest) = by_group.find_entry(widen(slot.group_hash), is_it)
        {
            match slot.older {
                Some(older) => newest.get_mut().index = older,
                None => drop(newest.remove()),
            }
        }
        let bytes = slot.entry.body.capacity();
        Freed { records: 1, bytes }
    }

    #[inline]
    fn index_tag(&mut self, index: u32) {
        let slot = &self.slots[index];
        if slot.entry.tag.is_some()
            && let Some(earlier) = self.last_tagged.replace(index)
            && let Some(tag) = tag_key(&self.slots[earlier])
        {
            self.by_tag.insert(tag, earlier);
        }
    }

    #[inline]
    fn unindex_tag(&mut self, index: u32) {
        let slot = &self.slots[index];
        if self.last_tagged == Some(index) {
            self.last_tagged = None;
        } else if let Some(tag) = tag_key(slot) {
            self.by_tag.remove(&tag);
        }
    }

    /// One insert's share of the sweeping.
    #[inline]
    pub(super) fn tidy(&mut self, now: Tick) -> Freed {
        self.inserts = (self.inserts + 1) % INSERTS_PER_SWEEP;
        match self.inserts {
            0 => self.sweep(now, usize::MAX).unwrap_or_default(),
            _ => Freed::default(),
        }
    }

    pub(super) fn expire(&mut self, now: Tick, limit: usize) -> Freed {
        let mut total = Freed::default();
        while total.records < limit
            && let Some(freed) = self.sweep(now, limit - total.records)
        {
            total = total.and(freed);
        }
        total
    }

    #[inline(never)]
    fn sweep(&mut self, now: Tick, limit: usize) -> Option<Freed> {
        let expired = self.slots.next_expired(now, limit)?.into_iter();
        let freed = expired.fold(Freed::default(), |total, index| {
            total.and(self.remove(index))
        });
        if self.by_key.is_empty() {
            // A large group may have left much room behind.
            *self = Self::default();
        }
        Some(freed)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter()
    }

    /// The records of every group with this hash, in every space.
    pub(super) fn chain(&mut self, hash: u32) -> impl Iterator<Item = &Slot> {
        if self.by_group.is_none() {
            self.by_group = Some(HashTable::new());
            let indexes: Vec<_> = self.by_key.iter().map(|link| link.index).collect();
            indexes.into_iter().for_each(|index| self.join_group(index));
        }
        let by_group = self.by_group.as_ref();
        let newest = by_group.and_then(|links| links.find(widen(hash), |link| link.hash == hash));
        iter::successors(newest.map(|link| self.slot(link.index)), |slot| {
            slot.older.map(|older| self.slot(older))
        })
    }

    /// The one record with this tag that [`tagged`](Self::tagged) may leave out.
    pub(super) fn last_tagged(&self, tag: &str) -> Option<&Slot> {
        let slot = self.slot(self.last_tagged?);
        (slot.entry.tag.as_deref() == Some(tag)).then_some(slot)
    }

    pub(super) fn tagged(
        &self,
        space: &'static str,
        tag: Cow<'static, str>,
        places: RangeInclusive<Place>,
    ) -> impl DoubleEndedIterator<Item = &Slot> {
        let range = (space, tag.clone(), *places.start())..=(space, tag, *places.end());
        self.by_tag.range(range).map(|(_, &index)| self.slot(index))
    }
}

impl Link {
    #[inline]
    fn add_to(self, table: &mut HashTable<Self>) {
        table.insert_unique(widen(self.hash), self, |link| widen(link.hash));
    }
}

fn tag_key(slot: &Slot) -> Option<TagKey> {
    let place = (slot.created, slot.key.group, slot.key.id);
    Some((slot.key.space, slot.entry.tag.clone()?, place))
}

/// The table reads both ends of a 64-bit hash.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
