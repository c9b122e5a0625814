use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tower_state_store::Key;

/// The calls of this process that are at the gate. Changes made here reach them without a poll.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<Key, Weak<Twins>>>);

/// Shared by the calls of one process that are one action, and gone with the last of them.
pub(crate) struct Twins {
    pub(crate) changed: Notify,
    /// Held by the call whose inline approver is asking.
    pub(crate) asking: Arc<tokio::sync::Mutex<()>>,
    /// Held while a call decides whether to open a request, so that two wordings open one.
    pub(crate) opening: tokio::sync::Mutex<()>,
    key: Key,
    waiters: Arc<Waiters>,
}

impl Waiters {
    pub(crate) fn enter(self: &Arc<Self>, key: Key) -> Arc<Twins> {
        let mut by_subject = self.0.lock();
        let slot = by_subject.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let twins = Arc::new(Twins {
                changed: Notify::new(),
                asking: Arc::default(),
                opening: tokio::sync::Mutex::default(),
                key,
                waiters: self.clone(),
            });
            *slot = Arc::downgrade(&twins);
            twins
        })
    }

    pub(crate) fn wake(&self, key: Key) {
        let twins = self.0.lock().get(&key).and_then(Weak::upgrade);
        if let Some(twins) = twins {
            twins.changed.notify_waiters();
        }
    }
}

impl Drop for Twins {
    fn drop(&mut self) {
        let mut by_subject = self.waiters.0.lock();
        // Another call may already have begun a new entry under this key.
        if by_subject
            .get(&self.key)
            .is_some_and(|twins| twins.strong_count() == 0)
        {
            by_subject.remove(&self.key);
        }
    }
}
