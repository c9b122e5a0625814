//! A run's cap on the calls of one tool, which holds over every process on the store.
//!
//! An attempt takes a place between its claim and its request, and has used it up before its record
//! says that it ran. So if a place is still only taken when its record has gone, that attempt did not
//! happen, and a crash at any point leaves the count right.

use std::{collections::VecDeque, ops::Not, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tower_classify::{Class, Code, Failure, Fingerprint};
use tower_state_store::{
    Entry, Key, Record, Version, Written,
    records::{self, MAX_RACES},
};

use super::{Ledger, target::key_of};
use crate::{
    Intent, LedgerError, Status,
    body::{self, Body, StoredAction},
    until,
};

const SPACE: &str = "ledger_calls";
/// How many of the attempts that have used a place are known again, if they are resent.
const MOST_REMEMBERED: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    used: u32,
    last_used: VecDeque<u64>,
    taken: Vec<Place>,
    caller: Option<String>,
    /// Whether an unfinished run keeps it from expiring.
    #[serde(default, skip_serializing_if = "Not::not")]
    held: bool,
}

#[derive(Serialize, Deserialize)]
struct Place {
    attempt: u64,
    /// The record that says for certain what became of the attempt, if there is one.
    record: Option<String>,
}

impl Tally {
    fn of(record: Option<&Record>) -> Result<Self, LedgerError> {
        Ok(record.map(records::decode).transpose()?.unwrap_or_default())
    }

    fn has(&self, attempt: u64) -> bool {
        self.last_used.contains(&attempt) || self.taken.iter().any(|it| it.attempt == attempt)
    }

    fn is_full(&self, limit: u32) -> bool {
        self.used as usize + self.taken.len() >= limit as usize
    }

    /// Says whether that is a change, as does the next.
    fn give_back(&mut self, attempt: u64) -> bool {
        let place = self.taken.iter().position(|it| it.attempt == attempt);
        place.map(|at| self.taken.remove(at)).is_some()
    }

    fn use_up(&mut self, attempt: u64) -> bool {
        if self.last_used.contains(&attempt) {
            return false;
        }
        self.give_back(attempt);
        self.used = self.used.saturating_add(1);
        self.last_used.push_front(attempt);
        self.last_used.truncate(MOST_REMEMBERED);
        true
    }
}

/// The tally's key and the cap, if the action has one.
fn cap_of(action: &StoredAction) -> Option<(Key, u32)> {
    let (limit, run) = action.max_calls.zip(action.run.as_deref())?;
    let hash = Fingerprint::of(&(&*action.tool, &action.caller, run));
    let key = Key {
        space: SPACE,
        ..key_of(hash.expect("text has a fingerprint"), Some(run))
    };
    Some((key, limit))
}

/// Whether the tool got the call and refused it, which uses a place although nothing happened.
pub(super) fn is_refusal(failure: &Failure) -> bool {
    failure.class() == Class::Fatal && !failure.was_never_sent()
}

pub(crate) fn cap_reached(tool: &str) -> Failure {
    tracing::debug!(tool, "refused: the run has used its calls of this tool");
    let message = format!("the run may not call `{tool}` any more");
    Failure::new(Code::BudgetExceeded, message)
        .with_next_step("This call was not sent. Other tools still work, so go on without it.")
        .never_sent()
}

impl Ledger {
    /// Refuses if the intent's run has no call of its tool left. It takes none.
    #[doc(hidden)]
    pub async fn check_cap(&self, intent: &Intent) -> Result<(), Failure> {
        match self.is_capped(&intent.action).await? {
            true => Err(cap_reached(&intent.action.tool)),
            false => Ok(()),
        }
    }

    /// Makes a call that has no record of its own, if its run has a call of its tool left. It
    /// waits for the store until `deadline`.
    #[doc(hidden)]
    pub async fn within_cap<T>(
        &self,
        intent: &Intent,
        deadline: Option<Instant>,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let action = Arc::new((*intent.action).clone());
        let body = Body::new(Status::Running, action, Version::fresh().0);
        let outcome = match until(deadline, self.take_place(None, &body)).await {
            Ok(true) => call.await,
            Ok(false) => return Err(cap_reached(&body.action.tool)),
            // The place may have been taken all the same.
            Err(error) => Err(error.into()),
        };
        let is_used = (outcome.as_ref().err())
            .is_none_or(|failure| failure.class() == Class::Ambiguous || is_refusal(failure));
        // A place that stays taken still counts.
        let _ = tower_deadline::detach(self.in_time(self.end_place(&body, is_used))).await;
        outcome
    }

    pub(crate) async fn is_capped(&self, action: &StoredAction) -> Result<bool, LedgerError> {
        let Some((key, limit)) = cap_of(action) else {
            return Ok(false);
        };
        self.in_time(Box::pin(async {
            let mut tally = Tally::of(self.store().get(key).await?.as_ref())?;
            Ok(!self.has_room(&mut tally, limit).await?)
        }))
        .await
    }

    /// Says whether the attempt, whose claim is under `record`, has a place or needs none.
    pub(super) async fn take_place(
        &self,
        record: Option<Key>,
        body: &Body,
    ) -> Result<bool, LedgerError> {
        let Some((key, limit)) = cap_of(&body.action) else {
            return Ok(true);
        };
        // The next call of an action that repeats may take its record while it is in doubt.
        let record = record.filter(|_| body.action.repeats.is_none());
        self.in_time(Box::pin(async {
            let mut held = self.store().get(key).await?;
            for _ in 0..MAX_RACES {
                let mut tally = Tally::of(held.as_ref())?;
                if tally.has(body.attempt) {
                    return Ok(true);
                }
                if !self.has_room(&mut tally, limit).await? {
                    return Ok(false);
                }
                tally.taken.push(Place {
                    attempt: body.attempt,
                    record: record.map(|key| key.to_string()),
                });
                tally.caller.clone_from(&body.action.caller);
                tally.held |= body.action.step.is_some();
                let over = held.map(|it| it.entry.version);
                match records::put(self.store(), key, over, self.tally_entry(&tally)).await? {
                    Written::Stored { .. } => return Ok(true),
                    Written::Refused(record) => held = record.map(|it| *it),
                }
            }
            Err(LedgerError::Changed)
        }))
        .await
    }

    /// Whether the tally of an attempt that is being resent would show any place that it ever had, or
    /// that a silent owner could still use.
    pub(super) fn would_know_place(&self, body: &Body) -> bool {
        let action = &body.action;
        body.lease_left_ms.is_none()
            && (action.max_calls).is_some_and(|limit| limit as usize <= MOST_REMEMBERED)
            && (action.resend_ms).is_some_and(|ms| Duration::from_millis(ms) <= self.0.retention)
    }

    /// If the tally is full, this first takes out the attempts that did not happen.
    async fn has_room(&self, tally: &mut Tally, limit: u32) -> Result<bool, LedgerError> {
        for at in (0..tally.taken.len()).rev() {
            let Place { attempt, record } = &tally.taken[at];
            if let Some(id) = record.as_ref().filter(|_| tally.is_full(limit)) {
                let found = self.read(Key::parse(body::SPACE, id)?).await?;
                let body = found.map(|it| it.body).filter(|it| it.attempt == *attempt);
                if body.is_none_or(|body| body.state == Status::NotDone) {
                    tally.taken.remove(at);
                }
            }
        }
        Ok(!tally.is_full(limit))
    }

    /// Uses up the attempt's place, or gives it back. Safe to repeat.
    pub(super) async fn end_place(&self, body: &Body, is_used: bool) -> Result<(), LedgerError> {
        let Some((key, _)) = cap_of(&body.action) else {
            return Ok(());
        };
        self.change_tally(key, |tally| match is_used {
            true => tally.use_up(body.attempt),
            false => tally.give_back(body.attempt),
        })
        .await
    }

    /// Lets the tallies that a caller's run has held start to expire.
    pub(super) async fn release_tallies(
        &self,
        caller: Option<&str>,
        run: &str,
    ) -> Result<(), LedgerError> {
        let is_held = |record: &Record| {
            let tally: Tally = records::decode(record)?;
            Ok(tally.held && tally.caller.as_deref() == caller)
        };
        for key in self.keys_in_run(SPACE, run, is_held).await? {
            self.change_tally(key, |tally| std::mem::take(&mut tally.held))
                .await?;
        }
        Ok(())
    }

    async fn change_tally(
        &self,
        key: Key,
        change: impl Fn(&mut Tally) -> bool,
    ) -> Result<(), LedgerError> {
        records::update(self.store(), key, |record| {
            let mut tally = Tally::of(record)?;
            Ok((change(&mut tally).then(|| self.tally_entry(&tally)), ()))
        })
        .await
    }

    fn tally_entry(&self, tally: &Tally) -> Entry {
        let life: Option<Duration> = (!tally.held).then_some(self.0.retention);
        records::encode(tally).expires_in(life)
    }
}
