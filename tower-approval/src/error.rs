use tower_state_store::StoreError;

use crate::Decision;

/// Why a request could not be read or decided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// The text is not a request's id.
    #[error("a request's id is 64 hex digits")]
    InvalidId,
    /// The text is not a [`PageToken`](crate::PageToken).
    #[error("that is not a page of this list: start again from the first")]
    InvalidPage,
    /// The request has expired, or there never was one with this id.
    #[error("there is no such request, or it has expired")]
    NotFound,
    /// Somebody has already decided otherwise.
    #[error("the request was already {} by {:?}", .0.verdict.as_str(), .0.by)]
    Conflict(Box<Decision>),
    /// The request is a `Confirm`, or its gate has no [`apply_edit`](crate::ApprovalLayer::apply_edit).
    #[error("this request cannot be edited: approve or deny it as it is")]
    NotEditable,
    /// The edited arguments are not valid. The request is still pending.
    #[error("the edit is not valid: {0}")]
    InvalidEdit(String),
    /// The store failed. A decision may have been recorded, and it is safe to make it again.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ApprovalError {
    pub(crate) fn of_faults(faults: &[EditFault]) -> Self {
        let messages: Vec<_> = faults.iter().map(|fault| &*fault.message).collect();
        Self::InvalidEdit(messages.join(" "))
    }
}

/// One thing that is wrong with an edit.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct EditFault {
    /// The top-level argument that it is in.
    pub field: Option<String>,
    /// What is wrong, for the reviewer.
    pub message: String,
}

impl EditFault {
    /// A fault in the argument `field`, or in the whole.
    pub fn new(field: Option<&str>, message: impl ToString) -> Self {
        Self {
            field: field.map(Into::into),
            message: message.to_string(),
        }
    }
}
