//! What the gateway keeps for one client's connection.

#![expect(deprecated, reason = "logging is part of the older protocol versions")]

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use rmcp::model::{LoggingLevel, RequestId};

use super::subscriptions::Subscriptions;
use crate::mcp::upstream::WriteControl;

pub(super) struct Session {
    pub(super) id: u64,
    log_level: Mutex<LoggingLevel>,
    writes: Mutex<HashMap<RequestId, Arc<WriteControl>>>,
    pub(super) subscriptions: Subscriptions,
}

/// Keeps a write where the client's cancellation can find it.
pub(super) struct TrackedWrite<'a>(&'a Session, &'a RequestId);

impl Drop for TrackedWrite<'_> {
    fn drop(&mut self) {
        self.0.writes.lock().remove(self.1);
    }
}

impl Session {
    pub(super) fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            log_level: Mutex::new(LoggingLevel::Info),
            writes: Mutex::default(),
            subscriptions: Subscriptions::default(),
        }
    }

    pub(super) fn log_level(&self) -> LoggingLevel {
        *self.log_level.lock()
    }

    pub(super) fn set_log_level(&self, level: LoggingLevel) {
        *self.log_level.lock() = level;
    }

    pub(super) fn track<'a>(
        &'a self,
        id: &'a RequestId,
        write: &Arc<WriteControl>,
    ) -> TrackedWrite<'a> {
        self.writes.lock().insert(id.clone(), write.clone());
        TrackedWrite(self, id)
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        if let Some(write) = self.writes.lock().get(id) {
            write.cancelled.cancel();
        }
    }
}
