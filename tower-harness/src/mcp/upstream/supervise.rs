//! Keeps a server connected.

use std::{convert::Infallible, sync::Arc, time::Duration};

use rmcp::model::Tool;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_classify::warning::WarningLimit;
use tower_deadline::Backoff;

use super::{Change, Connection, Endpoint, State, Upstream, pace::Pace};
use crate::{Code, Failure};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// A connection that lasted this long was healthy, and its successor starts at once.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// Over HTTP nothing else shows that a server has gone, or keeps its session from expiring.
const PROBE_EVERY: Duration = Duration::from_secs(30);

impl Upstream {
    /// Connects, and reconnects with backoff, until `stop`.
    pub(in crate::mcp) async fn supervise(self: Arc<Self>, stop: CancellationToken) {
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            never = self.keep_connected() => match never {},
            never = self.pending.announce(&self.changes) => match never {},
        }
        let stopped = State::Down(Failure::retryable("the gateway is shutting down"));
        if let State::Up(connection) | State::Silent(connection) = self.state.send_replace(stopped)
        {
            connection.close().await;
        }
        self.endpoint.finish_refresh().await;
    }

    /// Connects once, for the list of tools.
    pub(in crate::mcp) async fn inspect(&self) -> Result<Arc<[Tool]>, Failure> {
        self.start().await?.close().await;
        Ok(self.offer().tools)
    }

    async fn keep_connected(&self) -> Infallible {
        let (server, warnings) = (self.name.as_str(), WarningLimit::per_minute(2));
        let mut failures = 0;
        loop {
            let mut hung = None;
            let cause = match self.start().await {
                Ok(connection) => {
                    tracing::info!(server, "connected");
                    let since = Instant::now();
                    self.state.send_replace(State::Up(connection.clone()));
                    let Some(cause) = self.attend(&connection).await else {
                        tracing::debug!(server, "connecting again, for a client with a handshake");
                        self.state.send_replace(State::Connecting);
                        // Requests that are in flight keep it open.
                        if let Some(unused) = Arc::into_inner(connection) {
                            let _ = unused.session.cancel().await;
                        }
                        continue;
                    };
                    if matches!(*self.state.borrow(), State::Silent(_)) {
                        hung = Some(connection);
                    }
                    if since.elapsed() >= STABLE_AFTER {
                        failures = 0;
                    }
                    cause
                }
                Err(cause) => {
                    failures = failures.max(1);
                    cause
                }
            };
            match warnings.admit() {
                Some(suppressed) => tracing::warn!(server, suppressed, "down: {}", cause.message()),
                None => tracing::debug!(server, "down: {}", cause.message()),
            }
            // Its successor may need the files and ports that a child still holds.
            if let Some(hung) = hung.filter(|_| matches!(self.endpoint, Endpoint::Child(_))) {
                hung.close().await;
            }
            if failures > 0 {
                self.state.send_replace(State::Down(cause));
                sleep(BACKOFF.delay_in_upper_half(failures)).await;
            }
            self.state.send_replace(State::Connecting);
            failures = failures.saturating_add(1);
        }
    }

    async fn start(&self) -> Result<Arc<Connection>, Failure> {
        let start = async {
            let connection = self.connect().await?;
            self.list_tools(&connection).await?;
            Ok(connection)
        };
        timeout(self.start_timeout, start)
            .await
            .unwrap_or_else(|_| {
                Err(Failure::retryable(format!(
                    "it did not start within its start_timeout of {:?}",
                    self.start_timeout
                )))
            })
    }

    /// Follows the server's changes until the connection is of no more use, and says why it failed,
    /// if it did.
    async fn attend(&self, connection: &Arc<Connection>) -> Option<Failure> {
        for change in [Change::Prompts, Change::Resources] {
            self.pending.announce_now(change, &self.changes);
        }
        tokio::select! {
            () = connection.closed.cancelled() => Some(Failure::retryable("it closed the connection")),
            () = self.era.handshake.cancelled(), if connection.is_provisional => None,
            () = self.until_hung(connection) => Some(Failure::retryable("it hangs, and is being restarted")),
            cause = self.probe(connection) => Some(cause),
            never = self.subscribe(connection) => match never {},
        }
    }

    async fn probe(&self, connection: &Connection) -> Failure {
        let is_remote = matches!(self.endpoint, Endpoint::Remote(_));
        let mut pace = Pace::default();
        loop {
            pace.turn().await;
            tokio::select! {
                () = self.stale.notified() => {}
                () = sleep(PROBE_EVERY), if is_remote => {}
            }
            // A server that is only slow or busy keeps its connection.
            if let Ok(Err(cause)) = timeout(self.start_timeout, self.list_tools(connection)).await
                && is_remote
                && cause.code() != Code::RateLimited
            {
                return cause;
            }
        }
    }
}

impl Connection {
    /// Ends the session, and waits for a child process to exit.
    async fn close(&self) {
        self.session.cancellation_token().cancel();
        self.ended.cancelled().await;
    }
}
