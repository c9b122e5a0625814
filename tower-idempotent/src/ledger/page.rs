//! Listing records.

use std::{fmt, str::FromStr};

use tower_state_store::{
    Cursor, Filter, Key, Record, StoreError,
    records::{self, MAX_PAGE},
};

use super::{Found, Ledger, target::group_of};
use crate::{ActionRecord, LedgerError, body::SPACE};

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
pub struct PageToken(#[doc(hidden)] pub Cursor);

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
    /// The keys of all the `wanted` records in `space` that are kept together with a run's.
    pub(super) async fn keys_in_run(
        &self,
        space: &'static str,
        run: &str,
        wanted: impl Fn(&Record) -> Result<bool, StoreError>,
    ) -> Result<Vec<Key>, LedgerError> {
        let read = |record: &Record| Ok(wanted(record)?.then_some(record.key));
        let (mut keys, mut after) = (Vec::new(), None);
        loop {
            let group = Filter::Group(group_of(run));
            let (page, next) =
                records::page(self.store(), space, group, after, MAX_PAGE, read).await?;
            keys.extend(page);
            after = next;
            if after.is_none() {
                return Ok(keys);
            }
        }
    }

    pub(super) async fn page(
        &self,
        filter: Filter,
        after: Option<PageToken>,
        limit: usize,
        wanted: impl Fn(&Found) -> bool,
    ) -> Result<Page, LedgerError> {
        let read = |record: &_| {
            let found = self.decode(record)?;
            let is_listed = found.body.edited_to.is_none() && wanted(&found);
            Ok(is_listed.then(|| ActionRecord::new(found)))
        };
        let (after, limit) = (after.map(|token| token.0), limit.min(MAX_PAGE));
        let (records, next) =
            records::page(self.store(), SPACE, filter, after, limit, read).await?;
        let next = next.map(PageToken);
        Ok(Page { records, next })
    }
}
