//! Ending a doubt on an operator's word.

use std::{fmt, str::FromStr};

use futures_util::future::join_all;
use serde_json::Value;
use tower_idempotent::{ActionRecord, LedgerError, Settlement};

use crate::{Failure, Harness, ToolOutput};

/// How many records are settled side by side, so that a database commits them together.
const GROUP: usize = 64;

/// Names a ledger record as somebody saw it: `ID.REVISION`. A bare `ID` names it as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordRef {
    id: String,
    revision: Option<u64>,
}

impl RecordRef {
    /// The record's id, whatever its revision.
    pub fn id(&self) -> &str {
        &self.id
    }
}

impl From<&ActionRecord> for RecordRef {
    fn from(record: &ActionRecord) -> Self {
        Self {
            id: record.id(),
            revision: Some(record.revision()),
        }
    }
}

impl FromStr for RecordRef {
    type Err = LedgerError;

    fn from_str(text: &str) -> Result<Self, LedgerError> {
        let mut parts = text.trim().splitn(2, '.');
        let id = parts.next().unwrap_or_default().to_owned();
        let revision = parts.next().map(|hex| u64::from_str_radix(hex, 16));
        let revision = revision.transpose().map_err(|_| LedgerError::InvalidId)?;
        Ok(Self { id, revision })
    }
}

impl fmt::Display for RecordRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        self.revision
            .map_or(Ok(()), |revision| write!(f, ".{revision:016x}"))
    }
}

/// Why a doubt was not ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// The record has expired, or there never was one with this id.
    #[error("there is no such record, or it has expired")]
    NotFound,
    /// The tool could not have returned this result.
    #[error("the result does not fit the tool's schema: {0}")]
    InvalidResult(String),
    /// A resend needs the record's tool.
    #[error("there is no write {0:?} to send it to: check the policy, and that its server is up")]
    UnknownTool(String),
    /// Only its own run resends a step.
    #[error(
        "it is a step of a durable run that has not finished: resume the run or roll it back, or settle the step"
    )]
    StepOfRun,
    /// A resend failed, which proves nothing about the first request.
    #[error("the resend failed, so it is still in doubt: {0}")]
    StillInDoubt(Failure),
    /// The record has changed or is not in doubt, or the store failed.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl Harness {
    /// Ends a doubt on the word of the operator `by`.
    ///
    /// A result is what the tool would have returned, and a repeat of the call gets it as a replay.
    /// Use this and not [`Ledger::settle`](tower_idempotent::Ledger::settle), which does not know
    /// the form in which a harness stores results.
    pub async fn settle(
        &self,
        record: &RecordRef,
        settlement: Settlement,
        by: impl Into<String>,
    ) -> Result<(), SettleError> {
        let found = self.read_as_seen(record).await?;
        let settlement = match settlement {
            Settlement::Happened(Some(result)) => {
                Settlement::Happened(Some(self.storable(found.tool(), result)?))
            }
            other => other,
        };
        Ok(self.ledger().settle(&found, settlement, by).await?)
    }

    /// As [`settle`](Self::settle), for many records of which the same was found out.
    ///
    /// Gives each record's outcome, in order. One that cannot be settled does not stop the others.
    pub async fn settle_many(
        &self,
        records: &[RecordRef],
        settlement: Settlement,
        by: impl Into<String>,
    ) -> Vec<Result<(), SettleError>> {
        let (by, mut outcomes) = (by.into(), Vec::new());
        for group in records.chunks(GROUP) {
            let settle = |record| self.settle(record, settlement.clone(), by.clone());
            outcomes.extend(join_all(group.iter().map(settle)).await);
        }
        outcomes
    }

    pub(super) async fn read_as_seen(
        &self,
        record: &RecordRef,
    ) -> Result<ActionRecord, SettleError> {
        let found = self.ledger().get(&record.id).await?;
        let found = found.ok_or(SettleError::NotFound)?;
        if record.revision.is_some_and(|seen| seen != found.revision()) {
            return Err(LedgerError::Changed.into());
        }
        Ok(found)
    }

    fn storable(&self, tool: &str, result: Value) -> Result<Value, SettleError> {
        let invalid = |why: &dyn fmt::Display| SettleError::InvalidResult(why.to_string());
        if let Some(schema) = self
            .tools
            .get(tool)
            .and_then(|stack| stack.spec.result.as_ref())
        {
            schema.check(&result).map_err(|why| invalid(&why))?;
        }
        serde_json::to_value(ToolOutput::new(result)).map_err(|why| invalid(&why))
    }
}
