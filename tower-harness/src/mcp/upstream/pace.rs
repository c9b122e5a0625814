//! Keeps what others can ask for without end, such as a new list, to a steady rate.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

const PERIOD: Duration = Duration::from_secs(1);
const BURST: u32 = 5;

/// Allows five turns at once, and then one each second.
pub(super) struct Pace {
    /// When all of the turns so far will have been earned.
    paid_at: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        let paid_at = Instant::now();
        Self { paid_at }
    }
}

impl Pace {
    pub(super) async fn turn(&mut self) {
        while let Err(wait) = self.try_turn() {
            sleep(wait).await;
        }
    }

    fn try_turn(&mut self) -> Result<(), Duration> {
        let now = Instant::now();
        let debt = self.paid_at.saturating_duration_since(now);
        match debt.saturating_sub(PERIOD * (BURST - 1)) {
            Duration::ZERO => self.paid_at = now + debt + PERIOD,
            wait => return Err(wait),
        }
        Ok(())
    }
}

/// One of a server's lists, which all clients that ask at about the same time share.
#[derive(Default)]
pub(in crate::mcp) struct SharedList<T> {
    /// How many fetches have begun.
    fetches: AtomicU64,
    last: Mutex<LastFetch<T>>,
}

#[derive(Default)]
struct LastFetch<T> {
    list: T,
    number: u64,
    version: u64,
    pace: Pace,
}

impl<T: Clone> SharedList<T> {
    /// A list that was fetched after this call began. If that is asked for too often, it is the last
    /// one, unless the server has since announced another `version`.
    pub(in crate::mcp) async fn get(&self, version: u64, fetch: impl Future<Output = T>) -> T {
        let earlier = self.fetches.load(SeqCst);
        let mut last = self.last.lock().await;
        if last.number <= earlier && (last.version < version || last.pace.try_turn().is_ok()) {
            let number = self.fetches.fetch_add(1, SeqCst) + 1;
            last.version = last.version.max(version);
            (last.list, last.number) = (fetch.await, number);
        } else {
            tracing::debug!("sharing a list that the server has just given");
        }
        last.list.clone()
    }
}
