//! What the gateway keeps for one client's connection.

#![expect(deprecated, reason = "logging is part of the older protocol versions")]

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{
        Extensions, LoggingLevel, PromptListChangedNotification, RequestId,
        ResourceListChangedNotification, ResourceUpdatedNotification,
        ResourceUpdatedNotificationParam, ServerNotification, ToolListChangedNotification,
    },
};
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio_util::task::AbortOnDropHandle;

use crate::mcp::{
    allowance::Share,
    presence::Presence,
    upstream::{Change, Watch, WriteControl},
};

pub(super) const MAX_WATCHES: usize = 1024;

type CountedWatch = (Watch, Option<Share>);

pub(super) struct Session {
    pub(super) id: u64,
    log_level: Mutex<LoggingLevel>,
    writes: Mutex<HashMap<RequestId, Arc<WriteControl>>>,
    watches: Arc<Mutex<HashMap<String, CountedWatch>>>,
    announcer: OnceLock<AbortOnDropHandle<()>>,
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
            watches: Arc::default(),
            announcer: OnceLock::new(),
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

    pub(super) fn watch(&self, uri: String, watch: CountedWatch) -> Result<(), ErrorData> {
        let mut watches = self.watches.lock();
        if watches.len() >= MAX_WATCHES {
            return Err(too_many_watches());
        }
        watches.insert(uri, watch);
        Ok(())
    }

    pub(super) fn unwatch(&self, uri: &str) {
        self.watches.lock().remove(uri);
    }

    /// Tells a client that made a handshake of each change, for as long as the session lasts.
    pub(super) fn announce(&self, peer: Peer<RoleServer>, mut changes: Receiver<Change>) {
        let watches = self.watches.clone();
        let announce = async move {
            while let Some(changes) = next(&mut changes).await {
                for change in changes {
                    if !matches!(&change, Change::Updated(uri) if !watches.lock().contains_key(uri))
                    {
                        let _ = peer.send_notification(notification(change)).await;
                    }
                }
            }
        };
        self.announcer
            .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(announce)));
    }
}

/// A place among the subscriptions of a request's caller, if its transport counts them.
pub(super) fn room_to_watch(request: &Extensions, uri: &str) -> Result<Option<Share>, ErrorData> {
    let full =
        || ErrorData::invalid_params("this caller has too many subscriptions; end some", None);
    let admission = Presence::of(request).admission;
    admission
        .map(|it| it.subscribe(uri).ok_or_else(full))
        .transpose()
}

pub(super) fn too_many_watches() -> ErrorData {
    let message = format!("a client may subscribe to at most {MAX_WATCHES} resources");
    ErrorData::invalid_params(message, None)
}

/// The next change. A client that has fallen behind is told that every list may have changed.
pub(super) async fn next(changes: &mut Receiver<Change>) -> Option<Vec<Change>> {
    match changes.recv().await {
        Ok(change) => Some(vec![change]),
        Err(RecvError::Lagged(_)) => Some(vec![Change::Tools, Change::Prompts, Change::Resources]),
        Err(RecvError::Closed) => None,
    }
}

pub(super) fn notification(change: Change) -> ServerNotification {
    match change {
        Change::Tools => ToolListChangedNotification::default().into(),
        Change::Prompts => PromptListChangedNotification::default().into(),
        Change::Resources => ResourceListChangedNotification::default().into(),
        Change::Updated(uri) => {
            ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri)).into()
        }
    }
}
