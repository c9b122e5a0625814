//! What a saga does to its steps' records.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use tower_state_store::{
    Store, Version,
    records::{self, MAX_PAGE},
};

use super::{Found, Ledger};
use crate::{ActionRecord, LedgerError, transition::Status};

impl Ledger {
    /// The store, for records that belong beside the ledger's.
    #[doc(hidden)]
    pub fn shared_store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// What [`lease`](Self::lease) has set.
    #[doc(hidden)]
    pub fn lease_time(&self) -> Duration {
        self.0.lease
    }

    /// What [`retention`](Self::retention) has set.
    #[doc(hidden)]
    pub fn retention_time(&self) -> Duration {
        self.0.retention
    }

    /// Says whether a once-ever action is being reversed, during which no other run is given its
    /// result. Gives the record as it then is, if it was still as it was read.
    #[doc(hidden)]
    pub async fn set_undoing(
        &self,
        record: &ActionRecord,
        undoing: bool,
    ) -> Result<ActionRecord, LedgerError> {
        let mut found = record.found.clone();
        if found.body.action.keep_ms.is_none() && (undoing || found.body.undoing) {
            // Also if it is set, so that an earlier pass can no longer clear it.
            found.body.undoing = undoing;
            let mut fence = found.fence();
            if !self.write(&mut fence, &mut found.body).await? {
                return Err(LedgerError::Changed);
            }
            found.version = fence.expected;
        }
        Ok(ActionRecord::new(found))
    }

    /// Records that a done action has been reversed, if the record is still as it was read.
    ///
    /// It is never replayed again. In its own run a repeat is a `CONFLICT`; in another it runs.
    /// Marking it twice changes nothing.
    pub async fn mark_undone(&self, record: &ActionRecord) -> Result<(), LedgerError> {
        let mut body = record.found.body.clone();
        match body.state {
            Status::Done => (body.state, body.undoing) = (Status::Undone, false),
            Status::Undone => return Ok(()),
            _ => return Err(LedgerError::NotDone),
        }
        let stored = self.rewrite(&mut record.found.fence(), &mut body).await?;
        stored.then_some(()).ok_or(LedgerError::Changed)
    }

    /// Lets the [held](crate::Intent::held) records of a caller's run start to expire. One in
    /// doubt starts once it is settled. One that is running stays held.
    pub async fn release_run(&self, caller: Option<&str>, run: &str) -> Result<(), LedgerError> {
        let mut after = None;
        loop {
            let page = self.in_run(run, after, MAX_PAGE).await?;
            let theirs = page
                .records
                .into_iter()
                .filter(|record| record.caller() == caller);
            // Together, so that a database commits them in groups.
            try_join_all(theirs.map(|record| self.release(record.found))).await?;
            after = page.next;
            if after.is_none() {
                self.release_tallies(caller, run).await?;
                return self.release_markers(caller, run).await;
            }
        }
    }

    async fn release(&self, mut found: Found) -> Result<(), LedgerError> {
        if !found.body.action.held {
            return Ok(());
        }
        if found.body.has_news() {
            self.announce(found.key, &mut found.body).await?;
        }
        let released = records::update(self.store(), found.key, |record| {
            let body = record
                .map(|it| self.decode(it))
                .transpose()?
                .map(|found| found.body);
            let mut body = body.filter(|body| body.action.held && body.state != Status::Running);
            let entry = body.as_mut().map(|body| {
                body.action_mut().held = false;
                body.entry(Version::fresh())
            });
            Ok::<_, LedgerError>((entry, body))
        });
        match released.await? {
            Some(body) => self.update_pointer(found.key, &body).await,
            None => Ok(()),
        }
    }
}
