//! Warnings at a bounded rate, so that a fault which meets every call does not flood the log.

use std::{
    mem,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

/// Lets a few warnings through each minute, and counts the rest.
///
/// Keep one beside each thing that can fail, so that one server's fault does not hide another's.
///
/// ```
/// # use tower_classify::warning::WarningLimit;
/// let limit = WarningLimit::per_minute(1);
/// if let Some(suppressed) = limit.admit() {
///     tracing::warn!(suppressed, "the server is down");
/// }
/// ```
#[derive(Debug)]
pub struct WarningLimit {
    per_minute: u32,
    minute: Mutex<Minute>,
}

#[derive(Debug)]
struct Minute {
    began: Option<Instant>,
    admitted: u32,
    suppressed: u64,
}

impl WarningLimit {
    /// Allows `warnings` in the minute that begins with the first of them.
    pub const fn per_minute(warnings: u32) -> Self {
        Self {
            per_minute: warnings,
            minute: Mutex::new(Minute {
                began: None,
                admitted: 0,
                suppressed: 0,
            }),
        }
    }

    /// `Some` if a warning may be given now, with how many were held back since the last, if any.
    /// `tracing` leaves out a field that is `None`.
    pub fn admit(&self) -> Option<Option<u64>> {
        let now = Instant::now();
        let mut minute = self.minute.lock().unwrap_or_else(PoisonError::into_inner);
        if minute.began.is_none_or(|began| now - began >= MINUTE) {
            (minute.began, minute.admitted) = (Some(now), 0);
        }
        if minute.admitted == self.per_minute {
            minute.suppressed += 1;
            return None;
        }
        minute.admitted += 1;
        Some(Some(mem::take(&mut minute.suppressed)).filter(|&count| count > 0))
    }
}
