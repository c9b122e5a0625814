//! Opens a connection, in a protocol version that the server has.

use std::{io, sync::Arc, time::Duration};

use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt,
        RunningService,
    },
    transport::Transport,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Upstream,
    activity::Activity,
    endpoint::Endpoint,
    questions::QuestionRelay,
    routing::{ConnectionSignals, Medium, RoutingTransport},
};
use crate::{Code, Failure, mcp::fault};

/// As long as rmcp gives a child.
const HTTP_PROBE_TIME: Duration = Duration::from_secs(10);

/// Requests share it, so it closes only when the last of them has ended.
pub(in crate::mcp) struct Connection {
    pub(super) session: RunningService<RoleClient, QuestionRelay>,
    pub(super) closed: CancellationToken,
    /// Its transport is gone, and a child has exited.
    pub(super) ended: CancellationToken,
    pub(super) activity: Arc<Activity>,
    /// Whether it speaks 2026-07-28, which has no handshake and no requests from the server.
    pub(super) is_modern: bool,
    /// Whether it gives way to a handshake, should an older client come.
    pub(super) is_provisional: bool,
}

impl Upstream {
    pub(super) async fn connect(&self) -> Result<Arc<Connection>, Failure> {
        let latest = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let handshake = |version| self.open(ClientLifecycleMode::Initialize, version);
        let discover = ClientLifecycleMode::Discover {
            preferred_versions: preferred_versions.clone(),
        };
        match &self.protocol {
            Some(version) if version.has_initialize() => handshake(version.clone()).await,
            Some(_) => self.open(discover, latest).await,
            None if self.prefers_handshake() => match handshake(latest.clone()).await {
                Err(failure) if may_be_the_version(&failure) => {
                    tracing::debug!(
                        server = self.name,
                        "the handshake failed, so trying 2026-07-28"
                    );
                    self.open(discover, latest).await.or(Err(failure))
                }
                opened => opened,
            },
            None => match self.probe_version(preferred_versions).await {
                // Some older servers quit, or answer 500, when the first request is not `initialize`.
                Err(failure) if may_be_the_version(&failure) => {
                    tracing::debug!(
                        server = self.name,
                        "the probe failed, so trying a handshake"
                    );
                    handshake(latest).await
                }
                opened => opened,
            },
        }
    }

    async fn probe_version(
        &self,
        preferred_versions: Vec<ProtocolVersion>,
    ) -> Result<Arc<Connection>, Failure> {
        let probe = ClientLifecycleMode::Auto {
            preferred_versions,
            legacy_version: None,
        };
        let opened = self.open(probe, ProtocolVersion::LATEST_WITH_INITIALIZE);
        if !matches!(self.endpoint, Endpoint::Remote(_)) {
            return opened.await;
        }
        // rmcp's own handshake would wait behind a POST that is never answered.
        let opened = timeout(HTTP_PROBE_TIME, opened).await;
        opened.unwrap_or_else(|_| Err(Failure::ambiguous("it does not answer `server/discover`")))
    }

    async fn open(
        &self,
        lifecycle: ClientLifecycleMode,
        handshake: ProtocolVersion,
    ) -> Result<Arc<Connection>, Failure> {
        let is_probe = matches!(lifecycle, ClientLifecycleMode::Auto { .. });
        let (closed, ended) = (CancellationToken::new(), CancellationToken::new());
        let activity = Arc::new(Activity::new());
        let signals = ConnectionSignals {
            stale: self.stale.clone(),
            changes: self.pending.clone(),
            watched: self.subscriptions.watched(),
            allowances: self.allowances.clone(),
            activity: activity.clone(),
            closed: closed.clone(),
            _ended: ended.clone().drop_guard(),
            span: self.span.clone(),
        };
        let client = QuestionRelay { handshake };
        let session = match &self.endpoint {
            Endpoint::Child(child) => {
                let child = child.spawn(self.span.clone()).map_err(not_spawned)?;
                start(
                    client,
                    RoutingTransport::new(child, Medium::Lines, signals),
                    lifecycle,
                )
                .await
            }
            Endpoint::Remote(remote) => {
                start(
                    client,
                    RoutingTransport::new(remote.open(self.span.clone()), Medium::Http, signals),
                    lifecycle,
                )
                .await
            }
            Endpoint::Local(serve) => {
                start(
                    client,
                    RoutingTransport::new(serve(), Medium::InProcess, signals),
                    lifecycle,
                )
                .await
            }
        }?;
        let uncached = ClientCacheConfig::disabled();
        session.set_response_cache_config(uncached).await;
        let info = session.peer_info();
        let is_modern = info.is_some_and(|info| !info.protocol_version.has_initialize());
        Ok(Arc::new(Connection {
            is_modern,
            is_provisional: is_modern && is_probe,
            session,
            closed,
            ended,
            activity,
        }))
    }
}

async fn start(
    client: QuestionRelay,
    transport: impl Transport<RoleClient> + 'static,
    lifecycle: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, QuestionRelay>, Failure> {
    let started = client.serve_with_lifecycle(transport, lifecycle).await;
    started.map_err(not_started)
}

fn may_be_the_version(failure: &Failure) -> bool {
    let is_refusal = matches!(
        failure.code(),
        Code::Unauthorized | Code::Forbidden | Code::RateLimited
    );
    !is_refusal && fault::source::<io::Error>(failure).is_none()
}

fn not_spawned(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            Failure::fatal(error.to_string()).with_source(error)
        }
        _ => Failure::retryable(error.to_string()),
    }
}

fn not_started(error: ClientInitializeError) -> Failure {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => not_started(*fallback),
        ClientInitializeError::TransportError { error, .. } if !error.error.is::<io::Error>() => {
            fault::of_transport(error)
        }
        ClientInitializeError::TransportError { .. }
        | ClientInitializeError::ConnectionClosed(_) => {
            Failure::ambiguous("it quit or hung up during the handshake")
        }
        ClientInitializeError::NoCompatibleProtocolVersion { .. } => {
            Failure::ambiguous("it speaks none of the gateway's protocol versions")
        }
        _ => Failure::ambiguous("it did not complete an MCP handshake"),
    }
}
