//! The life of a request, apart from any I/O.
//!
//! ```text
//! Pending ─┬─ Denied
//!          └─ Approved ⇄ Running ─┬───────────── Used
//!                                 └─ InDoubt ────┘
//! ```

use std::time::{Duration, SystemTime};

use tower_classify::{Class, Code, Failure};

use crate::{ApprovalError, Decision, Notice, Request, RequestId, Status, Verdict, ticket::Ticket};

/// How long a call of unknown outcome holds off its repeats, before a person is asked again.
const HOLD: Duration = Duration::from_secs(5 * 60);

/// How long a call that took an approval may need to reach the ledger, or a read to end.
const SHORT_HOLD: Duration = Duration::from_secs(30);

/// What the ledger says of an action that no approval covers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recorded {
    /// The gate has no ledger to ask.
    NoLedger,
    /// Nothing, where a record would have lasted for this long.
    Nothing(Duration),
    /// It was done under this request, if any, and is a new action now.
    DoneBefore(Option<RequestId>),
    /// The same, but it is not known whether it was done.
    MaybeBefore(Option<RequestId>),
    NotDone,
    InDoubt,
}

/// What a call brings to the gate.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// The request that it has been waiting on.
    pub(crate) joined: Option<RequestId>,
    pub(crate) safe_to_repeat: bool,
    pub(crate) recorded: Recorded,
    /// How long an edited call answers for its original.
    pub(crate) memory: Duration,
}

/// What a call does next.
pub(crate) enum Next {
    /// Ask a person.
    Open(Option<Notice>),
    AwaitDecision,
    /// Wait for the identical call that took the approval.
    AwaitTwin,
    /// Take the approval and run.
    Take,
    Denied,
    /// An identical call has succeeded.
    Done,
    /// An identical call may have had its effect.
    InDoubt,
    Expired,
}

/// The next step for a call whose key holds `found`.
pub(crate) fn next(call: Arrival, found: Option<&Ticket>) -> Next {
    let Some(
        ticket @ &Ticket {
            ref request, age, ..
        },
    ) = found
    else {
        return call
            .joined
            .map_or(Next::Open(call.recorded.notice(None)), |_| Next::Expired);
    };
    // Where a ledger is below or a repeat is harmless, only a person stands in a repeat's way.
    let only_asks = call.safe_to_repeat || call.recorded != Recorded::NoLedger;
    if call.joined.is_some_and(|joined| joined != request.id) && !only_asks {
        // The request that this call waited on has ended, and its successor says how.
        match request.notice {
            Some(Notice::EarlierCallDone) => return Next::Done,
            Some(Notice::EarlierCallInDoubt) => return Next::InDoubt,
            Some(Notice::EditRefused(_)) => {}
            None => return Next::Expired,
        }
    }
    let ask_again = |notice| Next::Open(call.recorded.notice(Some(notice)));
    let is_spent = matches!(
        call.recorded,
        Recorded::DoneBefore(Some(id)) | Recorded::MaybeBefore(Some(id)) if id == request.id
    );
    match request.status {
        Status::Pending => Next::AwaitDecision,
        Status::Denied => Next::Denied,
        _ if is_spent => ask_again(Notice::EarlierCallDone),
        Status::Approved => Next::Take,
        Status::Running if age < if only_asks { SHORT_HOLD } else { HOLD } => Next::AwaitTwin,
        Status::Running if call.recorded.was_never_claimed(ticket) => Next::Take,
        Status::Used if only_asks => ask_again(Notice::EarlierCallDone),
        Status::Used if call.joined.is_some() || request.edit().is_some() && age < call.memory => {
            Next::Done
        }
        Status::Used => ask_again(Notice::EarlierCallDone),
        _ if only_asks => ask_again(Notice::EarlierCallInDoubt),
        _ if age < HOLD || call.joined.is_some() => Next::InDoubt,
        _ => ask_again(Notice::EarlierCallInDoubt),
    }
}

impl Recorded {
    /// Whether the call that took this approval died before its claim. A claim would have left a
    /// record that has yet to expire, unless an edit put it under another key, or it had a window
    /// that has since been widened.
    fn was_never_claimed(self, taken: &Ticket) -> bool {
        matches!(self, Self::Nothing(kept) if taken.age + 2 * SHORT_HOLD < kept)
            && taken.request.edit().is_none()
            && taken.request.run.is_some()
            && taken.now < taken.request.expires_at
    }

    /// What a person must know. The ledger's word goes before what the gate last `heard`.
    pub(crate) fn notice(self, heard: Option<Notice>) -> Option<Notice> {
        match self {
            Self::NoLedger | Self::Nothing(_) => heard,
            Self::DoneBefore(_) => Some(Notice::EarlierCallDone),
            Self::NotDone => None,
            Self::InDoubt | Self::MaybeBefore(_) => Some(Notice::EarlierCallInDoubt),
        }
    }
}

/// The request after a person's verdict, or `None` if that was already its verdict.
pub(crate) fn decide(
    request: &Request,
    by: &str,
    verdict: &Verdict,
    now: SystemTime,
) -> Result<Option<Request>, ApprovalError> {
    let status = match (&request.decision, verdict) {
        (Some(earlier), _) if agree(&earlier.verdict, verdict) => return Ok(None),
        (Some(earlier), _) => return Err(ApprovalError::Conflict(Box::new(earlier.clone()))),
        (None, _) if now >= request.expires_at => return Err(ApprovalError::NotFound),
        (None, Verdict::Edited { .. }) if !request.editable => {
            return Err(ApprovalError::NotEditable);
        }
        (None, Verdict::Denied { .. }) => Status::Denied,
        (None, _) => Status::Approved,
    };
    let decision = Some(Decision {
        by: by.to_owned(),
        at: now,
        verdict: verdict.clone(),
    });
    Ok(Some(Request {
        status,
        decision,
        schema: None,
        ..request.clone()
    }))
}

fn agree(one: &Verdict, other: &Verdict) -> bool {
    one == other
        || matches!(
            (one, other),
            (Verdict::Denied { .. }, Verdict::Denied { .. })
        )
}

/// What became of an approved call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallEnd {
    NotRun,
    Unknown,
    Done,
}

impl CallEnd {
    pub(crate) fn of<T>(result: &Result<T, Failure>) -> Self {
        match result {
            Ok(_) => Self::Done,
            Err(failure) if failure.code() == Code::ResultUnavailable => Self::Done,
            Err(failure) if failure.class() == Class::Ambiguous => Self::Unknown,
            Err(_) => Self::NotRun,
        }
    }
}

/// The status after a call has ended, if it changes.
///
/// Only the call that holds the approval can give it back: a repeat that did not run says nothing
/// about the call before it.
pub(crate) fn settle(status: Status, outcome: CallEnd, holds_it: bool) -> Option<Status> {
    match (status, outcome) {
        (Status::Approved | Status::Running | Status::InDoubt, CallEnd::Done) => Some(Status::Used),
        (Status::Running, CallEnd::NotRun) if holds_it => Some(Status::Approved),
        (Status::Running, CallEnd::Unknown) if holds_it => Some(Status::InDoubt),
        _ => None,
    }
}
