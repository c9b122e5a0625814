use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_harness::{Harness, approval::web::BasicAuth};

use crate::{operator::Operator, policy_file::PolicyFile, terminal};

/// Serves the page on which people decide approvals and settle doubts
#[derive(Args)]
pub(crate) struct Review {
    #[command(flatten)]
    policy: PolicyFile,
    /// A loopback address. Port 0 is any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    #[command(flatten)]
    operator: Operator,
}

impl Review {
    pub(crate) async fn run(self) -> Result<()> {
        let harness = self.policy.open().await?;
        let listener = bind(self.listen).await?;
        let (invitation, serving) = serve(&harness, listener, &self.operator.name())?;
        terminal::line(invitation)?;
        serving.await
    }
}

/// Listens on `address` if it is loopback, since the token travels in the clear.
pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    ensure!(
        address.ip().is_loopback(),
        "the review page has no TLS, so it listens only on loopback, and {address} is not; \
         reach it through an SSH tunnel or a proxy"
    );
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}"))
}

/// Gives a line that tells `reviewer` how to sign in with a new token, and the server to await.
pub(crate) fn serve(
    harness: &Harness,
    listener: TcpListener,
    reviewer: &str,
) -> Result<(String, impl Future<Output = Result<()>> + use<>)> {
    let mut token = [0; 16];
    getrandom::fill(&mut token)?;
    let (token, address) = (const_hex::encode(token), listener.local_addr()?);
    let router = harness
        .review_page(BasicAuth::new([(reviewer, &token)]))
        .into_router();
    let invitation = format!("Open http://{address}/ as {reviewer}, with the password {token}");
    Ok((invitation, async {
        crate::listener::serve(listener, router, CancellationToken::new()).await;
        Ok(())
    }))
}
