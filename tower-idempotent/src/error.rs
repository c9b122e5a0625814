use tower_classify::{Code, Failure};
use tower_state_store::{ParseKeyError, StoreError};

/// Why the ledger could not answer, or could not make a change.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The store failed.
    #[error(transparent)]
    Store(StoreError),
    /// The intent does not name one action.
    #[error("{0}")]
    InvalidIntent(String),
    /// The text is not a record's id or a page token.
    #[error("that is not an id from this ledger: copy it from a listing")]
    InvalidId,
    /// The record is damaged.
    #[error("the ledger's record {0} cannot be read")]
    Unreadable(String),
    /// The record is no longer as it was read.
    #[error("the record has changed since it was read: look at it again")]
    Changed,
    /// Only an action in doubt can be settled.
    #[error("the action is not in doubt, so there is nothing to settle or resend")]
    NotInDoubt,
    /// Its owner is silent, but may be alive and still send it.
    #[error(
        "the process that holds it may still be sending it: look again in {} s",
        .0.as_secs_f64().ceil()
    )]
    StillHeld(std::time::Duration),
    /// A resend might do the action twice.
    #[error("a resend might do it twice, since {0}: find out what happened, and settle it")]
    UnsafeToResend(&'static str),
    /// An operator's result is over [`Ledger::max_result_size`](crate::Ledger::max_result_size).
    #[error("the result is over the ledger's limit of {limit} bytes: give a shorter one, or none")]
    ResultTooLarge {
        /// The limit, in bytes of JSON.
        limit: usize,
    },
    /// Only an action that is done can be undone.
    #[error("the action is not known to be done: settle it first")]
    NotDone,
}

impl From<StoreError> for LedgerError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unreadable(key) => Self::Unreadable(key.to_string()),
            other => Self::Store(other),
        }
    }
}

impl From<ParseKeyError> for LedgerError {
    fn from(_: ParseKeyError) -> Self {
        Self::InvalidId
    }
}

impl From<LedgerError> for Failure {
    fn from(error: LedgerError) -> Self {
        match error {
            // There is a record, so the action may have happened.
            LedgerError::Unreadable(_) | LedgerError::Store(StoreError::NewerFormat { .. }) => {
                Self::new(Code::OutcomeUnknown, "this action's record cannot be read")
                    .with_source(error)
            }
            LedgerError::Store(_) => Self::new(Code::StoreUnavailable, "the ledger is unavailable")
                .never_sent()
                .with_source(error),
            LedgerError::InvalidIntent(_) | LedgerError::InvalidId => {
                Self::new(Code::InvalidArguments, error.to_string()).never_sent()
            }
            LedgerError::ResultTooLarge { .. } => Self::new(Code::TooLarge, error.to_string()),
            LedgerError::Changed | LedgerError::StillHeld(_) => {
                Self::new(Code::InProgress, "another call holds this action")
            }
            LedgerError::NotInDoubt | LedgerError::NotDone | LedgerError::UnsafeToResend(_) => {
                Self::fatal(error.to_string())
            }
        }
    }
}
