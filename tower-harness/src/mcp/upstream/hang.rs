//! Finds out that a server hangs, without risking a write on it.
//!
//! A server that has been quiet for a while is pinged. If it does not answer, it may only be busy:
//! one with a single thread answers nothing while it works. So it gets the time of each request that
//! it was sent. New requests wait in the gateway meanwhile, where they leave no doubt and cannot put
//! the verdict off.

use std::{convert::Infallible, future, sync::Arc, time::Duration};

use rmcp::{
    ServiceError,
    model::{ClientRequest, CustomRequest, PingRequest},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Connection, Endpoint, State, Upstream};

/// With the two times below, it leaves a child ten seconds and more to stop and start.
const CHILD_QUIET: Duration = Duration::from_secs(5);
/// Someone may pay for each request, and there is no process to wait for.
const REMOTE_QUIET: Duration = Duration::from_secs(15);
/// How long a ping may take before new requests are held back.
const PING_TIME: Duration = Duration::from_secs(2);
/// How much longer it may take before the server is said to hang.
const PATIENCE: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Upstream {
    pub(super) async fn until_hung(&self, connection: &Arc<Connection>) {
        let quiet = match self.endpoint {
            Endpoint::Child(_) => CHILD_QUIET,
            Endpoint::Remote(_) => REMOTE_QUIET,
            // Another session would be served by the same value.
            Endpoint::Local(_) => return future::pending().await,
        };
        tokio::select! {
            never = self.keep_pinging(connection, quiet) => match never {},
            () = self.judge(connection, quiet + PING_TIME) => {}
        }
    }

    /// There is one ping at a time, so a server that ignores them gets only one.
    async fn keep_pinging(&self, connection: &Connection, quiet: Duration) -> Infallible {
        let activity = &connection.activity;
        loop {
            activity.silent_for(quiet).await;
            // 2026-07-28 has no `ping`, and every server of that version has `server/discover`.
            // If rmcp knew it for that, it would let no other POST run beside it.
            let ping: ClientRequest = match connection.is_modern {
                true => CustomRequest::new("server/discover", Some(json!({}))).into(),
                false => PingRequest::default().into(),
            };
            let sent_at = Instant::now();
            match connection.session.send_request(ping).await {
                Ok(_) | Err(ServiceError::McpError(_)) => activity.note_caught_up(sent_at),
                // A refusal is no hang. The list of tools shows whether the server is down.
                Err(_) => {
                    activity.note_answer();
                    self.stale.notify_one();
                }
            }
        }
    }

    async fn judge(&self, connection: &Arc<Connection>, silence: Duration) {
        let (server, activity) = (self.name.as_str(), &connection.activity);
        loop {
            activity.silent_for(silence).await;
            tracing::debug!(server, "holding new requests back: it answers no ping");
            let (since, last_answer) = (Instant::now(), activity.answered_at());
            self.state.send_replace(State::Silent(connection.clone()));
            // Some servers ignore pings, but each has listed its tools before.
            self.stale.notify_one();
            while activity.answered_at() == last_answer {
                if since.elapsed() >= PATIENCE
                    && !activity.may_be_working()
                    && activity.answered_at() == last_answer
                {
                    return;
                }
                sleep(LOOK_EVERY).await;
            }
            tracing::debug!(server, "it answers again");
            self.state.send_replace(State::Up(connection.clone()));
        }
    }
}
