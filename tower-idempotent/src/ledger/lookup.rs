//! Reading what the ledger knows of an intent.

use std::collections::BTreeSet;

use tower_state_store::{Key, Record, records::MAX_RACES};

use super::{Found, Ledger, Target};
use crate::{
    LedgerError,
    body::{SPACE, StoredAction},
    transition::{Admission, Relation, Status, admit},
    wait::WaitBudget,
};

impl Ledger {
    /// The action's record, whether or not it [stands](Found::stands), for a call that acts on it.
    pub(crate) async fn find(&self, target: &Target) -> Result<Option<Found>, LedgerError> {
        self.in_time(async {
            for _ in 0..MAX_RACES {
                let Some(mut found) = self.look(target, None).await? else {
                    return Ok(None);
                };
                if self.rely_on(&mut found, target).await? {
                    return Ok(Some(found));
                }
            }
            Err(LedgerError::Changed)
        })
        .await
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

    /// The record that says most about the action, under any of its keys but `except`.
    pub(super) async fn look(
        &self,
        target: &Target,
        except: Option<Key>,
    ) -> Result<Option<Found>, LedgerError> {
        let mut all: Vec<Found> = Vec::new();
        for key in target.keys().filter(|&key| Some(key) != except) {
            if let Some(record) = self.fetch(key).await?
                && let Some(found) = self.interpret(target, &record).await?
                && Some(found.key) != except
                && all.iter().all(|other| other.key != found.key)
            {
                all.push(found);
            }
        }
        target.has_looked();
        let has_rival = all.iter().filter(|found| found.stands()).count() > 1;
        let best = all
            .into_iter()
            .max_by_key(|found| match (found.stands(), found.body.state) {
                (true, Status::Done | Status::Undone) => 4,
                (true, Status::Running) => 3,
                (true, _) => 2,
                (false, Status::NotDone) => 1,
                (false, _) => 0,
            });
        Ok(best.map(|found| Found { has_rival, ..found }))
    }

    /// What `record`, which is under one of the target's keys, means for the call. `None` if it is
    /// about something else.
    pub(super) async fn interpret(
        &self,
        target: &Target,
        record: &Record,
    ) -> Result<Option<Found>, LedgerError> {
        let first = self.decode(record)?;
        let (stored, is_own_key) = (&first.body.action, record.key == target.key);
        let knows_recipe = target.by_recipe(stored.recipe).next().is_some();
        let under_key = target
            .by_recipe(stored.recipe)
            .filter(|call| call.key == record.key);
        let by_its_recipe = under_key.max_by_key(|call| call.action.matches == stored.matches);
        let call = match by_its_recipe {
            Some(call) => call,
            None if is_own_key => target,
            None => return Ok(None),
        };
        let same_run = call.action.run == stored.run;
        // What a reviewer wrote means just that, whatever was once made of the same words.
        let is_edited = target.action.edit.is_some();
        let as_original = !is_edited
            && stored
                .edit
                .as_ref()
                .is_some_and(|edit| edit.original == call.link());
        // Two recipes can give one key to two actions, each of which has its own default.
        let is_provable = (by_its_recipe.is_some() || !knows_recipe) && call.proof.holds(same_run);
        let matches = (as_original || stored.matches == call.action.matches) && is_provable;
        let differing = if matches {
            Vec::new()
        } else {
            differing(stored, &call.action)
        };
        let is_told_apart = !is_own_key && differing.iter().any(|name| target.exact.contains(name));
        if is_told_apart
            || first.body.edited_to.is_some() && (is_edited || !self.edit_binds(&first, same_run))
        {
            return Ok(None);
        }
        let mut found = first;
        if found.body.edited_to.is_some() {
            match Box::pin(self.follow(found)).await? {
                Some(sent) => found = sent,
                None => return Ok(None),
            }
        }
        let (sent, now) = (&found.body.action, &target.action);
        let is_resumed = now.step.is_some() && (sent.step, &sent.run) == (now.step, &now.run);
        // After the retention, the run's id may be another run's.
        if !(is_resumed && found.body.state == Status::Done && found.quiet < self.0.retention) {
            found.reopening = self.reopening(&found, target).await?;
        }
        let relation = Relation {
            matches,
            same_run: target.action.run.is_some() && target.action.run == found.body.action.run,
            reopening: found.reopening.0,
            undoing: found.body.undoing,
        };
        found.admission = match &target.witness {
            Some(witness) => Box::pin(self.admit_repeat(witness, target, &found, matches)).await?,
            None => admit(found.body.state, relation),
        };
        found.matches = matches;
        (found.as_original, found.differing, found.knows_recipe) =
            (as_original, differing, knows_recipe);
        Ok(Some(found))
    }

    /// A reviewer who changes which action a call is speaks of that run's call alone.
    fn edit_binds(&self, pointer: &Found, same_run: bool) -> bool {
        let action = &pointer.body.action;
        let has_lapsed = action.run.is_none()
            && action.keep_ms.is_none()
            && !matches!(pointer.body.state, Status::Running | Status::InDoubt)
            && pointer.quiet >= self.0.window_without_run;
        same_run && !has_lapsed
    }

    /// The record of the call that was sent. A pointer says nothing if that call is gone, or was
    /// later edited into yet another.
    pub(super) async fn follow(&self, found: Found) -> Result<Option<Found>, LedgerError> {
        let Some(to) = &found.body.edited_to else {
            return Ok(Some(found));
        };
        let sent = self.read(Key::parse(SPACE, &to.id)?).await?;
        let sent =
            sent.filter(|it| it.body.edited_to.is_none() && it.body.action.matches == to.matches);
        Ok(sent.map(|mut sent| {
            if sent.body.action.edit.is_none() {
                let mut edit = found.body.action.edit.clone();
                edit.iter_mut().for_each(|edit| edit.was_not_sent = true);
                sent.body.action_mut().edit = edit;
            }
            sent
        }))
    }

    /// Tells the record that its answer is about to be read, or given to another run. Says whether it
    /// was still as it was read.
    pub(super) async fn rely_on(
        &self,
        found: &mut Found,
        target: &Target,
    ) -> Result<bool, LedgerError> {
        if found.admission == Admission::Replay && !target.marks.is_empty() {
            Box::pin(self.mark_shared_success(found, target)).await?;
        }
        let is_read = matches!(found.admission, Admission::Replay | Admission::Unread)
            && found.body.unread
            && !target.has_left();
        found.body.unread &= !is_read;
        let is_shared = found.admission == Admission::Replay
            && found.body.action.run.is_some()
            && found.body.share_with(target.action.run.as_ref());
        if !is_read && !is_shared {
            return Ok(true);
        }
        match Box::pin(self.write(&mut found.fence(), &mut found.body)).await {
            // It may be marked as read now, and then nobody else would be given it.
            Err(_) if !is_shared => Ok(true),
            written => written,
        }
    }
}

fn differing(stored: &StoredAction, call: &StoredAction) -> Vec<String> {
    if stored.recipe.is_none() || stored.recipe != call.recipe {
        return Vec::new();
    }
    let names: BTreeSet<_> = stored.fields.keys().chain(call.fields.keys()).collect();
    let differs = |name: &&String| stored.fields.get(*name) != call.fields.get(*name);
    names.into_iter().filter(differs).cloned().collect()
}
