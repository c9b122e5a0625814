use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tower_state_store::Key;

/// The calls of this process that are at the gate. Changes made here reach them without a poll.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<Key, Weak<Room>>>);

/// Shared by the calls of one process that are one action, and gone with the last of them.
pub(crate) struct Room {
    pub(crate) changed: Notify,
    /// Held by the call whose inline approver is asking.
    pub(crate) asking: Arc<tokio::sync::Mutex<()>>,
    /// Held while a call decides whether to open a request, so that two wordings open one.
    pub(crate) opening: tokio::sync::Mutex<()>,
    key: Key,
    waiters: Arc<Waiters>,
}

impl Waiters {
    pub(crate) fn enter(self: &Arc<Self>, key: Key) -> Arc<Room> {
        let mut rooms = self.0.lock();
        let slot = rooms.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let room = Arc::new(Room {
                changed: Notify::new(),
                asking: Arc::default(),
                opening: tokio::sync::Mutex::default(),
                key,
                waiters: self.clone(),
            });
            *slot = Arc::downgrade(&room);
            room
        })
    }

    pub(crate) fn wake(&self, key: Key) {
        let room = self.0.lock().get(&key).and_then(Weak::upgrade);
        if let Some(room) = room {
            room.changed.notify_waiters();
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut rooms = self.waiters.0.lock();
        // Another call may already have opened a new room under this key.
        if rooms
            .get(&self.key)
            .is_some_and(|room| room.strong_count() == 0)
        {
            rooms.remove(&self.key);
        }
    }
}
