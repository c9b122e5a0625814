//! One MCP server behind the gateway.

mod activity;
mod allowances;
mod changes;
mod connect;
mod endpoint;
mod era;
mod hang;
mod in_flight;
mod pace;
mod pipe;
mod questions;
mod request;
mod routing;
mod stand_in;
mod subscriptions;
mod supervise;
mod tool_filter;
mod write;

use std::{path::Path, sync::Arc, time::Duration};

use parking_lot::RwLock;
use rmcp::{
    ServerHandler,
    model::{ProtocolVersion, ServerPeerInfo, Tool},
};
use tokio::sync::{Mutex, Notify, broadcast, watch};
use tracing::{Instrument, Span};

use self::{
    allowances::Allowances, changes::PendingChanges, connect::Connection, endpoint::Endpoint,
    era::Era, subscriptions::Subscriptions, tool_filter::ToolFilter,
};
pub(super) use self::{
    changes::Change,
    pace::SharedList,
    questions::Question,
    request::Origin,
    routing::{RequestEvent, Route},
    subscriptions::Watch,
    write::WriteControl,
};
use super::{SetupError, fault, pages};
use crate::{Failure, policy::ServerPolicy};

pub(super) struct Upstream {
    pub(super) name: String,
    pub(super) prefix: String,
    filter: ToolFilter,
    /// Names the server in what is logged about its messages.
    pub(super) span: Span,
    endpoint: Endpoint,
    protocol: Option<ProtocolVersion>,
    era: Era,
    start_timeout: Duration,
    state: watch::Sender<State>,
    /// It outlasts a connection, so that a server that is down keeps its tools.
    offer: RwLock<Offer>,
    /// Keeps an older list from replacing a newer one.
    listing: Mutex<()>,
    refreshes: SharedList<()>,
    stale: Arc<Notify>,
    allowances: Arc<Allowances>,
    pending: Arc<PendingChanges>,
    subscriptions: Subscriptions,
    changes: broadcast::Sender<Change>,
    tools_changed: Arc<Notify>,
}

#[derive(Clone)]
enum State {
    /// The first attempt to connect is under way.
    Arriving,
    Connecting,
    Up(Arc<Connection>),
    /// It has not answered a ping. Requests wait until it does, or is restarted.
    Silent(Arc<Connection>),
    Down(Failure),
}

#[derive(Clone, Default)]
pub(super) struct Offer {
    /// `None` until the server has been up.
    pub(super) info: Option<Arc<ServerPeerInfo>>,
    pub(super) tools: Arc<[Tool]>,
}

/// Where the servers of one gateway report.
#[derive(Clone)]
pub(super) struct Announcements {
    pub(super) changes: broadcast::Sender<Change>,
    /// Clients hear of new tools only once the harness has them.
    pub(super) tools_changed: Arc<Notify>,
}

impl Default for Announcements {
    fn default() -> Self {
        Self {
            changes: broadcast::Sender::new(1024),
            tools_changed: Arc::default(),
        }
    }
}

impl Upstream {
    pub(super) fn new(
        name: &str,
        policy: &ServerPolicy,
        folder: &Path,
        announcements: &Announcements,
    ) -> Result<Self, SetupError> {
        let endpoint = Endpoint::new(name, policy, folder)?;
        Ok(Self::at(endpoint, name, policy, announcements))
    }

    pub(super) fn local(server: impl ServerHandler, announcements: &Announcements) -> Self {
        let name = server.get_info().server_info.name;
        let server = Arc::new(server);
        let endpoint = Endpoint::Local(Box::new(move || pipe::serve(server.clone())));
        // After a handshake, rmcp serves each request in the version that it names, if any.
        Self {
            protocol: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
            ..Self::at(endpoint, &name, &ServerPolicy::default(), announcements)
        }
    }

    fn at(
        endpoint: Endpoint,
        name: &str,
        policy: &ServerPolicy,
        announcements: &Announcements,
    ) -> Self {
        let is_pinned =
            |version: &&ProtocolVersion| policy.protocol.as_deref() == Some(version.as_str());
        Self {
            name: name.to_owned(),
            prefix: policy.prefix.clone(),
            filter: ToolFilter::new(policy),
            span: tracing::warn_span!(parent: None, "server", name),
            endpoint,
            era: Era::default(),
            protocol: ProtocolVersion::KNOWN_VERSIONS
                .iter()
                .find(is_pinned)
                .cloned(),
            start_timeout: policy.start_timeout,
            state: watch::Sender::new(State::Arriving),
            offer: RwLock::default(),
            listing: Mutex::default(),
            refreshes: SharedList::default(),
            stale: Arc::default(),
            allowances: Arc::default(),
            pending: Arc::default(),
            subscriptions: Subscriptions::default(),
            changes: announcements.changes.clone(),
            tools_changed: announcements.tools_changed.clone(),
        }
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.endpoint, Endpoint::Local(_))
    }

    pub(super) fn offer(&self) -> Offer {
        self.offer.read().clone()
    }

    /// Goes up when clients are told that its prompts or resources have changed.
    pub(super) fn list_version(&self) -> u64 {
        self.pending.list_version()
    }

    pub(super) fn is_arriving(&self) -> bool {
        matches!(*self.state.borrow(), State::Arriving)
    }

    /// Waits for the attempt to connect that is under way, and says why it failed.
    pub(super) async fn started(&self) -> Result<(), Failure> {
        self.settled().await.map(drop)
    }

    async fn settled(&self) -> Result<Arc<Connection>, Failure> {
        let mut state = self.state.subscribe();
        let outcome = |state: &State| match state {
            State::Up(connection) if self.is_current(connection) => Some(Ok(connection.clone())),
            State::Down(cause) => Some(Err(cause.clone())),
            _ => None,
        };
        loop {
            if let Some(outcome) = outcome(&state.borrow_and_update()) {
                return outcome;
            }
            // `self` holds the sender.
            let _ = state.changed().await;
        }
    }

    /// The live connection. A restart, or the answer to a ping, is waited for within the deadline.
    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        if let State::Up(connection) = &*self.state.borrow()
            && self.is_current(connection)
        {
            return Ok(connection.clone());
        }
        tracing::debug!(
            server = self.name,
            "a request finds its server not connected"
        );
        let is_silent = || matches!(*self.state.borrow(), State::Silent(_));
        let was_silent = is_silent();
        let settled = tower_deadline::within(self.settled()).await;
        // It may only be busy with another caller's long call, and if it hangs it is restarted. An
        // open circuit would outlast both.
        if settled.is_err() && (was_silent || is_silent()) {
            let message = format!("the server {:?} is busy, or does not answer", self.name);
            return Err(Failure::retryable(message).never_sent());
        }
        settled
            .unwrap_or_else(|_| Err(Failure::retryable("it is starting, or does not answer")))
            .map_err(|cause| fault::of_server_down(&self.name, cause))
    }

    /// Lists the tools again, if the server is up.
    pub(super) async fn refresh(&self) {
        let list = async {
            let state = self.state.borrow().clone();
            if let State::Up(connection) = state
                && self.list_tools(&connection).await.is_err()
            {
                self.stale.notify_one();
            }
        };
        self.refreshes.get(0, list).await;
    }

    async fn list_tools(&self, connection: &Connection) -> Result<(), Failure> {
        let _turn = self.listing.lock().await;
        let info = connection.session.peer_info();
        let has_tools = info
            .as_ref()
            .is_some_and(|info| info.capabilities.tools.is_some());
        let listed = pages::all_tools(&connection.session).instrument(self.span.clone());
        let tools = match listed.await {
            Ok(tools) => tools,
            // It is asked all the same, since small servers forget to declare their tools.
            Err(rmcp::ServiceError::McpError(_)) if !has_tools => Vec::new(),
            Err(error) => return Err(fault::of_request(error)),
        };
        let tools = self.filter.apply(tools);
        let mut offer = self.offer.write();
        offer.info = info;
        if *offer.tools != *tools {
            offer.tools = tools.into();
            self.tools_changed.notify_one();
        }
        Ok(())
    }
}
