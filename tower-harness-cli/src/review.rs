use std::{env, net::SocketAddr};

use anyhow::{Context, Result, ensure};
use axum::Router;
use clap::Args;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_harness::{
    Policy,
    approval::web::{BasicAuth, ReviewPage},
};

use crate::{listener::bind, operator::Operator, policy_file::PolicyFile, terminal};

const REVIEW_TOKEN: &str = "TOWER_HARNESS_REVIEW_TOKEN";

/// Serves the page and the API on which people decide approvals and settle doubts
///
/// The reviewers are those of the policy's `review` table. With none, it prints a new password.
#[derive(Args)]
pub(crate) struct Review {
    #[command(flatten)]
    policy: PolicyFile,
    /// Port 0 is any that is free. An address that is not loopback needs that table's `url`
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    #[command(flatten)]
    operator: Operator,
}

impl Review {
    pub(crate) async fn run(self) -> Result<()> {
        let harness = self.policy.open().await?;
        let policy = harness.policy();
        check_address(policy, self.listen)?;
        let (reviewers, how) = if policy.review.token_env.is_empty() {
            let mut token = [0; 16];
            getrandom::fill(&mut token)?;
            let (name, token) = (self.operator.name(), const_hex::encode(token));
            let how = format!("as {name}, with the password {token}");
            (BasicAuth::new([(name, token)]), how)
        } else {
            let how = "with your name and token".into();
            (policy.reviewers()?, how)
        };
        let listener = bind(self.listen).await?;
        terminal::line(format_args!(
            "Open http://{}/ {how}",
            listener.local_addr()?
        ))?;
        let router = router(harness.review_page(reviewers), policy);
        crate::listener::serve(listener, router, CancellationToken::new()).await;
        Ok(())
    }
}

/// The reviewers of a gateway's page, and its socket.
///
/// No password is generated and printed: an agent may be able to read its servers' logs.
pub(crate) async fn for_gateway(
    policy: &Policy,
    address: SocketAddr,
) -> Result<(BasicAuth, TcpListener)> {
    check_address(policy, address)?;
    let mut policy = policy.clone();
    if policy.review.token_env.is_empty() {
        ensure!(
            env::var(REVIEW_TOKEN).is_ok_and(|token| token.trim().len() >= 16),
            "--review needs a password of at least 16 characters in {REVIEW_TOKEN}, \
             or reviewers under [review.token_env]"
        );
        policy.review.token_env = [("reviewer".into(), REVIEW_TOKEN.into())].into();
    }
    Ok((policy.reviewers()?, bind(address).await?))
}

/// Tokens travel in the clear, so only a policy that speaks of a proxy may leave loopback.
fn check_address(policy: &Policy, address: SocketAddr) -> Result<()> {
    if address.ip().is_loopback() {
        return Ok(());
    }
    let url = policy.review.url.as_ref().with_context(|| {
        format!(
            "the review page has no TLS, so by itself it listens only on loopback, and {address} \
             is not; put it behind a proxy, and give the proxy's address as `url` under [review]"
        )
    })?;
    if !url.starts_with("https:") {
        tracing::warn!("review.url is not https, so reviewers' tokens travel in the clear");
    }
    Ok(())
}

/// Answers with and without the path of the policy's `url`, since a proxy may or may not strip it.
pub(crate) fn router(page: ReviewPage, policy: &Policy) -> Router {
    let page: Router = page.into_router();
    match policy.review.prefix().as_str() {
        "" => page,
        prefix => {
            let prefixed = Router::new().without_v07_checks();
            (page.clone()).fallback_service(prefixed.nest_service(prefix, page))
        }
    }
}
