//! A checkpoint's body, format 1.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_classify::{Class, Code, Failure};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredOutcome<T> {
    Value(T),
    Failure(StoredFailure),
}

/// All of a failure that a model is shown. Its source may hold anything, so that is left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFailure {
    code: String,
    #[serde(with = "ClassName")]
    class: Class,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_step: Option<String>,
    hint: Option<String>,
    retry_after: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Class", rename_all = "lowercase")]
enum ClassName {
    Retryable,
    Fatal,
    Ambiguous,
}

impl<'a, T> From<&'a Result<T, Failure>> for StoredOutcome<&'a T> {
    fn from(result: &'a Result<T, Failure>) -> Self {
        match result {
            Ok(value) => Self::Value(value),
            Err(failure) => Self::Failure(StoredFailure {
                code: failure.code().as_str().to_owned(),
                class: failure.class(),
                message: failure.message().to_owned(),
                next_step: failure.next_step().map(str::to_owned),
                hint: failure.hint().map(str::to_owned),
                retry_after: failure.retry_after(),
            }),
        }
    }
}

impl<T> From<StoredOutcome<T>> for Result<T, Failure> {
    fn from(stored: StoredOutcome<T>) -> Self {
        let stored = match stored {
            StoredOutcome::Value(value) => return Ok(value),
            StoredOutcome::Failure(stored) => stored,
        };
        let code = Code::from_name(&stored.code).unwrap_or(Code::Failed);
        let failure = Failure::new(code, stored.message).with_class(stored.class);
        // Like the failure that it replays, it is a sub-call's to a handler.
        let mut failure = Failure::from_error(failure);
        if let Some(step) = stored.next_step {
            failure = failure.with_next_step(step);
        }
        if let Some(hint) = stored.hint {
            failure = failure.with_hint(hint);
        }
        if let Some(wait) = stored.retry_after {
            failure = failure.with_retry_after(wait);
        }
        Err(failure)
    }
}
