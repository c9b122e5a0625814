//! What became of an approved call.

use std::fmt;

use tower_idempotent::{ActionRecord, LedgerError, Resolution, Status as Recorded};
use tower_state_store::StoreError;

use crate::{ApprovalError, Approvals, Request, Status, Verdict, trail::Use};

/// What became of the call that a person approved. `Display` gives a sentence for a reviewer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CallStatus {
    /// The approval is there for the call to take, when it is made again.
    Waiting,
    /// It was sent, and has not reported back.
    Running,
    /// It may or may not have had its effect.
    InDoubt,
    /// It had its effect.
    Done,
    /// It was answered with the result of another call, which had already done the same.
    AlreadyDone,
    /// It had its effect, and a rollback reversed that.
    Undone,
    /// It failed with this [code](tower_classify::Code), and had no effect.
    Failed(String),
    /// Another call for the same action was sent before it came back.
    Overtaken,
    /// The approval expired or was withdrawn, and no call had used it.
    Lapsed,
    /// It was in doubt, until this was found out.
    Resolved(Box<Resolution>),
    /// The records that would say are gone.
    Unrecorded,
}

impl CallStatus {
    /// The stable name, such as `in_doubt`. A doubt that ended is `done` or `not_done`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::InDoubt => "in_doubt",
            Self::Done => "done",
            Self::AlreadyDone => "already_done",
            Self::Undone => "undone",
            Self::Failed(_) => "failed",
            Self::Overtaken => "overtaken",
            Self::Lapsed => "lapsed",
            Self::Resolved(it) if it.happened => "done",
            Self::Resolved(_) => "not_done",
            Self::Unrecorded => "unrecorded",
        }
    }
}

impl fmt::Display for CallStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting => "The call has not run yet. It runs when the agent makes it again.",
            Self::Running => "The call was sent, and has not reported back.",
            Self::InDoubt => "The call was sent. Whether it took effect is not known.",
            Self::Done => "The call has run.",
            Self::AlreadyDone => "The call was not sent, since the same action was already done.",
            Self::Undone => "The call ran, and was undone.",
            Self::Failed(code) => {
                return write!(f, "The call had no effect: it failed with {code}.");
            }
            Self::Overtaken => "The call has not run. Another call for this action was sent first.",
            Self::Lapsed => "The call never ran. Its approval lapsed, or its run ended.",
            Self::Resolved(it) => {
                let what = match it.happened {
                    true => "happened",
                    false => "did not happen",
                };
                return match &it.by {
                    Some(by) => write!(f, "The call was in doubt, and {by} said that it {what}."),
                    None => write!(
                        f,
                        "The call was in doubt, and it turned out that it {what}."
                    ),
                };
            }
            Self::Unrecorded => "What became of the call is no longer recorded.",
        })
    }
}

/// All that the stores have on an approval.
struct Evidence {
    /// Absent once the request is only in the history.
    status: Option<Status>,
    last_use: Option<Use>,
    record: Option<ActionRecord>,
    /// Of the action's record, oldest first.
    resolutions: Vec<Resolution>,
}

impl Approvals {
    /// What became of the request's call, or `None` unless it was approved.
    ///
    /// Without a [`ledger`](Self::ledger()), this cannot see that a doubt has ended.
    pub async fn call_status(
        &self,
        request: &Request,
    ) -> Result<Option<CallStatus>, ApprovalError> {
        let verdict = request.decision.as_ref().map(|it| &it.verdict);
        if matches!(verdict, None | Some(Verdict::Denied { .. })) {
            return Ok(None);
        }
        let ticket = self.records.current(request.id).await?;
        let mut evidence = Evidence {
            status: ticket.map(|ticket| ticket.request.status),
            last_use: self.records.last_use(request.id).await?,
            record: None,
            resolutions: Vec::new(),
        };
        if let Some((ledger, id)) = self.ledger.as_ref().zip(request.record.as_ref()) {
            evidence.record = readable(ledger.get(id).await)?;
            evidence.resolutions = readable(ledger.resolutions(id).await)?;
        }
        Ok(Some(evidence.status_of(request)))
    }
}

/// A damaged record of the ledger's must not hide a request.
pub(crate) fn readable<T: Default>(read: Result<T, LedgerError>) -> Result<T, StoreError> {
    match read {
        Err(LedgerError::Store(error)) => Err(error),
        read => Ok(read.unwrap_or_default()),
    }
}

impl Evidence {
    /// The ledger's word goes first, and then what the gate saw.
    fn status_of(self, request: &Request) -> CallStatus {
        let id = request.id.to_string();
        let is_own = |approval: Option<&str>| approval == Some(&id);
        let is_unsure = matches!(self.status, Some(Status::Running | Status::InDoubt))
            || matches!(self.last_use, Some(Use::Taken | Use::Unknown));
        // Another run's approval may have taken this one's doubt over.
        let decided_at = request.decision.as_ref().map(|it| it.at);
        let mut all = self.resolutions.iter();
        let resolution = (all.clone().rfind(|it| is_own(it.approval.as_deref())))
            .or_else(|| all.find(|it| is_unsure && Some(it.at) >= decided_at));

        let (own, other) = match &self.record {
            Some(record) if is_own(record.approval()) => (Some(record.status()), None),
            other => (None, other.as_ref()),
        };
        let has_run = own == Some(Recorded::Done) || self.last_use == Some(Use::Done);
        match (own, resolution) {
            (Some(Recorded::Running), _) => return CallStatus::Running,
            (Some(Recorded::InDoubt), _) => return CallStatus::InDoubt,
            (Some(Recorded::Undone), _) => return CallStatus::Undone,
            // After "it did not happen", the same approval runs the call again.
            (_, Some(it)) if it.happened || !has_run => {
                return CallStatus::Resolved(Box::new(it.clone()));
            }
            _ if has_run => return CallStatus::Done,
            _ => {}
        }
        let is_overtaken = other.is_some_and(|it| {
            it.status() != Recorded::NotDone && it.began_at() >= request.requested_at
        });
        match (self.status, self.last_use) {
            (_, Some(Use::Replayed)) => CallStatus::AlreadyDone,
            (Some(Status::Used), _) => CallStatus::Done,
            (Some(Status::Running), _) => CallStatus::Running,
            (Some(Status::InDoubt), _) | (None, Some(Use::Taken | Use::Unknown)) => {
                CallStatus::InDoubt
            }
            (_, Some(Use::NotRun(Some(code)))) => CallStatus::Failed(code),
            _ if is_overtaken => CallStatus::Overtaken,
            (Some(_), _) => CallStatus::Waiting,
            // An older release noted no uses.
            (None, _) if request.action.is_none() => CallStatus::Unrecorded,
            (None, _) => CallStatus::Lapsed,
        }
    }
}
