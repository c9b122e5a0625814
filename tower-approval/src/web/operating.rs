//! Reading and ending doubts. The page and the API share these.

use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use serde_json::{Value, value::RawValue};
use tower_idempotent::{ActionRecord, Ledger, LedgerError, Resolution, Settlement, Status};

use super::{editor::check_numbers, view::Problem};

/// The most doubts that are settled at once.
pub(super) const MAX_AT_ONCE: usize = 1000;

/// What a harness does for its page, since only it knows the tools. An `id` is `RECORD.REVISION`,
/// or a bare `RECORD`.
#[doc(hidden)]
pub trait Operator: Send + Sync + 'static {
    /// Whether the record's key went to the downstream.
    fn sent_key(&self, record: &ActionRecord) -> bool;

    /// Whether this process could send the record's request again.
    fn can_resend(&self, record: &ActionRecord) -> bool;

    /// Ends a doubt on the word of `by`.
    fn settle<'a>(
        &'a self,
        id: &'a str,
        settlement: Settlement,
        by: &'a str,
    ) -> BoxFuture<'a, Result<(), OperatorError>>;

    /// Sends a doubt's request again with its key. `Ok` means that the action is done.
    fn resend<'a>(&'a self, id: &'a str, by: &'a str) -> BoxFuture<'a, Result<(), OperatorError>>;
}

/// Why a doubt was not ended.
#[doc(hidden)]
#[derive(Debug)]
pub enum OperatorError {
    /// There is no such record.
    NotFound,
    /// What the person asked for cannot be done.
    Invalid(String),
    /// The request was sent again, and failed.
    Failed(String),
    /// The ledger refused, or its store failed.
    Ledger(LedgerError),
}

#[derive(Clone, Copy)]
pub(super) struct Doubts<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) operator: &'a dyn Operator,
}

/// A record that is or was in doubt.
pub(super) struct Doubt {
    pub(super) record: ActionRecord,
    /// Names the record as it was read.
    pub(super) id: String,
    pub(super) arguments: Value,
    pub(super) key: Option<String>,
    pub(super) can_resend: bool,
}

impl Doubt {
    pub(super) fn is_open(&self) -> bool {
        self.record.status() == Status::InDoubt
    }

    pub(super) fn cause(&self) -> &str {
        (self.record.cause())
            .unwrap_or("No answer was recorded. The process that sent it may have stopped.")
    }
}

impl Doubts<'_> {
    pub(super) fn describe(&self, record: ActionRecord) -> Doubt {
        let is_open = record.status() == Status::InDoubt;
        Doubt {
            id: format!("{}.{:016x}", record.id(), record.revision()),
            arguments: (record.request()).map_or_else(|| identity(record.identity()), parsed),
            key: (self.operator.sent_key(&record)).then(|| record.downstream_key().to_string()),
            can_resend: is_open && self.operator.can_resend(&record),
            record,
        }
    }

    /// The record as it stands, and how its earlier doubts ended. One of the two is there.
    pub(super) async fn get(&self, id: &str) -> Result<(Option<Doubt>, Vec<Resolution>), Problem> {
        let (id, _) = split(id);
        let record = self.ledger.get(id).await?;
        let resolutions = self.ledger.resolutions(id).await?;
        if record.is_none() && resolutions.is_empty() {
            return Err(OperatorError::NotFound.into());
        }
        Ok((record.map(|it| self.describe(it)), resolutions))
    }

    /// Saying the same twice is harmless. To anything else that comes second, the answer is what
    /// was said first, and by whom.
    pub(super) async fn settle(&self, id: &str, said: Settlement, by: &str) -> Result<(), Problem> {
        let happened = matches!(said, Settlement::Happened(_));
        let has_result = matches!(said, Settlement::Happened(Some(_)));
        let error = match self.operator.settle(id, said, by).await {
            Ok(()) => return Ok(()),
            Err(error) => error,
        };
        match self.ended_first(id, &error).await? {
            Some(it) if (it.by.as_deref(), it.happened) == (Some(by), happened) && !has_result => {
                Ok(())
            }
            Some(first) => Err(too_late(&first)),
            None => Err(error.into()),
        }
    }

    pub(super) async fn resend(&self, id: &str, by: &str) -> Result<(), Problem> {
        let Err(error) = self.operator.resend(id, by).await else {
            return Ok(());
        };
        let first = self.ended_first(id, &error).await?;
        Err(first.map_or_else(|| error.into(), |first| too_late(&first)))
    }

    /// How the doubt had already ended, if that is the reason for `error`.
    async fn ended_first(
        &self,
        id: &str,
        error: &OperatorError,
    ) -> Result<Option<Resolution>, Problem> {
        let (id, revision) = split(id);
        let is_over = match error {
            OperatorError::NotFound | OperatorError::Ledger(LedgerError::NotInDoubt) => true,
            OperatorError::Ledger(LedgerError::Changed) => {
                (self.ledger.get(id).await?).is_none_or(|it| it.status() != Status::InDoubt)
            }
            _ => return Ok(None),
        };
        let mut all = self.ledger.resolutions(id).await?;
        Ok(match all.iter().find(|it| Some(it.revision) == revision) {
            Some(first) => Some(first.clone()),
            None => all.pop().filter(|_| is_over),
        })
    }
}

fn too_late(first: &Resolution) -> Problem {
    let why = format!(
        "nothing was recorded, since this doubt had ended. {}",
        finding(first)
    );
    Problem::new(StatusCode::CONFLICT, why)
}

/// Who found out what.
pub(super) fn finding(resolution: &Resolution) -> String {
    let what = match resolution.happened {
        true => "happened",
        false => "did not happen",
    };
    match (&resolution.by, &resolution.resent_by) {
        (Some(by), _) => format!("{by} said that it {what}."),
        (None, Some(by)) => format!("{by} had it sent again, and it {what}."),
        (None, None) => format!("A status check or a resend showed that it {what}."),
    }
}

impl From<OperatorError> for Problem {
    fn from(error: OperatorError) -> Self {
        match error {
            OperatorError::NotFound => Self::new(
                StatusCode::NOT_FOUND,
                "there is no such record, or it has expired",
            ),
            OperatorError::Invalid(why) => Self::invalid(why),
            OperatorError::Failed(why) => Self::new(StatusCode::BAD_GATEWAY, why),
            OperatorError::Ledger(error) => error.into(),
        }
    }
}

/// The record's id, and the revision if there is one.
pub(super) fn split(id: &str) -> (&str, Option<u64>) {
    match id.trim().split_once('.') {
        Some((id, revision)) => (id, u64::from_str_radix(revision, 16).ok()),
        None => (id.trim(), None),
    }
}

pub(super) fn identity(parts: &[Box<RawValue>]) -> Value {
    match parts {
        [only] => parsed(only),
        parts => parts.iter().map(|part| parsed(part)).collect(),
    }
}

/// JSON that is nested too deeply to parse, or whose numbers would be rounded, stays text.
fn parsed(json: &RawValue) -> Value {
    let value = serde_json::from_str(json.get()).ok();
    let exact = value.filter(|_| check_numbers(json.get()).is_ok());
    exact.unwrap_or_else(|| json.get().into())
}
