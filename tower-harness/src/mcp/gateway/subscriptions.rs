//! Tells clients of changes: those to a list, and those to the resources that they subscribe to.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{
        Extensions, PromptListChangedNotification, ResourceListChangedNotification,
        ResourceUpdatedNotification, ResourceUpdatedNotificationParam, ServerNotification,
        ToolListChangedNotification,
    },
    service::SubscriptionContext,
};
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio_util::task::AbortOnDropHandle;

use super::Gateway;
use crate::mcp::{
    allowance::Share,
    presence::Presence,
    upstream::{Change, Watch},
};

const MAX_WATCHES: usize = 1024;

type CountedWatch = (Watch, Option<Share>);

/// The subscriptions that last as long as a session.
#[derive(Default)]
pub(super) struct Subscriptions {
    watches: Arc<Mutex<HashMap<String, CountedWatch>>>,
    announcer: OnceLock<AbortOnDropHandle<()>>,
}

impl Subscriptions {
    fn add(&self, uri: String, watch: CountedWatch) -> Result<(), ErrorData> {
        let mut watches = self.watches.lock();
        if watches.len() >= MAX_WATCHES {
            return Err(too_many_watches());
        }
        watches.insert(uri, watch);
        Ok(())
    }

    pub(super) fn remove(&self, uri: &str) {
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

impl Gateway {
    /// Adds a resource to the session's subscriptions.
    pub(super) async fn watch(&self, uri: String, request: &Extensions) -> Result<(), ErrorData> {
        let share = room_to_watch(request, &uri)?;
        let owner = self.hub.resource_owner(&uri).await?;
        let watch = owner.watch(&uri).await;
        self.session.subscriptions.add(uri, (watch, share))
    }

    /// Sends the changes that one request asks for, for as long as that lasts.
    pub(super) async fn stream_changes(
        &self,
        context: SubscriptionContext,
    ) -> Result<(), ErrorData> {
        let mut changes = self.hub.announcements.changes.subscribe();
        let uris = context
            .accepted()
            .resource_subscriptions
            .as_deref()
            .unwrap_or_default();
        if uris.len() > MAX_WATCHES {
            return Err(too_many_watches());
        }
        let extensions = &context.request_context().extensions;
        let room = uris.iter().map(|uri| room_to_watch(extensions, uri));
        let _shares = room.collect::<Result<Vec<_>, _>>()?;
        let announce = async {
            let mut watches = Vec::new();
            for uri in uris {
                if let Ok(owner) = self.hub.resource_owner(uri).await {
                    watches.push(owner.watch(uri).await);
                }
            }
            while let Some(changes) = next(&mut changes).await {
                for change in changes {
                    // The sink refuses what the client did not ask for.
                    let _ = context.sink().send(notification(change)).await;
                }
            }
        };
        tokio::select! {
            () = announce => {}
            () = context.cancelled() => {}
            () = self.hub.closing.cancelled() => {}
        }
        Ok(())
    }
}

/// A place among the subscriptions of a request's caller, if its transport counts them.
fn room_to_watch(request: &Extensions, uri: &str) -> Result<Option<Share>, ErrorData> {
    let full =
        || ErrorData::invalid_params("this caller has too many subscriptions; end some", None);
    let admission = Presence::of(request).admission;
    admission
        .map(|it| it.subscribe(uri).ok_or_else(full))
        .transpose()
}

fn too_many_watches() -> ErrorData {
    let message = format!("a client may subscribe to at most {MAX_WATCHES} resources");
    ErrorData::invalid_params(message, None)
}

/// The next change. A client that has fallen behind is told that every list may have changed.
async fn next(changes: &mut Receiver<Change>) -> Option<Vec<Change>> {
    match changes.recv().await {
        Ok(change) => Some(vec![change]),
        Err(RecvError::Lagged(_)) => Some(vec![Change::Tools, Change::Prompts, Change::Resources]),
        Err(RecvError::Closed) => None,
    }
}

fn notification(change: Change) -> ServerNotification {
    match change {
        Change::Tools => ToolListChangedNotification::default().into(),
        Change::Prompts => PromptListChangedNotification::default().into(),
        Change::Resources => ResourceListChangedNotification::default().into(),
        Change::Updated(uri) => {
            ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri)).into()
        }
    }
}
