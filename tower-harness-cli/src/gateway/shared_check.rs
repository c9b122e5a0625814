//! Keeps those who need no token, such as probes and scrapes, from putting load on the store.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

/// Runs one check at a time, and shares its answer among those who waited for it.
#[derive(Default)]
pub(super) struct SharedCheck<T>(Mutex<Option<(Instant, T)>>);

impl<T: Copy> SharedCheck<T> {
    /// The answer of a check that began at most `max_age` before this call.
    pub(super) async fn get(&self, max_age: Duration, check: impl Future<Output = T>) -> T {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        match *last {
            Some((began, answer)) if began + max_age > asked => answer,
            _ => last.insert((Instant::now(), check.await)).1,
        }
    }
}
