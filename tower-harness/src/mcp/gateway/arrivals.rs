//! How long one slow server may hold up the others.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use super::hub::Hub;
use crate::{
    Failure,
    mcp::{fault, oauth::NeedsSignIn, upstream::Upstream},
};

/// How long the start waits for the other servers, once one is up.
const GRACE: Duration = Duration::from_millis(1500);
/// How long after the start a list waits for them. Many clients list only once, so it is as long as
/// it can be: Codex gives a server ten seconds to start and list.
const LIST_WAIT: Duration = Duration::from_secs(8);
/// The same, where a server may first have to ignore `server/discover` for ten seconds.
const PROBED_LIST_WAIT: Duration = Duration::from_secs(15);

/// Waits for the servers' first attempts to connect, and gives those that failed.
pub(super) async fn first_attempts(upstreams: &[Arc<Upstream>]) -> Vec<(&Upstream, Failure)> {
    let mut attempts = FuturesUnordered::new();
    for upstream in upstreams {
        attempts.push(async move { (&**upstream, upstream.started().await) });
    }
    let (mut failed, mut deadline) = (Vec::new(), None);
    loop {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, attempts.next()).await.ok().flatten(),
            None => attempts.next().await,
        };
        match next {
            Some((_, Ok(()))) => deadline = deadline.or(Some(Instant::now() + GRACE)),
            Some((upstream, Err(failure))) => failed.push((upstream, failure)),
            None => return failed,
        }
    }
}

impl Hub {
    /// Waits a while for the servers that are still making their first attempt.
    pub(super) async fn await_servers(&self) {
        let arrival = async |upstream: &Arc<Upstream>| {
            let wait = if upstream.prefers_handshake() {
                LIST_WAIT
            } else {
                PROBED_LIST_WAIT
            };
            if timeout_at(self.started_at + wait, upstream.started())
                .await
                .is_err()
            {
                let server = upstream.name.as_str();
                tracing::warn!(
                    server,
                    "it is still starting, so a client is answered without it"
                );
            }
        };
        let mut arrivals = Vec::new();
        for upstream in self.upstreams.iter().filter(|it| it.is_arriving()) {
            arrivals.push(arrival(upstream));
        }
        join_all(arrivals).await;
    }

    /// Waits for those servers until one of them offers `tool`.
    pub(super) async fn await_tool(&self, tool: &str) {
        let arriving = self.upstreams.iter().filter(|it| it.is_arriving());
        let mut attempts: FuturesUnordered<_> = arriving.map(|it| it.started()).collect();
        while self.revised_catalog().find(tool).is_none() && attempts.next().await.is_some() {}
    }

    /// Why a tool of the policy's is not offered, if that may be for want of a sign-in.
    pub(super) fn sign_in_for(&self, tool: &str) -> Option<Failure> {
        let catalog = self.catalog();
        let policy = catalog.harness.policy();
        if !policy.tools.contains_key(tool) || !policy.is_enabled(tool) {
            return None;
        }
        (self.upstreams.iter())
            .filter(|it| tool.starts_with(&it.prefix) && it.offer().info.is_none())
            .filter_map(|it| it.started().now_or_never()?.err())
            .find(|cause| fault::source::<NeedsSignIn>(cause).is_some())
    }
}
