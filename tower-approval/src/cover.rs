//! Which repeats an approval covers.
//!
//! An approval belongs to one attempt, whose claim in the ledger names it. It covers that attempt's
//! recovery by the same run, and passes to the next attempt if that one did not happen.

use std::time::Duration;

use serde_json::Value;
use tower_idempotent::gate::Attempt;
use tower_state_store::StoreError;

use crate::{Request, RequestId, Status, lookup::Lookup, ticket::Ticket, transition::Recorded};

/// An approval that an earlier call took.
pub(crate) struct Cover {
    pub(crate) request: Request,
    /// Its record, unless that has gone.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) attempt: u64,
}

impl Lookup<'_> {
    /// The approval of an attempt that did not happen, unless it has lapsed or been refused since.
    pub(crate) async fn given_back(&self, attempt: &Attempt) -> Result<Option<Cover>, StoreError> {
        let id = match named(attempt) {
            None if attempt.may_omit_approval && attempt.same_run => self.latest().await?,
            id => id,
        };
        let Some(id) = id else {
            return Ok(None);
        };
        let ticket = self.approvals.records.current(id).await?.filter(|ticket| {
            // One that the gate has given back itself is taken like any other.
            matches!(ticket.request.status, Status::Running | Status::InDoubt)
                && ticket.now < ticket.request.expires_at
                && self.is_for_this_call(ticket)
        });
        match ticket {
            Some(ticket) if self.denial().await?.is_none() => Ok(Some(cover(attempt, ticket))),
            _ => Ok(None),
        }
    }

    /// What `recorded` says about a ticket. That the ledger has no record proves nothing about a taken
    /// approval, if its claim may have been written over.
    pub(crate) async fn recorded_for(
        &self,
        ticket: Option<&Ticket>,
        recorded: Recorded,
    ) -> Result<Recorded, StoreError> {
        let is_taken = ticket.is_some_and(|it| it.request.status == Status::Running);
        if let (Recorded::Nothing(_), Some(ledger), true) = (recorded, &self.ledger, is_taken)
            && !ledger.is_untouched().await.map_err(StoreError::backend)?
        {
            return Ok(Recorded::Nothing(Duration::ZERO));
        }
        Ok(recorded)
    }

    /// The approval of an attempt in doubt, if this run was given it. If not, the words that a person
    /// must be asked about, where only those can be sent.
    pub(crate) async fn cover_of_doubt(
        &self,
        attempt: &Attempt,
        own: Option<&Ticket>,
    ) -> Result<Result<Cover, Option<Value>>, StoreError> {
        let records = &self.approvals.records;
        let Some(id) = named(attempt) else {
            // An approval of another wording is of no use for its resend.
            let is_fixed = attempt.only_resend && !attempt.may_omit_approval;
            let words = is_fixed.then(|| self.proposal.arguments.clone());
            return Ok(self.unnamed_cover(attempt, own).await?.ok_or(words));
        };
        let ticket = records.current(id).await?;
        // A claim can reach the store after another has used its approval, and that one's record has gone.
        let used_at = records.succeeded_at(id).await?;
        let is_spent = used_at.is_some_and(|at| at < attempt.began_at);
        let request = match &ticket {
            Some(ticket) => Some(ticket.request.clone()),
            None => records.decided(id).await?,
        };
        Ok(match request {
            Some(request) if !is_spent && self.can_run_under(&request) => Ok(Cover {
                request,
                ticket,
                attempt: attempt.number,
            }),
            Some(request) if attempt.only_resend && self.can_edit => {
                Err(Some(request.approved_arguments().clone()))
            }
            _ => Err(None),
        })
    }

    /// A claim of format 1 names no approval. Its own is the one that its run took last.
    async fn unnamed_cover(
        &self,
        attempt: &Attempt,
        own: Option<&Ticket>,
    ) -> Result<Option<Cover>, StoreError> {
        if !attempt.may_omit_approval {
            return Ok(None);
        }
        let latest = match self.latest().await? {
            Some(id) => self.approvals.records.current(id).await?,
            None => own.cloned(),
        };
        let is_taken = |it: &Ticket| matches!(it.request.status, Status::Running | Status::InDoubt);
        let ticket =
            latest.filter(|it| attempt.same_run && is_taken(it) && self.can_run_under(&it.request));
        Ok(ticket.map(|ticket| cover(attempt, ticket)))
    }

    /// An approval covers only the words that were shown, so the gate must be able to put them back.
    fn can_run_under(&self, approved: &Request) -> bool {
        let proposal = &self.proposal;
        proposal.has_scope(&approved.tool, &approved.run, &approved.caller)
            && approved.risk >= proposal.risk
            && (self.can_edit || proposal.has_arguments(approved.approved_arguments()))
    }

    /// With no record in its way, a call with other values can be under the same key.
    fn is_for_this_call(&self, ticket: &Ticket) -> bool {
        let is_same = ticket.request.id.key == self.proposal.key
            || self.proposal.subjects().any(|it| it == ticket.subject);
        is_same && self.can_run_under(&ticket.request)
    }
}

pub(crate) fn named(attempt: &Attempt) -> Option<RequestId> {
    attempt.approval.as_ref()?.parse().ok()
}

fn cover(attempt: &Attempt, ticket: Ticket) -> Cover {
    Cover {
        request: ticket.request.clone(),
        ticket: Some(ticket),
        attempt: attempt.number,
    }
}
