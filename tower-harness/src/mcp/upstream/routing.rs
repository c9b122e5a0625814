//! Watches a connection's messages, to tell which client each one is for.
//!
//! rmcp hands every notification to a task of its own, so a handler would see progress out of order
//! and after the result.

#![expect(deprecated, reason = "logging is part of the older protocol versions")]

use std::{io, sync::Arc};

use futures_util::{FutureExt, future};
use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{
        CancelledNotification, ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta,
        JsonRpcMessage, LoggingMessageNotificationParam, ProgressNotificationParam,
        ServerJsonRpcMessage, ServerNotification, ServerRequest,
    },
    service::{InboundStreamOrigin, OriginatingRequestId},
    transport::Transport,
};
use serde::Serialize;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, Span};

use super::{
    activity::Activity,
    allowances::{Allowances, Room},
    changes::PendingChanges,
    in_flight::InFlight,
    questions::Question,
    subscriptions::Watched,
};
use crate::mcp::departure::{self, Departure};

/// What a server says while it works on a request.
pub(in crate::mcp) enum RequestEvent {
    Progress(ProgressNotificationParam, Room),
    Log(LoggingMessageNotificationParam, Room),
    Question(Question),
}

/// Leads back to the client that a request came from. It travels as the request's extension.
#[derive(Clone)]
pub(in crate::mcp) struct Route {
    pub(in crate::mcp) session: u64,
    pub(in crate::mcp) caller: Option<Arc<str>>,
    pub(in crate::mcp) events: mpsc::Sender<RequestEvent>,
    /// Told of progress, whether or not the client wants to hear of it.
    pub(in crate::mcp) progressed: Arc<Notify>,
}

pub(super) struct ConnectionSignals {
    /// The tools must be listed again, which also shows whether the connection still works.
    pub(super) stale: Arc<Notify>,
    pub(super) changes: Arc<PendingChanges>,
    pub(super) watched: Watched,
    pub(super) allowances: Arc<Allowances>,
    pub(super) activity: Arc<Activity>,
    pub(super) closed: CancellationToken,
    pub(super) _ended: DropGuard,
    pub(super) span: Span,
}

/// What carries a connection's messages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Medium {
    Lines,
    Http,
    InProcess,
}

pub(super) struct RoutingTransport<T> {
    inner: T,
    signals: ConnectionSignals,
    in_flight: Arc<Mutex<InFlight>>,
    medium: Medium,
}

impl<T> RoutingTransport<T> {
    pub(super) fn new(inner: T, medium: Medium, signals: ConnectionSignals) -> Self {
        Self {
            inner,
            signals,
            in_flight: Arc::default(),
            medium,
        }
    }

    /// Deals with a notification, unless it is one for rmcp.
    fn takes(&self, notification: &ServerNotification) -> bool {
        let ConnectionSignals {
            stale,
            changes,
            watched,
            ..
        } = &self.signals;
        match notification {
            ServerNotification::ProgressNotification(progress) => {
                let token = &progress.params.progress_token;
                let route = self.in_flight.lock().for_progress(token);
                route.iter().for_each(|it| it.progressed.notify_one());
                self.relay(route, &progress.params, RequestEvent::Progress);
            }
            ServerNotification::LoggingMessageNotification(log) => {
                let route = self.in_flight.lock().for_log();
                self.relay(route, &log.params, RequestEvent::Log);
            }
            ServerNotification::ToolListChangedNotification(_) => stale.notify_one(),
            ServerNotification::PromptListChangedNotification(_) => changes.prompts.notify_one(),
            ServerNotification::ResourceListChangedNotification(_) => {
                changes.resources.notify_one()
            }
            ServerNotification::ResourceUpdatedNotification(update) => {
                if watched.borrow().contains_key(&update.params.uri) {
                    changes.note_update(&update.params.uri);
                }
            }
            // rmcp would start a task for each, and nobody would hear of it.
            ServerNotification::CustomNotification(_) => {}
            _ => return false,
        }
        true
    }

    /// A client that cannot keep up misses some, and holds up no other caller.
    fn relay<P: Serialize + Clone>(
        &self,
        route: Option<Route>,
        params: &P,
        event: fn(P, Room) -> RequestEvent,
    ) {
        let _span = self.signals.span.enter();
        if let Some(Route { caller, events, .. }) = &route
            && let Ok(place) = events.try_reserve()
            && let Some(room) = self
                .signals
                .allowances
                .notification(caller.as_deref(), params)
        {
            place.send(event(params.clone(), room));
        }
    }

    /// The room lasts as long as the request's handler, which refuses a question that has none.
    fn on_question(&self, question: &mut ServerRequest, route: Route) {
        let _span = self.signals.span.enter();
        if let Some(room) = self
            .signals
            .allowances
            .question(route.caller.as_deref(), question)
        {
            question.extensions_mut().insert(Arc::new(room));
        }
        question.extensions_mut().insert(route);
    }

    fn on_notification(&self, notification: &mut ClientNotification) {
        match notification {
            ClientNotification::CancelledNotification(cancelled) => {
                if let Some(id) = &cancelled.params.request_id {
                    self.in_flight.lock().give_up(id);
                }
            }
            // On a wire, serializing does this.
            ClientNotification::CustomNotification(custom)
                if self.medium == Medium::InProcess
                    && custom.method == super::request::CANCELLED =>
            {
                if let Ok(Some(params)) = custom.params_as() {
                    *notification = CancelledNotification::new(params).into();
                }
            }
            _ => {}
        }
    }
}

impl<T: Transport<RoleClient, Error: From<io::Error>>> Transport<RoleClient>
    for RoutingTransport<T>
{
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let (mut registered, mut departure, mut room) = (None, None, None);
        match &mut message {
            JsonRpcMessage::Request(sent) => {
                departure = sent.request.extensions().get::<Departure>().cloned();
                if let Some(route) = sent.request.extensions_mut().remove::<Route>() {
                    let progress = sent.request.get_meta().get_progress_token();
                    self.in_flight
                        .lock()
                        .begin(sent.id.clone(), progress, route);
                    registered = Some((sent.id.clone(), self.in_flight.clone()));
                }
            }
            JsonRpcMessage::Notification(sent) => self.on_notification(&mut sent.notification),
            answer => match self
                .signals
                .span
                .in_scope(|| self.signals.allowances.answer(answer))
            {
                None => return future::ok(()).left_future(),
                taken => room = taken,
            },
        }
        // Only the line transport knows when the first byte leaves, so with the others a request
        // counts as sent from here on. A cancellation still stops a POST that has not begun.
        let may_go =
            self.medium == Medium::Lines || departure.as_ref().is_none_or(Departure::leave);
        let sending = may_go.then(|| self.inner.send(message));
        async move {
            let _room = room;
            let sent = match sending {
                Some(sending) => sending.await,
                None => Err(departure::withdrawn().into()),
            };
            if let (Err(_), Some((id, in_flight))) = (&sent, registered) {
                match departure.is_some_and(|it| it.withdraw()) {
                    true => in_flight.lock().forget(&id),
                    false => in_flight.lock().give_up(&id),
                }
            }
            sent
        }
        .right_future()
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            tokio::task::coop::consume_budget().await;
            let received = self.inner.receive().instrument(self.signals.span.clone());
            let Some(mut message) = received.await else {
                self.signals.closed.cancel();
                return None;
            };
            let answered = match &mut message {
                JsonRpcMessage::Notification(heard) if self.takes(&heard.notification) => continue,
                JsonRpcMessage::Notification(_) => None,
                JsonRpcMessage::Response(response) => Some(&response.id),
                JsonRpcMessage::Error(error) => error.id.as_ref(),
                JsonRpcMessage::Request(asked) => {
                    let extensions = asked.request.extensions();
                    let origin = match (extensions.get(), extensions.get()) {
                        (Some(InboundStreamOrigin::OutboundRequest(id)), _)
                        | (_, Some(OriginatingRequestId(id))) => Some(id),
                        _ => None,
                    };
                    let route = self.in_flight.lock().for_question(origin);
                    if let Some(route) = route {
                        self.on_question(&mut asked.request, route);
                    }
                    None
                }
            };
            if let Some(id) = answered {
                self.signals.activity.note_answer();
                self.in_flight.lock().end(id);
            }
            return Some(message);
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.signals.closed.cancel();
        self.inner.close()
    }
}
