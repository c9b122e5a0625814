//! Watches a connection's messages, to tell which client each one is for.
//!
//! rmcp hands every notification to a task of its own, so a handler would see progress out of order
//! and after the result.

#![expect(deprecated, reason = "logging is part of the older protocol versions")]

use std::{collections::HashMap, future::Future, sync::Arc};

use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{
        CancelledNotification, ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta,
        JsonRpcMessage, LoggingMessageNotificationParam, ProgressNotificationParam, ProgressToken,
        RequestId, ServerJsonRpcMessage, ServerNotification,
    },
    service::{InboundStreamOrigin, OriginatingRequestId},
    transport::Transport,
};
use tokio::sync::{Notify, broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use super::questions::Question;

/// What a server says while it works on a request.
pub(in crate::mcp) enum Event {
    Progress(ProgressNotificationParam),
    Log(LoggingMessageNotificationParam),
    Question(Question),
}

/// Leads back to the client that a request came from. It travels as the request's extension.
#[derive(Clone)]
pub(in crate::mcp) struct Route {
    pub(in crate::mcp) session: u64,
    pub(in crate::mcp) events: mpsc::Sender<Box<Event>>,
}

/// What a server says to all of its clients.
#[derive(Clone, Debug)]
pub(in crate::mcp) enum Change {
    Tools,
    Prompts,
    Resources,
    Updated(String),
}

#[derive(Clone)]
pub(super) struct Signals {
    /// The tools must be listed again, which also shows whether the connection still works.
    pub(super) stale: Arc<Notify>,
    pub(super) changes: broadcast::Sender<Change>,
    pub(super) closed: CancellationToken,
}

type InFlight = HashMap<RequestId, (Option<ProgressToken>, Route)>;

pub(super) struct Tap<T> {
    inner: T,
    signals: Signals,
    in_flight: Arc<Mutex<InFlight>>,
    in_process: bool,
}

impl<T> Tap<T> {
    pub(super) fn new(inner: T, signals: Signals) -> Self {
        Self {
            inner,
            signals,
            in_flight: Arc::default(),
            in_process: false,
        }
    }

    pub(super) fn in_process(mut self) -> Self {
        self.in_process = true;
        self
    }

    /// The route of the request that a message belongs to. Standard output does not say which that
    /// is, and a guess is made only among the requests of one client.
    fn owner(&self, origin: Option<&RequestId>) -> Option<Route> {
        let in_flight = self.in_flight.lock();
        if let Some(id) = origin {
            return Some(in_flight.get(id)?.1.clone());
        }
        let mut routes = in_flight.values().map(|(_, route)| route);
        let first = routes.next()?;
        let alone = routes.all(|route| route.session == first.session);
        alone.then(|| first.clone())
    }

    /// Deals with a notification, unless it is one for rmcp.
    fn takes(&self, notification: &ServerNotification) -> bool {
        // A client that cannot keep up misses some, and holds up no other client.
        let relay = |route: Option<Route>, event| {
            let _ = route.map(|route| route.events.try_send(Box::new(event)));
        };
        let announce = |change| drop(self.signals.changes.send(change));
        match notification {
            ServerNotification::ProgressNotification(progress) => {
                let token = Some(&progress.params.progress_token);
                let in_flight = self.in_flight.lock();
                let found = in_flight.values().find(|(own, _)| own.as_ref() == token);
                let route = found.map(|(_, route)| route.clone());
                relay(route, Event::Progress(progress.params.clone()));
            }
            ServerNotification::LoggingMessageNotification(log) => {
                relay(self.owner(None), Event::Log(log.params.clone()));
            }
            ServerNotification::ToolListChangedNotification(_) => self.signals.stale.notify_one(),
            ServerNotification::PromptListChangedNotification(_) => announce(Change::Prompts),
            ServerNotification::ResourceListChangedNotification(_) => announce(Change::Resources),
            ServerNotification::ResourceUpdatedNotification(update) => {
                announce(Change::Updated(update.params.uri.clone()));
            }
            _ => return false,
        }
        true
    }

    fn on_notification(&self, notification: &mut ClientNotification) {
        match notification {
            ClientNotification::CancelledNotification(cancelled) => {
                if let Some(id) = &cancelled.params.request_id {
                    self.in_flight.lock().remove(id);
                }
            }
            // On a wire, serializing does this.
            ClientNotification::CustomNotification(custom)
                if self.in_process && custom.method == super::request::CANCELLED =>
            {
                if let Ok(Some(params)) = custom.params_as() {
                    *notification = CancelledNotification::new(params).into();
                }
            }
            _ => {}
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tap<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let mut registered = None;
        match &mut message {
            JsonRpcMessage::Request(sent) => {
                if let Some(route) = sent.request.extensions_mut().remove::<Route>() {
                    let entry = (sent.request.get_meta().get_progress_token(), route);
                    self.in_flight.lock().insert(sent.id.clone(), entry);
                    registered = Some((sent.id.clone(), self.in_flight.clone()));
                }
            }
            JsonRpcMessage::Notification(sent) => self.on_notification(&mut sent.notification),
            _ => {}
        }
        let sending = self.inner.send(message);
        async move {
            sending.await.inspect_err(|_| {
                if let Some((id, in_flight)) = registered {
                    in_flight.lock().remove(&id);
                }
            })
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let Some(mut message) = self.inner.receive().await else {
                self.signals.closed.cancel();
                return None;
            };
            let answered = match &mut message {
                JsonRpcMessage::Notification(heard) if self.takes(&heard.notification) => continue,
                JsonRpcMessage::Notification(_) => None,
                JsonRpcMessage::Response(response) => Some(&response.id),
                JsonRpcMessage::Error(error) => error.id.as_ref(),
                JsonRpcMessage::Request(asked) => {
                    let extensions = asked.request.extensions_mut();
                    let origin = match (extensions.get(), extensions.get()) {
                        (Some(InboundStreamOrigin::OutboundRequest(id)), _)
                        | (_, Some(OriginatingRequestId(id))) => Some(id),
                        _ => None,
                    };
                    if let Some(route) = self.owner(origin) {
                        extensions.insert(route);
                    }
                    None
                }
            };
            if let Some(id) = answered {
                self.in_flight.lock().remove(id);
            }
            return Some(message);
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.signals.closed.cancel();
        self.inner.close()
    }
}
