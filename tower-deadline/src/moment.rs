use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

static EPOCH: LazyLock<Instant> = LazyLock::new(|| std::time::Instant::now().into());

/// An instant on tokio's clock, or never, as nanoseconds from an epoch. A call copies and compares
/// deadlines often, and one word is far cheaper for that than an `Option<Instant>`.
///
/// Arithmetic saturates, so anything more than 292 years ahead is never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(i64);

/// A duration in the unit of a [`Moment`], so that a layer's limit is converted once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nanos(i64);

impl From<Duration> for Nanos {
    fn from(time: Duration) -> Self {
        Self(time.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl Moment {
    pub(crate) const NEVER: Self = Self(i64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        Instant::now().into()
    }

    #[inline]
    pub(crate) fn plus(self, time: impl Into<Nanos>) -> Self {
        match time.into() {
            Nanos(i64::MAX) => Self::NEVER,
            Nanos(nanos) => Self(self.0.saturating_add(nanos)),
        }
    }

    /// The time from `earlier` to this, or zero.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub(crate) fn has_passed(self) -> bool {
        self != Self::NEVER && self <= Self::now()
    }

    pub(crate) fn instant(self) -> Option<Instant> {
        let offset = Duration::from_nanos(self.0.unsigned_abs());
        match self {
            Self::NEVER => None,
            Self(..0) => EPOCH.checked_sub(offset),
            Self(0..) => EPOCH.checked_add(offset),
        }
    }
}

impl From<Instant> for Moment {
    #[inline]
    fn from(instant: Instant) -> Self {
        match instant.checked_duration_since(*EPOCH) {
            Some(after) => Self(0).plus(after),
            // A paused clock may stand before the epoch.
            None => Self(-Self(0).plus(*EPOCH - instant).0),
        }
    }
}

impl From<Option<Instant>> for Moment {
    #[inline]
    fn from(instant: Option<Instant>) -> Self {
        instant.map_or(Self::NEVER, Self::from)
    }
}
