//! Listing records.

use std::{fmt, str::FromStr};

use tower_state_store::{Cursor, Filter, Query, Record};

use super::{Found, Ledger};
use crate::{ActionRecord, LedgerError, body::SPACE};

pub(super) const MAX_PAGE: usize = 1000;

/// Part of a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The records.
    pub records: Vec<ActionRecord>,
    /// Where the next page starts, if there may be one.
    pub next: Option<PageToken>,
}

/// A place in a listing. As text, it is safe in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageToken(Cursor);

impl PageToken {
    /// The place in the store's `space`, for listing records that are kept beside the ledger's.
    pub fn in_space(mut self, space: &'static str) -> Cursor {
        self.0.key.space = space;
        self.0
    }
}

impl From<&Record> for PageToken {
    fn from(last: &Record) -> Self {
        Self(last.into())
    }
}

impl fmt::Display for PageToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for PageToken {
    type Err = LedgerError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Cursor::parse(SPACE, text)
            .map(Self)
            .ok_or(LedgerError::InvalidId)
    }
}

impl Ledger {
    /// Reads on until `limit` records are `wanted`, so that only the last page is short.
    pub(super) async fn page(
        &self,
        filter: Filter,
        after: Option<PageToken>,
        limit: usize,
        wanted: impl Fn(&Found) -> bool,
    ) -> Result<Page, LedgerError> {
        let limit = limit.clamp(1, MAX_PAGE);
        let batch = limit.max(64);
        let mut after = after.map(|token| token.in_space(SPACE));
        let mut records = Vec::new();
        loop {
            let query = Query {
                space: SPACE,
                filter: filter.clone(),
                after,
                limit: batch,
            };
            let read = self.store().list(query).await?;
            for record in &read {
                after = Some(record.into());
                match Found::read(record) {
                    Ok(found) if found.body.edited_to.is_none() && wanted(&found) => {
                        records.push(ActionRecord::new(found));
                    }
                    Ok(_) => {}
                    Err(error @ LedgerError::Unreadable(_)) => tracing::error!(%error),
                    Err(error) => return Err(error),
                }
                if records.len() == limit {
                    let next = after.map(PageToken);
                    return Ok(Page { records, next });
                }
            }
            if read.len() < batch {
                return Ok(Page {
                    records,
                    next: None,
                });
            }
        }
    }
}
