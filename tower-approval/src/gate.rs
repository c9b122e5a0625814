//! The way of one gated call: wait, take the approval, send, report.

use std::{future::poll_fn, iter, mem, sync::Arc, time::Duration};

use serde_json::{Value, value::to_raw_value};
use tokio::time::Instant;
use tower_classify::{BoxError, Failure};
use tower_idempotent::gate::{Consent, Handoff};
use tower_service::Service;
use tower_state_store::{Key, StoreError};

use crate::{
    Action, Approvals, Edit, Notice, OnEdit, Request, Risk, Status,
    action::Gated,
    lookup::Lookup,
    metric::{self, count},
    permit::Permit,
    proposal::{Proposal, excerpt},
    records::SubjectNote,
    refusal,
    ticket::Ticket,
    trail::Use,
    transition::CallEnd,
    wait::{Grant, Wait, WaitingFor},
};

type ApplyEdit<Req> = dyn Fn(&Req, Value) -> Result<Req, String> + Send + Sync;

pub(crate) struct Gate<Req> {
    pub(crate) approvals: Approvals,
    pub(crate) describe: Arc<dyn Fn(&Req) -> Action + Send + Sync>,
    pub(crate) apply_edit: Option<Arc<ApplyEdit<Req>>>,
    pub(crate) wait: Duration,
}

/// A call that may be sent, and the ready service to send it to.
struct Cleared<S, Req> {
    service: S,
    request: Req,
    permit: Permit,
    edit: Option<Edit>,
    /// Whether the edit changes more than the free text.
    is_other_action: bool,
}

/// A call with a reviewer's arguments, and its subject if it is gated.
struct Rewritten<Req> {
    request: Req,
    subject: Option<Key>,
}

impl<Req> Gate<Req> {
    pub(crate) async fn call<S>(
        &self,
        inner: S,
        request: Req,
        Gated { draft, hooks }: Gated,
        on_edit: impl OnEdit<S::Response>,
    ) -> Result<S::Response, Failure>
    where
        S: Service<Req, Error: Into<BoxError>> + Clone,
    {
        let lookup = Lookup {
            approvals: &self.approvals,
            proposal: draft.try_into()?,
            ledger: Handoff::current(),
            can_edit: self.apply_edit.is_some(),
            takes_other_words: self.apply_edit.is_some(),
            joined: None,
        };
        let mut wait = Wait {
            lookup,
            hooks,
            waiting_for: WaitingFor::Store,
            until: Instant::now() + self.wait,
        };
        let cleared = tower_deadline::within(self.clear(&mut wait, inner, request)).await;
        let Cleared {
            mut service,
            request,
            mut permit,
            edit,
            is_other_action,
        } = cleared
            .unwrap_or_else(|_| Err(wait.waiting_for.out_of_time()))
            .inspect_err(|failure| {
                count(&wait.lookup.proposal.tool, metric::of_refusal(failure));
            })?;
        let free_text = mem::take(&mut wait.lookup.proposal.free_text);
        let ledger = wait.lookup.ledger.take();
        drop(wait);

        permit.assume(CallEnd::Unknown);
        let response = service.call(request);
        let result = response.await.map_err(Failure::from_error);
        drop(service);
        // The ledger may have answered with an earlier call's result, which ran in its own words.
        let edit = edit.filter(|_| !ledger.as_ref().is_some_and(Handoff::met_original));
        let edit = match permit.describes_what_ran() {
            true => edit,
            false => (edit.filter(|_| is_other_action)).map(|edit| edit.without(&free_text)),
        };
        permit.note_failure(result.as_ref().err());
        permit.finish(CallEnd::of(&result)).await;
        match (result, edit) {
            (result, None) => result,
            (Err(failure), Some(edit)) => Err(refusal::with_edit(&failure, &edit)),
            (Ok(mut response), Some(edit)) => {
                on_edit.mark(&mut response, &edit);
                Ok(response)
            }
        }
    }

    async fn clear<S>(
        &self,
        wait: &mut Wait<'_>,
        inner: S,
        request: Req,
    ) -> Result<Cleared<S, Req>, Failure>
    where
        S: Service<Req, Error: Into<BoxError>> + Clone,
    {
        loop {
            let (approved, ticket, attempt) = match wait.granted().await? {
                Grant::Fresh(ticket) => (ticket.request.clone(), Some(*ticket), None),
                Grant::Recovery(cover) => (cover.request, cover.ticket, Some(cover.attempt)),
            };
            let lookup = &mut wait.lookup;
            if let Some(stricter) = self.stricter(&request, &lookup.proposal) {
                (lookup.proposal, lookup.joined) = (stricter.draft.try_into()?, None);
                wait.hooks = stricter.hooks;
                continue;
            }
            let rewritten = match self.rewrite(&request, &lookup.proposal, &approved) {
                Ok(rewritten) => rewritten,
                Err(_) if attempt.is_some() => return Err(refusal::in_doubt()),
                Err(_) if approved.id.key != lookup.proposal.key => {
                    (lookup.takes_other_words, lookup.joined) = (false, None);
                    continue;
                }
                Err(why) => {
                    let (over, notice) = (
                        ticket.map(|it| it.version),
                        Notice::EditRefused(excerpt(&why)),
                    );
                    let reopened = lookup
                        .open(over, Some(approved.id), Some(notice), None)
                        .await;
                    reopened.map_err(refusal::store_failed)?;
                    continue;
                }
            };

            // Readiness comes first, so that a call that never gets it leaves the approval alone.
            wait.waiting_for = WaitingFor::Service;
            let mut service = inner.clone();
            poll_fn(|cx| service.poll_ready(cx).map_err(Failure::from_ready_error)).await?;

            wait.waiting_for = WaitingFor::Store;
            let records = &self.approvals.records;
            let mut permit = Permit::new(
                records,
                approved.id,
                lookup.ledger.clone(),
                attempt.is_some(),
            );
            if let Some(ticket) = ticket.filter(|it| it.request.status != Status::Used) {
                let edited = rewritten.as_ref().and_then(|edited| edited.subject);
                if !self
                    .take(&mut permit, &ticket, edited)
                    .await
                    .map_err(refusal::store_failed)?
                {
                    continue;
                }
            }
            if tower_deadline::remaining() == Some(Duration::ZERO) {
                return Err(refusal::not_ready());
            }
            let is_other_action = rewritten
                .as_ref()
                .is_some_and(|it| it.subject != Some(lookup.proposal.subject));
            if let Some(ledger) = &lookup.ledger {
                // A person may have been shown the values of an attempt in doubt, and not the call's.
                let change = approved
                    .edit()
                    .or(is_other_action.then_some(&approved.arguments));
                let change = change.and_then(|change| to_raw_value(change).ok());
                ledger.give(Consent {
                    approval: approved.id.to_string(),
                    attempt,
                    change,
                });
            }
            let edit = Edit::of(&approved);
            let outcome = match (attempt, &edit) {
                (Some(_), _) => "recovery",
                (None, Some(_)) => "edited",
                (None, None) => "approved",
            };
            count(&lookup.proposal.tool, outcome);
            let rewording = rewritten.as_ref().and_then(|_| Edit::back_to(&approved));
            return Ok(Cleared {
                is_other_action,
                service,
                request: rewritten.map_or(request, |edited| edited.request),
                permit,
                edit: edit.or(rewording),
            });
        }
    }

    /// The call's action, if its risk has risen since it arrived.
    fn stricter(&self, request: &Req, proposal: &Proposal) -> Option<Box<Gated>> {
        if proposal.risk == Risk::Review {
            return None;
        }
        let now = (self.describe)(request).0;
        now.filter(|now| now.draft.risk > proposal.risk)
    }

    /// The call with the arguments that were approved, unless it already has them.
    fn rewrite(
        &self,
        request: &Req,
        proposal: &Proposal,
        approved: &Request,
    ) -> Result<Option<Rewritten<Req>>, String> {
        let approved = approved.approved_arguments();
        if proposal.has_arguments(approved) {
            return Ok(None);
        }
        let apply = self.apply_edit.as_ref().ok_or("this gate takes no edits")?;
        let request = apply(request, approved.clone())?;
        let edited = (self.describe)(&request)
            .0
            .map(|gated| Proposal::try_from(gated.draft))
            .transpose()
            .map_err(|failure| failure.message().to_owned())?;
        if edited
            .as_ref()
            .is_some_and(|edited| !proposal.has_scope(&edited.tool, &edited.run, &edited.caller))
        {
            return Err("an edit cannot change the tool, the run or the caller".into());
        }
        let subject = edited.map(|edited| edited.subject);
        Ok(Some(Rewritten { request, subject }))
    }

    /// Takes the approval, once it is in the history and its other wordings can find it.
    async fn take(
        &self,
        permit: &mut Permit,
        ticket: &Ticket,
        edited_subject: Option<Key>,
    ) -> Result<bool, StoreError> {
        let records = &self.approvals.records;
        records.publish(ticket).await?;
        let (note, ttl) = (
            SubjectNote::Latest(ticket.request.id),
            records.retention.taken(),
        );
        for subject in iter::once(ticket.subject).chain(edited_subject) {
            records.remember(subject, &note, ttl).await?;
        }
        records.note_use(ticket.request.id, Use::Taken).await;
        permit.take(ticket).await
    }
}

impl<Req> Clone for Gate<Req> {
    fn clone(&self) -> Self {
        Self {
            approvals: self.approvals.clone(),
            describe: self.describe.clone(),
            apply_edit: self.apply_edit.clone(),
            wait: self.wait,
        }
    }
}
