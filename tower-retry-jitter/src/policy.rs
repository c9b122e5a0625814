//! Whether and when to try again. No I/O: the time is passed in.

use std::time::Duration;

use tokio::time::Instant;
use tower_classify::{Class, Effect, Failure, ToolName};

use crate::{Backoff, Budget, hook::Hook};

// Aligned away from the `Arc`'s count, which every call writes.
#[derive(Clone, Debug)]
#[repr(align(128))]
pub(crate) struct Policy {
    pub(crate) max_attempts: u32,
    pub(crate) effect: Option<Effect>,
    pub(crate) backoff: Backoff,
    pub(crate) max_wait: Duration,
    pub(crate) budget: Option<Budget>,
    pub(crate) hedge_after: Option<Duration>,
    pub(crate) on_retry: Option<Hook>,
    pub(crate) name: ToolName,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            effect: None,
            backoff: Backoff::default(),
            max_wait: Duration::from_secs(60),
            budget: Some(Budget::default()),
            hedge_after: None,
            on_retry: None,
            name: ToolName::default(),
        }
    }
}

impl Policy {
    /// Draws the wait after `failures`, of at least `floor`. `None` if there is no time for it.
    pub(crate) fn wait(
        &self,
        failures: u32,
        floor: Duration,
        remaining: Option<Duration>,
    ) -> Option<Duration> {
        let wait = self.backoff.delay(failures).max(floor);
        let fits = remaining.map_or(wait <= self.max_wait, |remaining| wait < remaining);
        fits.then_some(wait)
    }

    pub(crate) fn withdraw(&self) -> bool {
        self.budget.as_ref().is_none_or(Budget::withdraw)
    }

    pub(crate) fn count(&self, metric: &'static str) {
        metrics::counter!(metric, "tool" => self.name.label()).increment(1);
    }
}

/// Why a call gets no further attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) enum NoRetry {
    Forbidden,
    Fatal,
    Declined,
    WriteInDoubt,
    AttemptsUsed,
    NotCopyable,
    NoTime,
    BudgetSpent,
    ServiceBroken,
}

impl NoRetry {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Forbidden => "the failure allows no retries",
            Self::Fatal => "the same call would fail again",
            Self::Declined => "`when` does not accept the error",
            Self::WriteInDoubt => "the write may have happened",
            Self::AttemptsUsed => "all attempts are used",
            Self::NotCopyable => "the call cannot be sent again",
            Self::NoTime => "there is no time for another attempt",
            Self::BudgetSpent => "the retry budget is spent",
            Self::ServiceBroken => "the service failed to get ready",
        }
    }
}

/// Passes a failure after which another attempt is safe and might help.
pub(crate) fn check_failure(failure: &Failure, effect: Effect) -> Result<(), NoRetry> {
    match failure.class() {
        _ if !failure.allows_retries() => Err(NoRetry::Forbidden),
        Class::Fatal => Err(NoRetry::Fatal),
        Class::Ambiguous if effect == Effect::Write => Err(NoRetry::WriteInDoubt),
        Class::Ambiguous | Class::Retryable => Ok(()),
    }
}

/// What the earlier attempts of a call have left behind.
#[derive(Debug)]
pub(crate) struct EarlierAttempts {
    pub(crate) attempts: u32,
    pub(crate) in_doubt: bool,
    /// The `Retry-After` of an attempt that failed while another went on, and when it came.
    hint: Option<(Instant, Duration)>,
}

impl EarlierAttempts {
    pub(crate) fn new() -> Self {
        Self {
            attempts: 1,
            in_doubt: false,
            hint: None,
        }
    }

    pub(crate) fn keep_hint(&mut self, failure: &Failure, now: Instant) {
        self.hint = failure.retry_after().map(|wait| (now, wait));
    }

    /// The least wait after `failure`, by its own hint and by a kept one.
    pub(crate) fn floor(&self, failure: &Failure, now: impl FnOnce() -> Instant) -> Duration {
        let kept = self.hint.map(|(at, wait)| wait.saturating_sub(now() - at));
        kept.max(failure.retry_after()).unwrap_or_default()
    }
}

impl Drop for EarlierAttempts {
    fn drop(&mut self) {
        if self.attempts > 1 {
            tower_deadline::note_retried();
        }
    }
}
