use std::time::Duration;

use crate::{Status, ticket::Ticket};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Stands for "never", and keeps every date within what RFC 3339 can write.
pub(crate) const LONGEST: Duration = DAY.saturating_mul(100 * 365);

/// How long records live.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub(crate) request: Duration,
    pub(crate) in_run: Duration,
    pub(crate) without_run: Duration,
    pub(crate) history: Duration,
}

impl Retention {
    /// How long a denial or an edit answers for a repeat.
    pub(crate) fn memory(&self, run: Option<&str>) -> Duration {
        run.map_or(self.without_run, |_| self.in_run)
    }

    /// How long an approval's use is remembered. A record that lapsed under a running call would
    /// invite another, so a short expiry does not shorten this.
    pub(crate) fn taken(&self) -> Duration {
        self.request.max(DAY)
    }

    /// How long the ticket's record has to live.
    pub(crate) fn left(&self, ticket: &Ticket) -> Duration {
        let Ticket { request, now, .. } = ticket;
        let end = match (request.status, &request.decision) {
            (Status::Pending | Status::Approved, _) => request.expires_at,
            (Status::Denied, Some(denial)) => denial.at + self.memory(request.run.as_deref()),
            _ => return self.taken(),
        };
        end.duration_since(*now).unwrap_or_default()
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            request: DAY,
            in_run: 7 * DAY,
            without_run: Duration::from_secs(10 * 60),
            history: 90 * DAY,
        }
    }
}
