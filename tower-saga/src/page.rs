use std::{fmt, str::FromStr};

use tower_idempotent::LedgerError;
use tower_state_store::Cursor;

use crate::{RunRecord, records::RUNS};

/// Part of a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The runs.
    pub runs: Vec<RunRecord>,
    /// Where the next page starts, if there may be one.
    pub next: Option<PageToken>,
}

/// A place in a listing. As text, it is safe in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageToken(pub(crate) Cursor);

impl fmt::Display for PageToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for PageToken {
    type Err = LedgerError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Cursor::parse(RUNS, text)
            .map(Self)
            .ok_or(LedgerError::InvalidId)
    }
}
