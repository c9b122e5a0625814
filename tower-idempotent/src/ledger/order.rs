//! Keeping and reading the [markers](crate::marker).

use std::time::SystemTime;

use tower_state_store::{Key, Record, StoreError, records};

use super::{Found, Ledger, Target};
use crate::{
    LedgerError,
    body::{Body, SPACE as RECORDS, millis, unix_millis},
    marker::{FOR_EVER, Late, Mark, Marker, Position, Role, Turn},
    transition::{Reopening, Status},
};

const SPACE: &str = "ledger_reopening";

fn decode(record: &Record) -> Result<Marker, StoreError> {
    let mut marker: Marker = records::decode(record)?;
    if record.entry.format == 1 {
        marker.keep_ms = record.entry.ttl.map_or(FOR_EVER, millis);
    }
    Ok(marker)
}

impl Ledger {
    /// Changes a marker, which is made if `create`. `change` also gets the store's time, if known.
    pub(super) async fn change_marker<T: Default>(
        &self,
        id: &str,
        create: bool,
        change: impl Fn(&mut Marker, Option<SystemTime>) -> T,
    ) -> Result<T, LedgerError> {
        records::update(self.store(), Key::parse(SPACE, id)?, |record| {
            let old = record.map(decode).transpose()?;
            let Some(mut new) = old.clone().or_else(|| create.then(Marker::default)) else {
                return Ok((None, T::default()));
            };
            let value = change(&mut new, record.map(|record| record.read_at));
            let ttl = match record {
                Some(record) => {
                    let end = (record.entry.ttl).and_then(|ttl| record.written_at.checked_add(ttl));
                    new.ttl_after(end.map_or(0, unix_millis), unix_millis(record.read_at))
                }
                None => new.ttl(),
            };
            let entry = (old.as_ref() != Some(&new)).then(|| records::encode(&new).expires_in(ttl));
            Ok((entry, value))
        })
        .await
    }

    /// Gives an attempt its place in each marker that it has not joined. Says whether there was one.
    ///
    /// A resend may be the first request to arrive, so it takes a late turn where it has had one.
    pub(super) async fn join_markers(
        &self,
        record: Option<Key>,
        body: &mut Body,
    ) -> Result<bool, LedgerError> {
        let mut any = false;
        for at in 0..body.marks.len() {
            let mark = &body.marks[at];
            let is_new = mark.number.is_none();
            let is_again = !is_new && mark.role == Role::Reopens && body.resent_ms.is_some();
            if !is_new && !is_again {
                continue;
            }
            let late = (mark.is_late || is_again).then(|| Late::of(&body.marks, true));
            let join =
                |marker: &mut Marker, now| join(marker, mark, body, record, now, late.clone());
            // A reopener that finds no marker has nothing before it to reopen.
            let create = mark.role != Role::Reopens || mark.keep_ms.is_some();
            let number = self.change_marker(&mark.id, create, join).await?;
            body.marks[at].number.get_or_insert(number);
            any |= is_new;
        }
        Ok(any)
    }

    /// Tells the markers of a success. This comes before the record is told, so a turn that is still
    /// open when its record has gone did not happen.
    pub(super) async fn mark_success(&self, body: &mut Body) -> Result<(), LedgerError> {
        let attempt = body.attempt;
        for mark in body.marks.iter().filter(|mark| mark.role != Role::Watches) {
            self.change_marker(&mark.id, false, |marker, _| marker.succeed(attempt))
                .await?;
        }
        // A record of format 1 has no numbers, and goes by the order of successes.
        for id in &body.action.reopens {
            self.change_marker(id, false, |marker, _| marker.last = Some(attempt))
                .await?;
        }
        if let Some(id) = &body.action.watches {
            let keep_ms = body.action.keep_ms.unwrap_or(FOR_EVER);
            let watch = |marker: &mut Marker, _| {
                marker.keep_ms = marker.keep_ms.max(keep_ms);
                marker.last
            };
            body.reopening = self.change_marker(id, true, watch).await?;
        }
        Ok(())
    }

    /// Takes an attempt that has ended out of its markers.
    pub(super) async fn leave_markers(&self, body: &Body) -> Result<(), LedgerError> {
        let is_left = |mark: &Mark| mark.role == Role::Reopens && body.state == Status::Done;
        for mark in body.marks.iter().filter(|mark| !is_left(mark)) {
            self.change_marker(&mark.id, false, |marker, _| marker.leave(body.attempt))
                .await?;
        }
        Ok(())
    }

    /// Lets the markers that a caller's run has held start to expire.
    pub(super) async fn release_markers(
        &self,
        caller: Option<&str>,
        run: &str,
    ) -> Result<(), LedgerError> {
        let is_held = |record: &Record| {
            Ok(decode(record)?.held_by.as_deref() == Some(caller.unwrap_or_default()))
        };
        for key in self.keys_in_run(SPACE, run, is_held).await? {
            self.change_marker(&key.to_string(), false, |marker, _| marker.held_by = None)
                .await?;
        }
        Ok(())
    }

    /// What the calls that were claimed after `found` have done to it.
    pub(crate) async fn reopening(
        &self,
        found: &Found,
        call: &Target,
    ) -> Result<(Reopening, String), LedgerError> {
        let (body, mut most) = (&found.body, (Reopening::None, String::new()));
        if !matches!(body.state, Status::Done | Status::InDoubt) {
            return Ok(most);
        }
        if let (Some(id), Status::Done) = (&body.action.watches, body.state)
            && let Some(record) = self.store().get(Key::parse(SPACE, id)?).await?
            && decode(&record)?
                .last
                .is_some_and(|last| Some(last) != body.reopening)
        {
            return Ok((Reopening::Done, most.1));
        }
        for mark in marks(found, call, Role::Watches) {
            let Some(record) = self.store().get(Key::parse(SPACE, &mark.id)?).await? else {
                continue;
            };
            let by_the_clock = Position::At {
                claimed_ms: unix_millis(found.began_at),
                made_ms: unix_millis(record.created_at),
            };
            let (marker, position) = (
                decode(&record)?,
                mark.number.map_or(by_the_clock, Position::After),
            );
            for turn in marker.done_after(position) {
                if let Some(success) = turn.reopens(&mark.details, &body.marks) {
                    most = most.max((success, turn.tool.clone()));
                }
            }
            for turn in marker.open_after(position) {
                let Some(success) = turn.reopens(&mark.details, &body.marks) else {
                    continue;
                };
                let reopening = match self.state_of(turn).await? {
                    Status::Running => Reopening::Running,
                    Status::InDoubt => Reopening::InDoubt,
                    Status::Done | Status::Undone => success,
                    Status::NotDone => continue,
                };
                most = most.max((reopening, turn.tool.clone()));
            }
        }
        Ok(most)
    }

    /// Whether another action would explain a status check's "applied".
    pub(crate) async fn has_lookalike(
        &self,
        found: &Found,
        call: &Target,
    ) -> Result<bool, LedgerError> {
        let (all, attempt) = (Position::After(0), found.body.attempt);
        for mark in marks(found, call, Role::SharesCheck) {
            // The claim may have been cut off before it joined, and the marker must outlast the doubt.
            let is_own = found.body.marks.iter().any(|own| own.id == mark.id);
            let read = |marker: &mut Marker, _| {
                if is_own {
                    marker.watch(attempt, 0);
                }
                marker.clone()
            };
            let marker = self.change_marker(&mark.id, false, read).await?;
            let is_other =
                |turn: &&Turn| turn.attempt != attempt && turn.bearing_on(&mark.details).is_some();
            if marker.done_after(all).any(|turn| is_other(&turn)) {
                return Ok(true);
            }
            for turn in marker.open_after(all).filter(is_other) {
                if self.state_of(turn).await? != Status::NotDone {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn state_of(&self, turn: &Turn) -> Result<Status, LedgerError> {
        let Some(id) = &turn.record else {
            return Ok(Status::InDoubt);
        };
        let found = self.read(Key::parse(RECORDS, id)?).await?;
        let found = found.filter(|found| found.body.attempt == turn.attempt);
        Ok(found.map_or(Status::NotDone, |found| found.body.state))
    }
}

pub(super) fn join(
    marker: &mut Marker,
    mark: &Mark,
    body: &Body,
    record: Option<Key>,
    now: Option<SystemTime>,
    late: Option<Late>,
) -> u64 {
    let (action, attempt) = (&body.action, body.attempt);
    let keep_ms = action.keep_ms.unwrap_or(FOR_EVER);
    let turn = Turn {
        attempt,
        tool: action.tool.to_string(),
        // The next call of an action that repeats may take its record while it is in doubt.
        record: (record.filter(|_| action.repeats.is_none())).map(|key| key.to_string()),
        details: mark.details.clone(),
        number: 0,
        at_ms: now.map_or(0, unix_millis),
        late,
    };
    match mark.role {
        Role::Watches => {
            if action.held {
                marker.held_by = Some(action.caller.clone().unwrap_or_default());
            }
            marker.watch(attempt, keep_ms)
        }
        Role::Reopens => {
            marker.keep_ms = marker.keep_ms.max(mark.keep_ms.unwrap_or_default());
            marker.take_turn(&turn)
        }
        Role::SharesCheck => {
            marker.watch(attempt, keep_ms);
            marker.take_turn(&turn)
        }
    }
}

/// The record's marks, and those that it would have had under today's rules.
fn marks<'a>(found: &'a Found, call: &'a Target, role: Role) -> Vec<&'a Mark> {
    let own = &found.body.marks;
    // The original of an edit may be about another subject.
    let is_missing =
        |mark: &&Mark| !found.as_original && own.iter().all(|other| other.id != mark.id);
    let all = own.iter().chain(call.marks.iter().filter(is_missing));
    all.filter(|mark| mark.role == role).collect()
}
