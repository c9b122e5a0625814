//! What all of a gateway's clients share.

use std::{
    io,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tower_classify::warning::WarningLimit;

use super::{
    arrivals,
    catalog::{Catalog, Withheld},
    directory::Directory,
    held::HeldRequests,
    recording::Recorder,
};
use crate::{
    Background, Harness,
    mcp::{
        SetupError, fault,
        upstream::{Announcements, Change, Upstream},
    },
};

/// How long a client's `tools/list` waits for a server before it gets the last list.
const REFRESH_TIME: Duration = Duration::from_secs(2);

pub(super) struct Hub {
    pub(super) upstreams: Vec<Arc<Upstream>>,
    pub(super) announcements: Announcements,
    pub(super) directory: Directory,
    pub(super) held: HeldRequests,
    pub(super) writes: TaskTracker,
    /// No new call is taken.
    pub(super) closing: CancellationToken,
    /// The writes have finished, and sessions and servers may end.
    pub(super) stop: CancellationToken,
    pub(super) started_at: Instant,
    pub(super) recorder: OnceLock<Recorder>,
    supervisors: TaskTracker,
    pub(super) background: Background,
    catalog: RwLock<Arc<Catalog>>,
    revising: Mutex<()>,
    _stop_on_drop: DropGuard,
}

impl Hub {
    pub(super) async fn start(
        harness: Harness,
        upstreams: Vec<Upstream>,
        announcements: Announcements,
    ) -> Result<Arc<Self>, SetupError> {
        let stop = CancellationToken::new();
        let hub = Arc::new(Self {
            upstreams: upstreams.into_iter().map(Arc::new).collect(),
            announcements,
            directory: Directory::default(),
            held: HeldRequests::default(),
            writes: TaskTracker::new(),
            closing: stop.child_token(),
            started_at: Instant::now(),
            recorder: OnceLock::new(),
            supervisors: TaskTracker::new(),
            background: Background::idle(&harness),
            catalog: RwLock::new(Arc::new(Catalog::empty(harness))),
            revising: Mutex::new(()),
            _stop_on_drop: stop.clone().drop_guard(),
            stop,
        });
        for upstream in &hub.upstreams {
            hub.supervisors
                .spawn(upstream.clone().supervise(hub.stop.clone()));
        }
        if let Err(error) = hub.first_catalog().await {
            hub.shutdown().await;
            return Err(error);
        }
        hub.background.start();
        let following = follow(Arc::downgrade(&hub), hub.announcements.clone());
        tokio::spawn(hub.stop.clone().run_until_cancelled_owned(following));
        Ok(hub)
    }

    async fn first_catalog(&self) -> Result<(), SetupError> {
        for (upstream, failure) in arrivals::first_attempts(&self.upstreams).await {
            // A server that is down may come up, but a mistyped command never will.
            if fault::source::<io::Error>(&failure).is_some() {
                let name = upstream.name.clone();
                return Err(SetupError::Server { name, failure });
            }
        }
        // A tool may name another that a server which is down would have offered.
        let all_up = self.upstreams.iter().all(|it| it.offer().info.is_some());
        for withheld in self.revise() {
            let is_clash = matches!(withheld.error, SetupError::Clash { .. });
            if is_clash || (withheld.is_policy_fault && all_up) {
                return Err(withheld.error);
            }
            report(withheld);
        }
        let catalog = self.catalog();
        for (tool, _) in catalog.harness.policy().enabled_tools() {
            if all_up && catalog.remote(tool).is_none() {
                tracing::warn!(tool, "the policy lists a tool that no server offers");
            }
        }
        Ok(())
    }

    /// Whether calls pass straight through.
    pub(super) fn observes(&self) -> bool {
        self.recorder.get().is_some_and(Recorder::observes)
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    /// The catalog after asking the servers again, since not all of them announce a change.
    pub(super) async fn fresh_catalog(&self) -> Arc<Catalog> {
        let refreshed = join_all(self.upstreams.iter().map(|it| it.refresh()));
        let _ = tokio::join!(timeout(REFRESH_TIME, refreshed), self.await_servers());
        self.revised_catalog()
    }

    pub(super) fn revised_catalog(&self) -> Arc<Catalog> {
        self.revise().into_iter().for_each(report);
        self.catalog()
    }

    fn revise(&self) -> Vec<Withheld> {
        let _turn = self.revising.lock();
        let old = self.catalog();
        let Some((new, withheld)) = old.revise(&self.upstreams) else {
            return Vec::new();
        };
        let changed = new.listed != old.listed;
        self.background.use_tools_of(&new.harness);
        *self.catalog.write() = Arc::new(new);
        if changed {
            tracing::debug!("telling clients that the tools have changed");
            let _ = self.announcements.changes.send(Change::Tools);
        }
        withheld
    }

    pub(super) async fn shutdown(&self) {
        tracing::debug!(
            writes = self.writes.len(),
            "shutting down once the writes have ended"
        );
        self.closing.cancel();
        self.writes.close();
        self.writes.wait().await;
        self.background.stop().await;
        self.stop.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

async fn follow(hub: Weak<Hub>, announcements: Announcements) {
    loop {
        announcements.tools_changed.notified().await;
        let Some(hub) = hub.upgrade() else { return };
        hub.revise().into_iter().for_each(report);
    }
}

fn report(Withheld { error, .. }: Withheld) {
    static REPORTS: WarningLimit = WarningLimit::per_minute(100);
    if let Some(suppressed) = REPORTS.admit() {
        tracing::error!(suppressed, "a tool is withheld from clients: {error}");
    }
}
