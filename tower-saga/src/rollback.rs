//! One pass of a rollback. It is safe to repeat, and to run beside another.

use std::collections::HashSet;

use tokio::time::{Instant, sleep};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{ActionRecord, Intent, LedgerError, Status, poll_pause};
use tower_state_store::{Store, records::decode};

use crate::{
    Compensator, Report, RunId, RunStatus, Step, StepStatus,
    journal::{Line, Note, UndoVerdict},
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
    tower_deadline::detach(async {
        match run.status {
            RunStatus::RollingBack => {
                Rollback {
                    store,
                    id,
                    compensator,
                }
                .pass()
                .await?
            }
            RunStatus::Finished | RunStatus::RolledBack => store.release(run).await?,
            _ => {}
        }
        Ok(store
            .report(id.key(RUNS, ""))
            .await?
            .ok_or(LedgerError::Changed)?)
    })
    .await
}

struct Rollback<'a> {
    store: &'a RunStore,
    id: &'a RunId,
    compensator: &'a dyn Compensator,
}

impl Rollback<'_> {
    /// Undoes what it can of a run that is rolling back, and closes the run if nothing is left.
    async fn pass(&self) -> Result<(), LedgerError> {
        let mut complete = true;
        // The later steps that were not undone, any of which may itself have been an undo.
        let mut standing = Vec::new();
        let journal = self.store.journal(self.id).await?;
        let own_tries: HashSet<_> = journal.iter().map(|line| line.key().to_owned()).collect();
        for line in journal.into_iter().rev() {
            let mut line = self.settled(line).await?;
            let Some(step) = &line.step else {
                continue;
            };
            let verdict = match step.status {
                StepStatus::Running | StepStatus::InDoubt => {
                    complete = false;
                    None
                }
                _ => self.undo(step, &line, &own_tries, &mut standing).await?,
            };
            let Some(verdict) = verdict else {
                standing.push(line);
                continue;
            };
            tracing::debug!(run = self.id.run, step = step.name, status = %verdict.status, "rolling back");
            if verdict.status != StepStatus::Undone {
                complete = false;
            } else if let Some(action) = &line.action {
                match self.store.ledger.mark_undone(action).await {
                    Ok(()) => {}
                    Err(LedgerError::Changed) => complete &= self.is_undone(&line).await?,
                    Err(error) => return Err(error),
                }
            }
            self.note(&mut line, verdict).await?;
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

    /// Gives `None` if the step has no undo.
    async fn undo(
        &self,
        step: &Step,
        line: &Line,
        own_tries: &HashSet<String>,
        standing: &mut Vec<Line>,
    ) -> Result<Option<UndoVerdict>, LedgerError> {
        // Also for a step that is undone already, so that every pass makes the same pairs.
        let by_the_run = standing.iter().enumerate().rev().find_map(|(at, later)| {
            let outcome = self.compensator.reversed_by(step, later.step.as_ref()?)?;
            Some((at, outcome))
        });
        if let Some((at, outcome)) = by_the_run {
            let mut later = standing.remove(at);
            let record = later.action.as_ref().map(ActionRecord::id);
            let outcome = match &later.step {
                Some(it) if it.status.is_unknown() => {
                    Err(Failure::ambiguous("the run's own undo is in doubt"))
                }
                _ => outcome,
            };
            if outcome.is_ok() {
                self.note(&mut later, plain(StepStatus::Reversal)).await?;
            }
            return Ok(Some(verdict(outcome, record)));
        }
        if step.status == StepStatus::Undone {
            return Ok(Some(plain(StepStatus::Undone)));
        }
        let intent = self.intent(step, line);
        let record = self.store.ledger.id_of(intent.clone())?;
        let Some(undo) = self.compensator.undo(self.id, step, intent) else {
            return Ok(None);
        };
        if (line.replaced_by.as_ref()).is_some_and(|key| !own_tries.contains(key)) {
            let message = "it was reopened and sent again outside this run, and an undo might reverse that one";
            let conflict = Failure::new(Code::Conflict, message);
            return Ok(Some(verdict(Err(conflict), None)));
        }
        self.await_owner(&record).await?;
        Ok(Some(verdict(undo.await, Some(record))))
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

    async fn is_undone(&self, line: &Line) -> Result<bool, LedgerError> {
        let action = self.store.line(line.stored.clone()).await?.action;
        Ok(action.is_none_or(|action| action.status() == Status::Undone))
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
        },
        _ => plain(StepStatus::Undone),
    }
}
