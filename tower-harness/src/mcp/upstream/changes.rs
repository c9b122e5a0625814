//! Tells clients of a server's changes. However many it reports, they hear of them at a steady rate.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    mem,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, broadcast},
    time::sleep,
};

use super::pace::Pace;

const UPDATES_AT_ONCE: usize = 128;
const UPDATE_PAUSE: Duration = Duration::from_millis(100);

/// What a server says to all of its clients.
#[derive(Clone, Debug)]
pub(in crate::mcp) enum Change {
    Tools,
    Prompts,
    Resources,
    Updated(String),
}

/// What a server has reported and its clients have yet to hear. A repeat adds nothing.
#[derive(Default)]
pub(super) struct PendingChanges {
    pub(super) prompts: Notify,
    pub(super) resources: Notify,
    updated: Mutex<BTreeSet<String>>,
    has_updates: Notify,
    /// How many changes of its lists have been announced.
    announced: AtomicU64,
}

impl PendingChanges {
    pub(super) fn note_update(&self, uri: &str) {
        self.updated.lock().insert(uri.to_owned());
        self.has_updates.notify_one();
    }

    pub(super) fn list_version(&self) -> u64 {
        self.announced.load(SeqCst)
    }

    pub(super) async fn announce(&self, clients: &broadcast::Sender<Change>) -> Infallible {
        tokio::select! {
            never = self.announce_list(&self.prompts, Change::Prompts, clients) => never,
            never = self.announce_list(&self.resources, Change::Resources, clients) => never,
            never = self.announce_updates(clients) => never,
        }
    }

    async fn announce_list(
        &self,
        reported: &Notify,
        change: Change,
        clients: &broadcast::Sender<Change>,
    ) -> Infallible {
        let mut pace = Pace::default();
        loop {
            pace.turn().await;
            reported.notified().await;
            self.announce_now(change.clone(), clients);
        }
    }

    pub(super) fn announce_now(&self, change: Change, clients: &broadcast::Sender<Change>) {
        self.announced.fetch_add(1, SeqCst);
        let _ = clients.send(change);
    }

    async fn announce_updates(&self, clients: &broadcast::Sender<Change>) -> Infallible {
        loop {
            self.has_updates.notified().await;
            let mut uris = mem::take(&mut *self.updated.lock()).into_iter();
            while uris.len() > 0 {
                for uri in uris.by_ref().take(UPDATES_AT_ONCE) {
                    let _ = clients.send(Change::Updated(uri));
                }
                sleep(UPDATE_PAUSE).await;
            }
        }
    }
}
