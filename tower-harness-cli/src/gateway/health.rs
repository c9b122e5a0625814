//! `/healthz` and `/readyz`.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use tokio::time::timeout;
use tower_harness::{
    Harness,
    store::{Key, Version, records},
};

use super::shared_check::SharedCheck;

const MAX_AGE: Duration = Duration::from_secs(1);
const WRITE_TIME: Duration = Duration::from_secs(2);

/// How far the gateway has come. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Health(Arc<State>);

#[derive(Default)]
struct State {
    harness: OnceLock<Harness>,
    is_stopping: AtomicBool,
    takes_writes: SharedCheck<bool>,
}

impl Health {
    /// Also tries the store, so that one which can only be read is in the log before a call meets it.
    pub(super) fn started(&self, harness: Harness) {
        self.0.harness.get_or_init(|| harness);
        let health = self.clone();
        tokio::spawn(async move { health.hindrance().await });
    }

    pub(super) fn stopping(&self) {
        self.0.is_stopping.store(true, Relaxed);
    }

    /// `None` until the gateway has started.
    pub(super) fn harness(&self) -> Option<&Harness> {
        self.0.harness.get()
    }

    pub(super) fn router(&self) -> Router {
        let health = self.clone();
        let ready = async move || match health.hindrance().await {
            None => (StatusCode::OK, "ready\n"),
            Some(hindrance) => (StatusCode::SERVICE_UNAVAILABLE, hindrance),
        };
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
    }

    /// A server that is down is none. It is down for every gateway, and the other servers still work.
    /// The store's cause is left to the log, since anybody may ask.
    async fn hindrance(&self) -> Option<&'static str> {
        if self.0.is_stopping.load(Relaxed) {
            return Some("not ready: stopping\n");
        }
        let Some(harness) = self.harness() else {
            return Some("not ready: starting\n");
        };
        let takes_writes = self.0.takes_writes.get(MAX_AGE, try_write(harness));
        (!takes_writes.await).then_some("not ready: the store does not take writes\n")
    }
}

/// A read would pass on a full disk, behind a held lock and on a standby.
async fn try_write(harness: &Harness) -> bool {
    let key = Key {
        space: "readiness",
        group: 0,
        id: Version::fresh().0.into(),
    };
    let entry = records::encode(&()).expires_in(MAX_AGE);
    let written = timeout(WRITE_TIME, harness.store().insert(key, entry)).await;
    matches!(written, Ok(Ok(_)))
}
