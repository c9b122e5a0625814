use std::{fmt, str::FromStr};

use tower_state_store::Cursor;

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
        self.0.fmt(f)
    }
}

impl FromStr for PageToken {
    type Err = ApprovalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Cursor::parse(REQUESTS, text)
            .map(Self)
            .ok_or(ApprovalError::InvalidPage)
    }
}
