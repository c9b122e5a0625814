use std::time::Duration;

/// Exponential backoff with full jitter: each delay is drawn evenly from zero to a ceiling that
/// starts at the base and doubles up to the cap.
///
/// The draws come from `fastrand`'s generator for the thread, so clones share no sequence, and a
/// simulation can repeat them with `fastrand::seed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    base: Duration,
    cap: Duration,
}

impl Backoff {
    /// A backoff whose first ceiling is `base`, and that never passes `cap`.
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self { base, cap }
    }

    /// The longest delay after this many failures, counted from 1.
    pub fn ceiling(&self, failures: u32) -> Duration {
        let factor = 2_u128.saturating_pow(failures.saturating_sub(1));
        let nanos = self.base.as_nanos().saturating_mul(factor);
        Duration::from_nanos_u128(nanos.min(self.cap.as_nanos()))
    }

    /// Draws a delay after this many failures, counted from 1.
    pub fn delay(&self, failures: u32) -> Duration {
        Duration::from_nanos_u128(fastrand::u128(..=self.ceiling(failures).as_nanos()))
    }

    /// Like [`delay`](Self::delay), but never less than half of the ceiling. It is for a loop that
    /// has no budget, and so must not spin.
    pub fn delay_in_upper_half(&self, failures: u32) -> Duration {
        let ceiling = self.ceiling(failures).as_nanos();
        Duration::from_nanos_u128(fastrand::u128(ceiling / 2..=ceiling))
    }
}

impl Default for Backoff {
    /// A base of 250 ms and a cap of 8 s.
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(8))
    }
}
