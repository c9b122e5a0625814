//! Tells the operator why a store fails. A call's own failure says only that it is unavailable.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::StoreError;

const EVERY: Duration = Duration::from_secs(60);

/// One fault reaches every call, and several of the wrappers around a store, so they share a limit.
static LAST: Mutex<Option<Instant>> = Mutex::new(None);

pub(crate) fn warn(error: &StoreError) {
    let mut last = LAST.lock();
    if last.is_none_or(|last| last.elapsed() >= EVERY) {
        *last = Some(Instant::now());
        drop(last);
        tracing::warn!(cause = %error, "what needs the store is refused until it works again");
    }
}
