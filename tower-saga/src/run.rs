//! A run's own record, and the decisions about it, apart from all I/O.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_classify::{Code, Failure};
use tower_state_store::{Record, StoreError, records::decode};

use crate::RunId;

/// What becomes of a run that fails or dies. A run keeps the choice that it began with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// It goes on when it is run again. Nothing is undone unless you ask.
    Resume,
    /// It is rolled back: at once if it fails, and when it is run again if it died.
    Compensate,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// A live process owns it.
    Running,
    /// Its process died or dropped it.
    Interrupted,
    /// It stopped for a person, or for a failure that it is to be resumed after.
    Suspended,
    /// It has begun to roll back, and not all is undone yet.
    RollingBack,
    /// It ran to its end.
    Finished,
    /// Every step that has an undo was undone, or a person closed the rollback.
    RolledBack,
}

impl RunStatus {
    /// The stable name, such as `rolling_back`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Suspended => "suspended",
            Self::RollingBack => "rolling_back",
            Self::Finished => "finished",
            Self::RolledBack => "rolled_back",
        }
    }

    /// Whether the run has begun to roll back, and so will never go forward again.
    pub const fn is_reversed(self) -> bool {
        matches!(self, Self::RollingBack | Self::RolledBack)
    }

    pub(crate) const fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::RolledBack)
    }

    /// What new work is told by a run that this process may not take forward.
    pub(crate) fn refusal(self) -> Failure {
        let why = match self {
            Self::RollingBack | Self::RolledBack => "the run has begun to roll back",
            Self::Finished => "the run has finished, and only replays what it did",
            _ => "the run is not under way in this process",
        };
        Failure::new(Code::RunStopped, why).never_sent()
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A run as it was read.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// Names the record to [`Sagas::report_by_id`](crate::Sagas::report_by_id).
    pub id: String,
    /// The id that the run was begun with.
    pub run: String,
    /// Whose run it is.
    pub caller: Option<String>,
    /// Where it stands.
    pub status: RunStatus,
    /// What it chose.
    pub on_failure: OnFailure,
    /// When it first began, on the store's clock.
    pub began_at: SystemTime,
    /// When its record was last written.
    pub updated_at: SystemTime,
    /// What its owner last [carried](crate::Saga::carry), such as its spent budgets.
    pub carried: Option<Value>,
    /// The name of its workflow, if it has one. Only such a run is taken up by a worker.
    pub workflow: Option<String>,
    /// How often in a row a named run has crashed without getting further.
    pub crashes: u32,
    /// When a worker will next try it, if nothing wakes it before.
    pub retry_at: Option<SystemTime>,
    /// Why the last go at a named run left it unfinished.
    pub problem: Option<String>,
}

impl RunRecord {
    pub(crate) fn read(record: &Record) -> Result<Self, StoreError> {
        let run = StoredRun::read(record)?;
        Ok(Self {
            id: record.key.to_string(),
            run: run.id.run,
            caller: run.id.caller,
            status: match run.status {
                RunStatus::Interrupted if run.waiting => RunStatus::Suspended,
                status => status,
            },
            on_failure: run.on_failure,
            began_at: record.created_at,
            updated_at: record.written_at,
            carried: run.carried,
            workflow: run.workflow,
            crashes: 0,
            retry_at: None,
            problem: None,
        })
    }
}

impl From<&RunRecord> for RunId {
    fn from(record: &RunRecord) -> Self {
        Self {
            caller: record.caller.clone(),
            run: record.run.clone(),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredRun {
    #[serde(flatten)]
    pub(crate) id: RunId,
    pub(crate) status: RunStatus,
    pub(crate) on_failure: OnFailure,
    /// The last to take the run forward.
    pub(crate) owner: Owner,
    /// Whether the run's other records have been set to expire.
    pub(crate) released: bool,
    pub(crate) carried: Option<Value>,
    /// How often it has been taken forward. It orders the steps of different processes.
    #[serde(default)]
    pub(crate) goes: u64,
    /// Whether it has sent no step since it began to wait for a person, or still waits for one.
    #[serde(default)]
    pub(crate) waiting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workflow: Option<String>,
    /// The most checkpoints that one go at a named run has passed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) reached: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) token: u64,
    pub(crate) lease_ms: u64,
}

impl Owner {
    pub(crate) fn lease(self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }
}

impl StoredRun {
    pub(crate) fn new(id: RunId, on_failure: OnFailure, owner: Owner) -> Self {
        Self {
            id,
            status: RunStatus::Running,
            on_failure,
            owner,
            released: false,
            carried: None,
            goes: 1,
            waiting: false,
            workflow: None,
            reached: 0,
        }
    }

    pub(crate) fn read(record: &Record) -> Result<Self, StoreError> {
        let mut run: Self = decode(record)?;
        if run.status == RunStatus::Running && record.age() >= run.owner.lease() {
            run.status = RunStatus::Interrupted;
        }
        Ok(run)
    }

    /// An owner whose lease has lapsed keeps the run until another takes it.
    pub(crate) fn is_held_by(&self, owner: Owner) -> bool {
        self.owner == owner && matches!(self.status, RunStatus::Running | RunStatus::Interrupted)
    }

    /// The record once `owner` has begun the run again, if that changes it.
    pub(crate) fn taken_by(self, owner: Owner) -> Option<Self> {
        match (self.status, self.on_failure) {
            (RunStatus::Interrupted, OnFailure::Compensate) if !self.waiting => self.reversed(),
            (RunStatus::Interrupted | RunStatus::Suspended, _) => Some(Self {
                status: RunStatus::Running,
                owner,
                goes: self.goes + 1,
                // Such a run is only ever suspended for a person.
                waiting: self.waiting || self.on_failure == OnFailure::Compensate,
                ..self
            }),
            _ => None,
        }
    }

    /// The record once a rollback has begun, if that changes it.
    pub(crate) fn reversed(self) -> Option<Self> {
        let status = RunStatus::RollingBack;
        (self.status != RunStatus::Finished && !self.status.is_reversed())
            .then_some(Self { status, ..self })
    }
}

impl OnFailure {
    /// Where a run stands once its body has returned.
    pub(crate) fn status_after(self, failure: Option<&Failure>) -> RunStatus {
        match failure {
            None => RunStatus::Finished,
            Some(failure) if failure.awaits_person() || self == Self::Resume => {
                RunStatus::Suspended
            }
            Some(_) => RunStatus::RollingBack,
        }
    }
}
