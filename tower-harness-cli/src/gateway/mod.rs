mod health;
mod metrics;
mod recording;
mod shared_check;
mod signals;

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Result, bail};
use axum::Router;
use clap::Args;
use rmcp::{RoleServer, ServiceExt, service::ServerInitializeError, transport::Transport};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;
use tower_harness::{Policy, mcp};

use self::{health::Health, recording::Recording, signals::StopSignals};
use crate::{policy_file::PolicyFile, review, terminal};

/// The time that answers get to reach their clients, once the writes have finished.
const FLUSH_TIME: Duration = Duration::from_secs(3);

/// Serves MCP in front of the policy's servers
#[derive(Args)]
pub(crate) struct Gateway {
    #[command(flatten)]
    policy: PolicyFile,
    /// Serve streamable HTTP at http://ADDR/mcp, in place of standard input and output
    ///
    /// Clients need the bearer token in TOWER_HARNESS_TOKEN, or one of the policy's [gateway] table.
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Serve the review page and its API at http://ADDR/
    ///
    /// The reviewers are those of the policy's `review` table. With none, sign in as `reviewer`, with
    /// the password in TOWER_HARNESS_REVIEW_TOKEN. An address that is not loopback needs its `url`.
    #[arg(long, value_name = "ADDR")]
    review: Option<SocketAddr>,
    /// Serve Prometheus metrics at http://ADDR/metrics, and /healthz and /readyz
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    recording: Recording,
}

enum Clients<T> {
    Http(TcpListener),
    Stdio(T),
}

impl Gateway {
    pub(crate) async fn run(self) -> Result<()> {
        let policy = self.policy.load()?;
        // Whatever is misconfigured should fail before a server is started.
        policy.check()?;
        if self.listen.is_some() {
            policy.gateway.tokens()?;
        }
        if !self.recording.observe
            && self.review.is_none()
            && policy.store_url()?.starts_with("memory:")
        {
            tracing::warn!(
                "nobody can decide a request or settle a doubt: no other process sees a store in \
                 `memory:`, so name another, or pass --review"
            );
        }
        let (policy, recorder) = self.recording.open(policy)?;
        let review = match self.review {
            Some(address) => Some(review::for_gateway(&policy, address).await?),
            None => None,
        };
        let (listener, metrics) = (bind(self.listen).await?, bind(self.metrics).await?);
        let (done, health) = (CancellationToken::new(), Health::default());
        if let Some(listener) = metrics {
            serve(
                "metrics",
                listener,
                "/metrics",
                metrics::router(&health)?,
                &done,
            )?;
        }

        let policy = with_links(policy, review.as_ref().map(|(_, page)| page))?;
        let mut stop = StopSignals::new()?;
        let starting = async {
            Ok::<_, mcp::SetupError>(match listener {
                Some(listener) => (mcp::Gateway::start(policy).await?, Clients::Http(listener)),
                None => {
                    let (gateway, transport) = mcp::Gateway::start_on_stdio(policy).await?;
                    (gateway, Clients::Stdio(transport))
                }
            })
        };
        let (gateway, clients) = tokio::select! {
            started = starting => started?,
            () = stop.received() => return Ok(()),
        };
        if let Some(recorder) = &recorder {
            recorder.attach_to(&gateway);
        }
        health.started(gateway.harness());
        if let Some((reviewer, listener)) = review {
            let page = review::router(gateway.review_page(reviewer), gateway.harness().policy());
            serve("the review page", listener, "/", page, &done)?;
        }
        let mut serving = match clients {
            Clients::Http(listener) => {
                let router = health.router().route_service("/mcp", gateway.http()?);
                serve("MCP", listener, "/mcp", router, &done)?
            }
            Clients::Stdio(transport) => {
                tokio::spawn(serve_stdio(gateway.clone(), transport, done.clone()))
            }
        };
        let ended = tokio::select! {
            ended = &mut serving => Some(ended?),
            () = stop.received() => None,
        };
        health.stopping();
        gateway.shutdown().await;
        if let Some(recorder) = recorder {
            recorder.close().await;
        }
        done.cancel();
        match ended {
            Some(ended) => ended,
            None => timeout(FLUSH_TIME, serving).await.unwrap_or(Ok(Ok(())))?,
        }
    }
}

async fn bind(address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    match address {
        Some(address) => crate::listener::bind(address).await.map(Some),
        None => Ok(None),
    }
}

fn serve(
    what: &str,
    listener: TcpListener,
    path: &str,
    router: Router,
    done: &CancellationToken,
) -> Result<JoinHandle<Result<()>>> {
    let address = listener.local_addr()?;
    terminal::note(format_args!("Serving {what} at http://{address}{path}"));
    let server = crate::listener::serve(listener, router, done.clone());
    Ok(tokio::spawn(async {
        server.await;
        Ok(())
    }))
}

/// Lets notices link to the gateway's own `page`, if the policy names no other.
fn with_links(mut policy: Policy, page: Option<&TcpListener>) -> Result<Policy> {
    if let Some(page) = page.filter(|_| !policy.notify.is_empty()) {
        let own = format!("http://{}", page.local_addr()?);
        policy.review.url.get_or_insert(own);
    }
    Ok(policy)
}

async fn serve_stdio(
    gateway: mcp::Gateway,
    transport: impl Transport<RoleServer, Error = io::Error> + 'static,
    done: CancellationToken,
) -> Result<()> {
    // rmcp cancels the token that it is given when the session ends.
    match gateway.serve_with_ct(transport, done.child_token()).await {
        Ok(session) => Ok(session.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(_) => bail!("the client did not begin with `initialize` or another MCP request"),
    }
}
