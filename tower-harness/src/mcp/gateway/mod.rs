mod arrivals;
mod barring;
mod call;
mod catalog;
mod client;
mod confirm;
mod directory;
mod exchange;
mod forward;
mod handler;
mod held;
mod http;
mod hub;
mod info;
mod notice;
pub mod recording;
mod remote_tool;
mod render;
mod rounds;
mod session;
mod subscriptions;

use std::{fmt, io, sync::Arc, time::Duration};

use rmcp::{RoleServer, ServerHandler, transport::Transport};

pub use self::{client::Caller, http::HttpGateway};
use self::{hub::Hub, session::Session};
use super::{
    SetupError, transport,
    upstream::{Announcements, Upstream},
};
use crate::{BuildError, Harness, HarnessBuilder};

/// A client that gives up first shows its model a bare time-out in place of `APPROVAL_PENDING`. The
/// OpenAI Agents SDK does so after five seconds, and a call that is approved needs some of those.
const APPROVAL_WAIT: Duration = Duration::from_secs(2);

/// An MCP server that puts the harness in front of other MCP servers.
///
/// Serve it like any [`ServerHandler`], with one clone for each client's connection. The clones
/// share the servers and the harness. The servers stop when the last clone is dropped, or at
/// [`shutdown`](Self::shutdown).
pub struct Gateway {
    hub: Arc<Hub>,
    session: Session,
}

impl Gateway {
    /// Starts the policy's `[servers]`, and offers their tools, prompts and resources.
    ///
    /// Give a [`Policy`](crate::Policy), or a builder that has no tools. A server that is down is
    /// tried again with backoff. Its tools appear when it is up, as do those of one that is much
    /// slower to start than the others.
    pub async fn start(harness: impl Into<HarnessBuilder>) -> Result<Self, SetupError> {
        Self::start_for(harness.into(), false).await
    }

    /// Like [`start`](Self::start), with the [`stdio`](super::stdio) transport to serve it on.
    ///
    /// It looks at the client's first message, so that no server has to be started a second time to
    /// speak that client's protocol version.
    pub async fn start_on_stdio(
        harness: impl Into<HarnessBuilder>,
    ) -> Result<
        (
            Self,
            impl Transport<RoleServer, Error = io::Error> + 'static,
        ),
        SetupError,
    > {
        let (transport, has_handshake) = transport::peeked_stdio().await;
        Ok((
            Self::start_for(harness.into(), has_handshake).await?,
            transport,
        ))
    }

    async fn start_for(harness: HarnessBuilder, older_client: bool) -> Result<Self, SetupError> {
        let (harness, announcements) = (build(harness).await?, Announcements::default());
        let policy = harness.policy();
        let upstream = |(name, server): (&String, _)| {
            Upstream::new(name, server, policy.folder(), &announcements)
        };
        let upstreams = policy
            .servers
            .iter()
            .map(upstream)
            .collect::<Result<Vec<_>, _>>()?;
        if upstreams.is_empty() {
            let cause =
                "the policy names none; add a [servers.NAME] table with a `command` or a `url`";
            return Err(SetupError::setting("servers", cause));
        }
        if older_client {
            upstreams.iter().for_each(Upstream::expect_older_client);
        }
        Self::over(harness, upstreams, announcements).await
    }

    /// Puts the harness in front of a server in this process.
    ///
    /// The one `server` answers every client. A request reaches it with its extensions, such as the
    /// parts of its HTTP request.
    pub async fn guard(
        server: impl ServerHandler,
        harness: impl Into<HarnessBuilder>,
    ) -> Result<Self, SetupError> {
        let (harness, announcements) = (build(harness.into()).await?, Announcements::default());
        let upstream = Upstream::local(server, &announcements);
        Self::over(harness, vec![upstream], announcements).await
    }

    async fn over(
        harness: Harness,
        upstreams: Vec<Upstream>,
        announcements: Announcements,
    ) -> Result<Self, SetupError> {
        let hub = Hub::start(harness, upstreams, announcements).await?;
        Ok(Self {
            hub,
            session: Session::new(),
        })
    }

    /// The harness, for its ledger and approvals. Its tools are those of this moment, and their
    /// values are whole MCP results.
    pub fn harness(&self) -> Harness {
        self.hub.catalog().harness.clone()
    }

    /// As [`Harness::review_page`], with whatever tools the servers have at each moment.
    #[cfg(feature = "web")]
    pub fn review_page(
        &self,
        authenticator: impl tower_approval::web::Authenticator,
    ) -> tower_approval::web::ReviewPage {
        self.hub.background.latest().review_page(authenticator)
    }

    /// Refuses new writes, waits for those that were sent, and then stops the servers and the HTTP
    /// event streams. Each write is bounded by its tool's time.
    pub async fn shutdown(&self) {
        self.hub.shutdown().await;
    }

    fn wrapped(&self) -> Option<&Arc<Upstream>> {
        self.hub
            .upstreams
            .iter()
            .find(|upstream| upstream.is_local())
    }
}

async fn build(mut harness: HarnessBuilder) -> Result<Harness, BuildError> {
    harness.policy.approval.default_wait_to(APPROVAL_WAIT);
    harness.store_may_be_late = true;
    harness.build().await
}

impl Clone for Gateway {
    fn clone(&self) -> Self {
        Self {
            hub: self.hub.clone(),
            session: Session::new(),
        }
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.hub.upstreams.iter().map(|it| &it.name).collect();
        f.debug_struct("Gateway")
            .field("servers", &servers)
            .finish_non_exhaustive()
    }
}
