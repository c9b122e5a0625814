//! A request with all that is known about it, and deciding one. The page and the API share these.

use std::cmp::Reverse;

use futures_util::future::try_join_all;
use serde_json::Value;
use tower_idempotent::{ActionRecord, Status as Recorded};
use tower_state_store::records::MAX_PAGE;

use crate::{
    ApprovalError, Approvals, CallStatus, Request, RequestId, Risk, Verdict, call_status::readable,
    proposal::summary_of,
};

pub(super) const MAX_REASON: usize = 2000;

/// A request, and what became of its call.
pub(super) struct Story {
    pub(super) request: Request,
    pub(super) call: Option<CallStatus>,
}

/// What else has happened to a request's action.
pub(super) struct Related {
    pub(super) requests: Vec<Story>,
    /// The ledger's records that none of those requests accounts for.
    pub(super) records: Vec<ActionRecord>,
}

impl Story {
    pub(super) async fn of(approvals: &Approvals, request: Request) -> Result<Self, ApprovalError> {
        let call = approvals.call_status(&request).await?;
        Ok(Self { request, call })
    }

    pub(super) async fn of_all(
        approvals: &Approvals,
        requests: Vec<Request>,
    ) -> Result<Vec<Self>, ApprovalError> {
        try_join_all(requests.into_iter().map(|it| Self::of(approvals, it))).await
    }

    pub(super) async fn get(approvals: &Approvals, id: &str) -> Result<Self, ApprovalError> {
        Self::of(approvals, approvals.get(id.parse::<RequestId>()?).await?).await
    }

    /// The program's own line about the call, if it gave one.
    pub(super) fn summary(&self) -> Option<&str> {
        let Request {
            summary, arguments, ..
        } = &self.request;
        (*summary != summary_of(arguments)).then_some(summary)
    }

    /// Whether a card in a list shows all that a person has to see.
    pub(super) fn has_one_click(&self) -> bool {
        self.request.risk == Risk::Confirm && !self.request.is_summary_cut()
    }

    /// The last other request for the action, if this one can be approved with no look at its page.
    pub(super) async fn previous(
        &self,
        approvals: &Approvals,
    ) -> Result<Option<Self>, ApprovalError> {
        if !self.has_one_click() {
            return Ok(None);
        }
        let mut last = approvals.last_related(&self.request, 1).await?;
        last.retain(|it| it.decision.is_some());
        Ok(Self::of_all(approvals, last).await?.pop())
    }

    pub(super) fn reason(&self) -> Option<&str> {
        match &self.request.decision.as_ref()?.verdict {
            Verdict::Denied { reason } if !reason.is_empty() => Some(reason),
            _ => None,
        }
    }

    pub(super) fn verdict(&self) -> &'static str {
        match self.request.decision.as_ref().map(|it| &it.verdict) {
            None => "Waiting for a decision",
            Some(Verdict::Approved) => "Approved",
            Some(Verdict::Edited { .. }) => "Approved with changes",
            Some(Verdict::Denied { .. }) => "Denied",
        }
    }

    /// The ledger's record, if the call is or was in doubt.
    pub(super) fn doubt(&self) -> Option<&str> {
        match self.call.as_ref()? {
            CallStatus::InDoubt => self.request.record.as_deref(),
            CallStatus::Resolved(it) => Some(&it.record),
            _ => None,
        }
    }
}

impl Related {
    pub(super) async fn to(
        approvals: &Approvals,
        request: &Request,
    ) -> Result<Self, ApprovalError> {
        let requests = Story::of_all(approvals, approvals.related(request).await?).await?;
        let mut records = Vec::new();
        if let Some((ledger, id)) = approvals.ledger.as_ref().zip(request.record.as_ref()) {
            // In another run it has another record, and may have needed no approval.
            for id in [id]
                .into_iter()
                .chain(&approvals.records.unasked(request).await?)
            {
                records.extend(readable(ledger.get(id).await)?);
            }
            let doubts = ledger.in_doubt(None, MAX_PAGE).await;
            let doubts = readable(doubts.map(|page| page.records))?.into_iter();
            records.extend(doubts.filter(|it| is_about(it, request)));
            records.sort_by_cached_key(|it| (Reverse(it.began_at()), it.id()));
            records.dedup_by_key(|it| it.id());
        }
        let told = requests.iter().map(|it| &it.request).chain([request]);
        let told: Vec<_> = told.map(|it| it.id.to_string()).collect();
        records.retain(|it| {
            it.status() != Recorded::NotDone && !told.iter().any(|id| it.approval() == Some(id))
        });
        Ok(Self { requests, records })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.records.is_empty()
    }
}

/// Whether the request has each of the record's identity fields.
fn is_about(record: &ActionRecord, request: &Request) -> bool {
    let shown = super::operating::identity(record.identity());
    let has = |(name, value): (&String, &Value)| request.arguments.get(name) == Some(value);
    record.tool() == request.tool && shown.as_object().is_some_and(|it| it.iter().all(has))
}

/// Records a decision. Unlike in the library, agreeing with an earlier one is a conflict too, or
/// the reviewer would believe that their name and their reason had been recorded.
pub(super) async fn decide(
    approvals: &Approvals,
    id: RequestId,
    by: &str,
    mut verdict: Verdict,
) -> Result<Request, ApprovalError> {
    if let Verdict::Denied { reason } = &mut verdict {
        *reason = reason.trim().chars().take(MAX_REASON).collect();
    }
    match approvals.decide(id, by, verdict.clone()).await {
        // The history outlasts the request, and may say who was first.
        Ok(()) | Err(ApprovalError::NotFound) => {}
        Err(error) => return Err(error),
    }
    let request = approvals.get(id).await?;
    let decision = request.decision.as_ref().ok_or(ApprovalError::NotFound)?;
    if matches!(&verdict, Verdict::Edited { arguments } if *arguments == request.arguments) {
        verdict = Verdict::Approved;
    }
    match decision.by == by && decision.verdict == verdict {
        true => Ok(request),
        false => Err(ApprovalError::Conflict(Box::new(decision.clone()))),
    }
}
