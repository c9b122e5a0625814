//! One pass of a rollback. It is safe to repeat, and to run beside another.

use std::collections::BTreeSet;

use tokio::time::{Instant, sleep};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{ActionRecord, Intent, LedgerError, Status, poll_pause};
use tower_state_store::{Store, StoreError, records::decode};

use crate::{
    Compensator, Report, RunId, RunStatus, Step, StepStatus,
    grace::in_grace,
    journal::{Line, Note, OwnTries, UndoVerdict},
    pairing::pair,
    run::StoredRun,
    store::{RUNS, RunStore},
};

/// Does what the run's status leaves to be done, and reports.
pub(crate) async fn conclude(
    store: &RunStore,
    run: &StoredRun,
    compensator: &dyn Compensator,
) -> Result<Report, Failure> {
    let id = &run.id;
    // The deadline may be the very reason for a rollback.
    if run.status == RunStatus::RollingBack {
        return tower_deadline::detach(async {
            Rollback {
                store,
                id,
                compensator,
            }
            .pass()
            .await?;
            report(store, id).await
        })
        .await;
    }
    let finish = async {
        if run.status.has_ended() {
            store.release(run).await?;
        }
        report(store, id).await
    };
    in_grace(None, finish)
        .await
        .ok_or(LedgerError::from(StoreError::too_slow()))?
}

async fn report(store: &RunStore, id: &RunId) -> Result<Report, Failure> {
    Ok(store
        .report(id.key(RUNS, ""))
        .await?
        .ok_or(LedgerError::Changed)?)
}

struct Rollback<'a> {
    store: &'a RunStore,
    id: &'a RunId,
    compensator: &'a dyn Compensator,
}

impl Rollback<'_> {
    /// Undoes what it can of a run that is rolling back, and closes the run if nothing is left.
    async fn pass(&self) -> Result<(), LedgerError> {
        let journal = self.store.journal(self.id).await?;
        let own_tries = OwnTries::of(&journal);
        // Doubts end before any undo is sent, since an undo may reopen what a doubt is about.
        let mut lines = Vec::new();
        for line in journal.into_iter().rev() {
            lines.extend(
                Some(self.settled(line).await?).and_then(|line| Some((line.step.clone()?, line))),
            );
        }
        lines.reverse();
        let steps: Vec<_> = lines.iter().map(|(step, _)| step).collect();
        let has_undo = |(step, line): &(Step, Line)| {
            self.compensator
                .undo(self.id, step, self.intent(step, line))
                .is_some()
        };
        let has_undo: Vec<_> = lines.iter().map(has_undo).collect();
        let mut own_undos = pair(&steps, &has_undo, self.compensator);

        for own in own_undos
            .values()
            .filter(|own| own.outcome.is_ok())
            .map(|own| own.at)
            .collect::<BTreeSet<_>>()
        {
            let (step, line) = &mut lines[own];
            if step.status == StepStatus::InDoubt {
                self.compensator.settle_own_undo(self.id, step).await;
                *line = self.store.line(line.stored.clone()).await?;
                step.status = line.step.as_ref().map_or(step.status, |step| step.status);
            }
        }

        let mut complete = true;
        for at in (0..lines.len()).rev() {
            let (step, line) = &mut lines[at];
            // Another run that shared the step may have undone what this one reversed in part.
            let own = own_undos.remove(&at);
            let own = own.filter(|own| own.outcome.is_ok() || step.status != StepStatus::Undone);
            let verdict = match (step.status, own) {
                (StepStatus::Running | StepStatus::InDoubt, _) => {
                    complete = false;
                    continue;
                }
                (_, Some(own)) => {
                    self.undone_by_the_run(&mut lines[own.at], own.outcome)
                        .await?
                }
                (StepStatus::Undone, None) => UndoVerdict {
                    edited: step.undo_edited,
                    ..plain(StepStatus::Undone)
                },
                _ if !has_undo[at] => continue,
                _ => self.undo(step, line, &own_tries).await?,
            };
            let (step, line) = &mut lines[at];
            tracing::debug!(run = self.id.run, step = step.name, status = %verdict.status, "rolling back");
            let is_undone = verdict.status == StepStatus::Undone;
            // The note goes first, since only it can say that the undo was edited.
            self.note(line, verdict).await?;
            complete &= is_undone && self.mark_undone(line).await?;
        }
        if complete {
            self.store.close(self.id).await?;
        }
        Ok(())
    }

    async fn settled(&self, mut line: Line) -> Result<Line, LedgerError> {
        let status = |line: &Line| line.action.as_ref().map(ActionRecord::status);
        if let (Some(Status::Running), Some(step)) = (status(&line), &line.step) {
            self.await_owner(&step.record).await?;
            line = self.store.line(line.stored).await?;
        }
        if let (Some(Status::Running | Status::InDoubt), Some(step)) = (status(&line), &line.step) {
            self.compensator.settle(self.id, step).await;
            line = self.store.line(line.stored).await?;
        }
        Ok(line)
    }

    /// Waits for as long as a dead owner's claim can last, so that no time budget is spent on it.
    async fn await_owner(&self, record: &str) -> Result<(), LedgerError> {
        let (ledger, began) = (&self.store.ledger, Instant::now());
        while began.elapsed() <= ledger.lease_time()
            && (ledger.get(record).await?).is_some_and(|it| it.status() == Status::Running)
        {
            sleep(poll_pause(began)).await;
        }
        Ok(())
    }

    async fn undone_by_the_run(
        &self,
        (later, line): &mut (Step, Line),
        outcome: Result<(), Failure>,
    ) -> Result<UndoVerdict, LedgerError> {
        let outcome = match later.status.is_unknown() {
            true => Err(Failure::ambiguous("the run's own undo is in doubt")),
            false => outcome,
        };
        if outcome.is_ok() {
            self.note(line, plain(StepStatus::Reversal)).await?;
        }
        Ok(verdict(outcome, line.action.as_ref().map(ActionRecord::id)))
    }

    async fn undo(
        &self,
        step: &Step,
        line: &mut Line,
        own_tries: &OwnTries,
    ) -> Result<UndoVerdict, LedgerError> {
        let ledger = &self.store.ledger;
        let refused = |why: &'static str| Ok(verdict(Err(Failure::new(Code::Conflict, why)), None));
        // The undos before this one took time.
        *line = self.store.line(line.stored.clone()).await?;
        if own_tries.was_redone_outside(line) {
            return refused(
                "it was reopened and sent again outside this run, and an undo might reverse that one",
            );
        }
        let intent = match self
            .compensator
            .intent_of_undo(self.id, step, self.intent(step, line))
            .await
        {
            Ok(intent) => intent,
            Err(failure) => return Ok(verdict(Err(failure), None)),
        };
        if let Some(action) = line
            .action
            .as_ref()
            .filter(|it| it.status() == Status::Done)
        {
            if self.is_relied_on(action).await? {
                return refused("another run was told that it is done, and counts on it");
            }
            line.action = match ledger.set_undoing(action, true).await {
                Err(LedgerError::Changed) => {
                    return refused("another call has just used it: roll back again");
                }
                marked => Some(marked?),
            };
        }
        let record = ledger.id_of(intent.clone())?;
        self.await_owner(&record).await?;
        let outcome = match self.compensator.undo(self.id, step, intent.clone()) {
            Some(undo) => undo.await,
            None => Err(Failure::fatal("the step has no undo")),
        };
        // The step stands for certain, so other runs may have it again.
        if let (Some(action), Err(failure)) = (&line.action, &outcome)
            && failure.class() != Class::Ambiguous
            && !failure.awaits_person()
        {
            let _ = ledger.set_undoing(action, false).await;
        }
        // Its record may be under another key than its own, or behind an edit.
        let sent = ledger.status(intent).await?;
        let edited = sent.as_ref().is_some_and(|sent| sent.change().is_some());
        let record = sent.map_or(record, |sent| sent.id());
        Ok(UndoVerdict {
            edited,
            ..verdict(outcome, Some(record))
        })
    }

    /// Whether the action is also that of a run, or a call, that is not itself rolling back.
    async fn is_relied_on(&self, action: &ActionRecord) -> Result<bool, LedgerError> {
        for run in action.runs().filter(|&run| run != Some(&self.id.run)) {
            let Some(run) = run else {
                return Ok(true);
            };
            let (caller, run) = (self.id.caller.clone(), run.to_owned());
            let other = self.store.read(&RunId { caller, run }).await?;
            if other.is_none_or(|other| !other.status.is_reversed()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn intent(&self, step: &Step, line: &Line) -> Intent {
        // Two runs can both have sent a once-ever action. They must share its undo.
        let run = line.run().unwrap_or(&self.id.run);
        let mut intent = Intent::new(format!("undo:{}", step.name))
            .in_run(run)
            .identity(&step.key);
        if let Some(caller) = &self.id.caller {
            intent = intent.caller(caller);
        }
        if run == self.id.run {
            intent = intent.held();
        }
        intent
    }

    /// Says whether the ledger no longer has the try as done.
    async fn mark_undone(&self, line: &Line) -> Result<bool, LedgerError> {
        let Some(action) = &line.action else {
            return Ok(true);
        };
        match self.store.ledger.mark_undone(action).await {
            Err(LedgerError::Changed) => {
                let action = self.store.line(line.stored.clone()).await?.action;
                Ok(action.is_none_or(|action| action.status() == Status::Undone))
            }
            marked => marked.map(|()| true),
        }
    }

    /// If another pass has written first, its word stands: the ledger has the last one anyway.
    async fn note(&self, line: &mut Line, verdict: UndoVerdict) -> Result<(), LedgerError> {
        let before = line.note.verdict.replace(verdict.clone());
        if before.as_ref() == Some(&verdict) || self.store.rewrite(&line.stored, &line.note).await?
        {
            return Ok(());
        }
        // The other writer may have been the step's owner, keeping its result. That happens once.
        if let Some(stored) = self.store.records.get(line.stored.key).await? {
            let mut note: Note = decode(&stored)?;
            if note.verdict.replace(verdict) == before {
                self.store.rewrite(&stored, &note).await?;
            }
        }
        Ok(())
    }
}

fn plain(status: StepStatus) -> UndoVerdict {
    UndoVerdict {
        status,
        undo_record: None,
        problem: None,
        edited: false,
    }
}

fn verdict(outcome: Result<(), Failure>, undo_record: Option<String>) -> UndoVerdict {
    match outcome {
        Err(failure) if failure.code() != Code::ResultUnavailable => UndoVerdict {
            status: match failure.class() {
                Class::Ambiguous => StepStatus::UndoInDoubt,
                _ => StepStatus::UndoFailed,
            },
            undo_record,
            problem: Some(format!("{}: {}", failure.code(), failure.message())),
            edited: false,
        },
        _ => plain(StepStatus::Undone),
    }
}
