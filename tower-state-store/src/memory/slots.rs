use std::ops::{Index, IndexMut};

use super::clock::{Clock, NEVER, Tick, ticks};
use crate::{Entry, Key, Record};

/// How many neighbouring slots share one note of their soonest expiry.
const BLOCK: usize = 128;

pub(super) struct Slot {
    pub(super) key: Key,
    pub(super) entry: Entry,
    pub(super) created: Tick,
    pub(super) written: Tick,
    pub(super) hash: u32,
    pub(super) group_hash: u32,
    /// The neighbours in the chain of this record's group.
    pub(super) newer: Option<u32>,
    pub(super) older: Option<u32>,
}

impl Slot {
    #[inline]
    fn expires(&self) -> Tick {
        let after = |ttl| self.written.saturating_add(ticks(ttl));
        self.entry.ttl.map_or(NEVER, after)
    }

    #[inline]
    pub(super) fn is_live(&self, now: Tick) -> bool {
        now < self.expires()
    }

    #[inline]
    pub(super) fn read(&self, clock: &Clock, now: Tick) -> Option<Record> {
        self.is_live(now).then(|| Record {
            key: self.key,
            entry: self.entry.clone(),
            created_at: clock.time(self.created),
            written_at: clock.time(self.written),
            read_at: clock.time(now),
        })
    }
}

/// Records at stable indexes, with a cheap way to find the expired ones.
#[derive(Default)]
pub(super) struct Slots {
    /// Each is allocated whole, so that growing moves no record.
    blocks: Vec<Vec<Option<Slot>>>,
    vacant: Vec<u32>,
    /// For each block, a time before which nothing in it expires.
    soonest: Vec<Tick>,
    /// Where the search for a due block resumes, so that all get their turn.
    hand: usize,
}

impl Slots {
    #[inline]
    pub(super) fn add(&mut self, slot: Slot) -> u32 {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        *self.place(index) = Some(slot);
        self.note_expiry(index);
        index
    }

    fn grow(&mut self) -> u32 {
        if self.blocks.last().is_none_or(|block| block.len() == BLOCK) {
            self.blocks.push(Vec::with_capacity(BLOCK));
            self.soonest.push(NEVER);
        }
        let last = self.blocks.len() - 1;
        self.blocks[last].push(None);
        (last * BLOCK + self.blocks[last].len() - 1) as u32
    }

    #[inline]
    fn place(&mut self, index: u32) -> &mut Option<Slot> {
        &mut self.blocks[index as usize / BLOCK][index as usize % BLOCK]
    }

    pub(super) fn remove(&mut self, index: u32) -> Slot {
        self.vacant.push(index);
        self.place(index).take().expect("indexed slot")
    }

    #[inline]
    pub(super) fn note_expiry(&mut self, index: u32) {
        let expires = self[index].expires();
        let soonest = &mut self.soonest[index as usize / BLOCK];
        *soonest = expires.min(*soonest);
    }

    /// Up to `limit` expired records of the next due block, which the caller must remove.
    /// `None` if no block is due.
    pub(super) fn next_expired(&mut self, now: Tick, limit: usize) -> Option<Vec<u32>> {
        let mut blocks = (self.hand..self.soonest.len()).chain(0..self.hand);
        let block = blocks.find(|&block| self.soonest[block] <= now)?;
        self.hand = block + 1;
        self.soonest[block] = NEVER;
        let mut expired = Vec::new();
        for (index, slot) in (block * BLOCK..).zip(&self.blocks[block]) {
            match slot.as_ref().map_or(NEVER, Slot::expires) {
                expires if expires <= now && expired.len() < limit => expired.push(index as u32),
                expires => self.soonest[block] = expires.min(self.soonest[block]),
            }
        }
        Some(expired)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.blocks.iter().flatten().flatten()
    }
}

impl Index<u32> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, index: u32) -> &Slot {
        self.blocks[index as usize / BLOCK][index as usize % BLOCK]
            .as_ref()
            .expect("indexed slot")
    }
}

impl IndexMut<u32> for Slots {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut Slot {
        self.place(index).as_mut().expect("indexed slot")
    }
}
