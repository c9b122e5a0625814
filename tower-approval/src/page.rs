use std::{
    fmt,
    str::FromStr,
    time::{Duration, UNIX_EPOCH},
};

use tower_state_store::{Cursor, Key};

use crate::{ApprovalError, Request, records::REQUESTS};

/// One page of the queue or the history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The requests on it.
    pub requests: Vec<Request>,
    /// Asks for the next page, if there is one.
    pub next: Option<PageToken>,
}

/// A place in the queue or the history. Its text form is safe in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageToken(pub(crate) Cursor);

impl fmt::Display for PageToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.0.created_at.duration_since(UNIX_EPOCH);
        write!(f, "{}-{}", time.unwrap_or_default().as_nanos(), self.0.key)
    }
}

impl FromStr for PageToken {
    type Err = ApprovalError;

    fn from_str(text: &str) -> Result<Self, ApprovalError> {
        let parse = || {
            let (nanos, key) = text.split_once('-')?;
            Some(Self(Cursor {
                created_at: UNIX_EPOCH.checked_add(Duration::from_nanos(nanos.parse().ok()?))?,
                key: Key::parse(REQUESTS, key).ok()?,
            }))
        };
        parse().ok_or(ApprovalError::BadPage)
    }
}
