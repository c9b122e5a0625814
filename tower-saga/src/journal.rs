//! The notes of what a run has sent. The ledger says what became of each.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tower_classify::Failure;
use tower_idempotent::{ActionRecord, LedgerError, Status};
use tower_state_store::{
    Key, Record, Store, Written,
    records::{decode, encode},
};

use crate::{
    Report, RunId, RunRecord, Step, StepStatus,
    store::{RunStore, STEPS},
};

/// One try at a step, written before it is sent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    name: String,
    record: String,
    /// The downstream key, which tells this try from others under the same ledger record.
    key: String,
    /// The go at the run that wrote it. Zero in format 1, where the store's clock has to do.
    #[serde(default)]
    go: u64,
    /// Orders the notes of one process.
    tick: u64,
    pub(crate) request: Value,
    /// A copy of the ledger's record, which another try would replace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    success: Option<Success>,
    /// What the last rollback made of the step.
    pub(crate) verdict: Option<UndoVerdict>,
}

impl Note {
    pub(crate) fn order(&self) -> (u64, u64) {
        (self.go, self.tick)
    }

    /// Whether this is a try at `step` whose success has not been copied.
    pub(crate) fn is_unkept_try_at(&self, step: &str) -> bool {
        self.name == step && self.success.is_none()
    }
}

/// What an undo, or a resumed run, needs of a try's ledger record.
#[derive(Serialize, Deserialize)]
pub(crate) struct Success {
    run: Option<String>,
    pub(crate) result: Option<Value>,
    /// How a reviewer changed the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<Value>,
}

impl From<&ActionRecord> for Success {
    fn from(action: &ActionRecord) -> Self {
        Self {
            run: action.run().map(str::to_owned),
            result: parsed(action.result()),
            change: parsed(action.change()),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UndoVerdict {
    pub(crate) status: StepStatus,
    pub(crate) undo_record: Option<String>,
    pub(crate) problem: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) edited: bool,
}

/// A note, with what the ledger knows.
pub(crate) struct Line {
    pub(crate) stored: Record,
    pub(crate) note: Note,
    /// `None` if the ledger no longer has this try.
    pub(crate) action: Option<ActionRecord>,
    /// The downstream key of the try that the ledger has in its place, unless that certainly failed.
    replaced_by: Option<String>,
    /// `None` if the try had no effect.
    pub(crate) step: Option<Step>,
}

impl Line {
    /// The try's success, if it stands.
    pub(crate) fn into_success(self) -> Option<Success> {
        self.step.filter(|step| step.status == StepStatus::Done)?;
        (self.action.as_ref().map(Success::from)).or(self.note.success)
    }

    /// The run that the try's ledger record names.
    pub(crate) fn run(&self) -> Option<&str> {
        match &self.action {
            Some(action) => action.run(),
            None => self.note.success.as_ref()?.run.as_deref(),
        }
    }
}

/// By ledger record, the downstream keys of a run's tries, in order.
pub(crate) struct OwnTries(HashMap<String, Vec<String>>);

impl OwnTries {
    pub(crate) fn of(journal: &[Line]) -> Self {
        let mut tries = HashMap::<_, Vec<_>>::new();
        for Line { note, .. } in journal {
            tries
                .entry(note.record.clone())
                .or_default()
                .push(note.key.clone());
        }
        Self(tries)
    }

    /// Whether a try from outside the run has taken this one's place in the ledger.
    pub(crate) fn was_redone_outside(&self, line: &Line) -> bool {
        let own = self.0.get(&line.note.record).map_or(&[][..], Vec::as_slice);
        match &line.replaced_by {
            Some(key) => !own.contains(key),
            // One that failed leaves no record.
            None => line.action.is_none() && own.last() == Some(&line.note.key),
        }
    }
}

impl RunStore {
    /// Notes the try that has claimed the ledger's `record`. Gives the step's name, the note's key,
    /// and whether the note is new.
    pub(crate) async fn note_try(
        &self,
        id: &RunId,
        go: u64,
        record: &str,
        request: Value,
    ) -> Result<(String, Key, bool), Failure> {
        static TICKS: AtomicU64 = AtomicU64::new(0);
        let claim = self.ledger.get(record).await?;
        let claim = claim.ok_or_else(|| Failure::retryable("the step lost its claim"))?;
        let note = Note {
            name: claim.tool().to_owned(),
            record: claim.id(),
            key: claim.downstream_key().to_string(),
            go,
            tick: TICKS.fetch_add(1, Relaxed),
            request,
            success: None,
            verdict: None,
        };
        let key = id.key(STEPS, &note.key);
        let written = self
            .records
            .insert(key, encode(&note))
            .await
            .map_err(LedgerError::from)?;
        Ok((note.name, key, matches!(written, Written::Stored { .. })))
    }

    /// The run under `key`, with its steps.
    pub(crate) async fn report(&self, key: Key) -> Result<Option<Report>, LedgerError> {
        let Some(record) = self.records.get(key).await? else {
            return Ok(None);
        };
        let mut run = RunRecord::read(&record)?;
        self.add_job(&mut run).await?;
        let journal = self.journal(&RunId::from(&run)).await?;
        let steps = journal.into_iter().filter_map(|line| line.step).collect();
        Ok(Some(Report { run, steps }))
    }

    /// A run's notes, in the order in which they were written.
    pub(crate) async fn journal(&self, id: &RunId) -> Result<Vec<Line>, LedgerError> {
        let mut lines = self.each(id, STEPS, |note| self.line(note)).await?;
        lines.sort_by_key(|line| {
            let Note { go, tick, .. } = line.note;
            (go, (go == 0).then_some(line.stored.created_at), tick)
        });
        Ok(lines)
    }

    pub(crate) async fn line(&self, stored: Record) -> Result<Line, LedgerError> {
        let note: Note = decode(&stored)?;
        let (action, replaced_by) = match self.ledger.get(&note.record).await? {
            Some(action) if action.downstream_key().to_string() == note.key => (Some(action), None),
            other => {
                let other = other.filter(|other| other.status() != Status::NotDone);
                (None, other.map(|other| other.downstream_key().to_string()))
            }
        };
        let (outcome, result) = match (&action, &note.success) {
            (Some(action), _) => (Some(action.status()), parsed(action.result())),
            (None, Some(success)) => (Some(Status::Done), success.result.clone()),
            (None, None) => (None, None),
        };
        let verdict = note.verdict.as_ref();
        let status = status(outcome, verdict.map(|verdict| verdict.status));
        let verdict = verdict.filter(|verdict| Some(verdict.status) == status);
        let step = status.map(|status| Step {
            name: note.name.clone(),
            status,
            record: note.record.clone(),
            undo_record: verdict.and_then(|verdict| verdict.undo_record.clone()),
            problem: verdict.and_then(|verdict| verdict.problem.clone()),
            undo_edited: verdict.is_some_and(|verdict| verdict.edited),
            key: note.key.clone(),
            began_at: stored.created_at,
            resent_at: action.as_ref().and_then(ActionRecord::resent_at),
            request: note.request.clone(),
            result,
        });
        Ok(Line {
            stored,
            note,
            action,
            replaced_by,
            step,
        })
    }

    /// Copies a try's success to its note. Says whether the note needs no further look.
    pub(crate) async fn keep_success(&self, key: Key) -> Result<bool, LedgerError> {
        let Some(stored) = self.records.get(key).await? else {
            return Ok(true);
        };
        let mut line = self.line(stored).await?;
        let Some(action) = line.action.filter(|_| line.note.success.is_none()) else {
            return Ok(true);
        };
        if action.status() != Status::Done {
            return Ok(!matches!(
                action.status(),
                Status::Running | Status::InDoubt
            ));
        }
        line.note.success = Some(Success::from(&action));
        // A refusal means that a call beside this one has done it, or that a rollback has begun.
        self.rewrite(&line.stored, &line.note).await
    }
}

fn parsed(json: Option<&RawValue>) -> Option<Value> {
    serde_json::from_str(json?.get()).ok()
}

fn status(action: Option<Status>, verdict: Option<StepStatus>) -> Option<StepStatus> {
    match action {
        Some(Status::Running) => Some(StepStatus::Running),
        Some(Status::Done) => verdict.or(Some(StepStatus::Done)),
        Some(Status::Undone) => Some(StepStatus::Undone),
        // Another run may have done a once-ever action again since it was undone.
        None | Some(Status::NotDone) => verdict.filter(|&status| status == StepStatus::Undone),
        Some(_) => Some(StepStatus::InDoubt),
    }
}
