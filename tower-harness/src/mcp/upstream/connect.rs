//! Opens a connection, in the newest protocol version that the server has.

use std::{io, sync::Arc};

use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt,
        RunningService,
    },
    transport::Transport,
};
use tokio_util::sync::CancellationToken;

use super::{
    Upstream,
    endpoint::Endpoint,
    questions::QuestionRelay,
    routing::{ConnectionSignals, Medium, RoutingTransport},
};
use crate::{Code, Failure, mcp::fault};

/// Requests share it, so it closes only when the last of them has ended.
pub(in crate::mcp) struct Connection {
    pub(super) session: RunningService<RoleClient, QuestionRelay>,
    pub(super) closed: CancellationToken,
    /// Whether it speaks 2026-07-28, which has no handshake and no requests from the server.
    pub(super) is_modern: bool,
}

impl Upstream {
    pub(super) async fn connect(&self) -> Result<Arc<Connection>, Failure> {
        let (newest, handshake) = (
            ProtocolVersion::V_2026_07_28,
            ProtocolVersion::LATEST_WITH_INITIALIZE,
        );
        let preferred_versions = vec![newest];
        let legacy = ClientLifecycleMode::Initialize;
        match &self.protocol {
            Some(version) if version.has_initialize() => self.open(legacy, version.clone()).await,
            Some(_) => {
                let discover = ClientLifecycleMode::Discover { preferred_versions };
                self.open(discover, handshake).await
            }
            None => {
                let probe = ClientLifecycleMode::Auto {
                    preferred_versions,
                    legacy_version: None,
                };
                match self.open(probe, handshake.clone()).await {
                    // Some older servers quit when the first request is not `initialize`.
                    Err(failure) if failure.code() == Code::Failed => {
                        tracing::debug!(
                            server = self.name,
                            "the probe failed, so trying a handshake"
                        );
                        self.open(legacy, handshake).await
                    }
                    opened => opened,
                }
            }
        }
    }

    async fn open(
        &self,
        lifecycle: ClientLifecycleMode,
        handshake: ProtocolVersion,
    ) -> Result<Arc<Connection>, Failure> {
        let closed = CancellationToken::new();
        let signals = ConnectionSignals {
            stale: self.stale.clone(),
            changes: self.changes.clone(),
            closed: closed.clone(),
        };
        let client = QuestionRelay { handshake };
        let session = match &self.endpoint {
            Endpoint::Child(child) => {
                let child = child.spawn().map_err(not_spawned)?;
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
                    RoutingTransport::new(remote.open(), Medium::Http, signals),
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
        Ok(Arc::new(Connection {
            is_modern: info.is_some_and(|info| !info.protocol_version.has_initialize()),
            session,
            closed,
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
