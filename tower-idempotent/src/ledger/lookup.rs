//! Reading what the ledger knows of an intent.

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use tower_state_store::{Key, Record, StoreError, Version, records};

use super::{Ledger, Target};
use crate::{
    LedgerError,
    body::{Body, SPACE},
    transition::{Admission, Relation, Status, admit, key_is_kept},
    wait::{WaitBudget, at_most},
};

/// How many edits of edits are followed.
const MAX_POINTERS: usize = 8;

/// A record, read and aged.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) key: Key,
    pub(crate) version: Version,
    pub(crate) body: Body,
    /// For how long the state has held.
    pub(crate) quiet: Duration,
    pub(crate) began_at: SystemTime,
    pub(crate) read_at: SystemTime,
    /// What the call that looked it up must do. Never `Run`: such a record is not reported.
    pub(crate) admission: Admission,
    /// Whether the call matched as the original of an edit.
    pub(crate) as_original: bool,
}

impl Found {
    pub(super) fn read(record: &Record) -> Result<Self, StoreError> {
        let mut body: Body = records::decode(record)?;
        let quiet;
        (body.state, quiet) = body.state.aged(record.age(), body.action.lease());
        let began = body.began_ms.map(Duration::from_millis);
        Ok(Self {
            key: record.key,
            version: record.entry.version,
            began_at: began
                .and_then(|began| SystemTime::UNIX_EPOCH.checked_add(began))
                .unwrap_or(record.created_at),
            read_at: record.read_at,
            body,
            quiet,
            admission: Admission::Conflict,
            as_original: false,
        })
    }

    /// Whether the request went out with a key that the downstream still keeps, if it keeps keys
    /// for `lifetime`.
    pub(crate) fn can_resend(&self, lifetime: Duration) -> bool {
        let age = self
            .read_at
            .duration_since(self.began_at)
            .unwrap_or_default();
        (self.body.action.resend_ms)
            .is_some_and(|then| key_is_kept(age, lifetime.min(Duration::from_millis(then))))
    }
}

impl Ledger {
    /// The record that stands in the way of `target`, if any.
    pub(crate) async fn find(&self, target: &Target) -> Result<Option<Found>, LedgerError> {
        let find = pin!(async {
            match self.store().get(target.key).await? {
                Some(record) => Box::pin(self.interpret(target, &record)).await,
                None => Ok(None),
            }
        });
        (at_most(self.store_timeout(), find).await).unwrap_or_else(|| Err(LedgerError::too_slow()))
    }

    /// Looks again until the action is no longer running. Gives `None` if the time ends first.
    ///
    /// The action is known to have been sent, so a store that fails is a reason to wait, and no
    /// reason to say that nothing was.
    pub(crate) async fn await_end(
        &self,
        target: &Target,
        waiting: &WaitBudget,
    ) -> Option<Option<Found>> {
        loop {
            match self.find(target).await {
                Ok(Some(found)) if found.admission == Admission::Wait => {}
                Ok(found) => return Some(found),
                Err(_) => {}
            }
            if !waiting.pause_to_poll().await {
                return None;
            }
        }
    }

    /// What `record`, which is under the target's key, means for the call.
    pub(super) async fn interpret(
        &self,
        target: &Target,
        record: &Record,
    ) -> Result<Option<Found>, LedgerError> {
        let first = Found::read(record)?;
        let call = &target.action;
        let as_original = first.body.action.edit.as_ref().is_some_and(|edit| {
            edit.original.matches == call.matches && edit.original.id == target.key.to_string()
        });
        let matches = as_original || first.body.action.matches == call.matches;
        let Some(mut found) = self.follow(first).await? else {
            return Ok(None);
        };
        let relation = Relation {
            matches,
            same_run: call.run.is_some() && call.run == found.body.action.run,
            reopened: self.is_reopened(&found.body).await?,
        };
        found.admission = admit(found.body.state, relation);
        found.as_original = as_original;
        self.0
            .doubts
            .observe(found.key, &found.body.action.tool, found.body.state);
        Ok((found.admission != Admission::Run).then_some(found))
    }

    /// The record of the call that was sent. A pointer whose call is gone says nothing.
    pub(super) async fn follow(&self, mut found: Found) -> Result<Option<Found>, LedgerError> {
        for _ in 0..MAX_POINTERS {
            let Some(to) = found.body.edited_to.take() else {
                return Ok(Some(found));
            };
            let Some(record) = self.store().get(Key::parse(SPACE, &to.id)?).await? else {
                return Ok(None);
            };
            let mut next = Found::read(&record)?;
            if next.body.action.matches != to.matches {
                return Ok(None);
            }
            if next.body.action.edit.is_none() {
                next.body.action_mut().edit = found.body.action.edit.clone();
            }
            found = next;
        }
        Err(LedgerError::Unreadable(found.key.to_string()))
    }

    async fn is_reopened(&self, body: &Body) -> Result<bool, LedgerError> {
        match &body.action.watches {
            Some(marker) if body.state == Status::Done => {
                let last = self.last_reopening(marker).await?;
                Ok(last.is_some() && last != body.reopening)
            }
            _ => Ok(false),
        }
    }
}
