//! Contending for an action.

use std::pin::pin;

use tower_classify::{Code, Failure};
use tower_state_store::{Record, Version, Written, records::MAX_RACES};

use super::{Claim, Found, Ledger, Target};
use crate::{
    LedgerError,
    body::{Body, Json, unix_millis},
    gate::Consent,
    transition::Status,
};

/// How a call's try for an action ended.
pub(crate) enum Entered<'a> {
    Claimed(Claim<'a>),
    /// The record that forbids it.
    Met(Found),
}

impl Ledger {
    /// Claims the action, or gives the record that forbids it.
    pub(crate) async fn enter(
        &self,
        target: &Target,
        request: Option<Json>,
        consent: Option<&Consent>,
    ) -> Result<Entered<'_>, Failure> {
        let entered = pin!(async {
            let Some(entered) = self.contend(target, request, consent).await? else {
                return Ok(None);
            };
            match &target.original {
                Some(original) => Box::pin(self.point(original, target, entered))
                    .await
                    .map(Some),
                None => Ok(Some(entered)),
            }
        });
        self.in_time(entered).await?.ok_or_else(|| {
            let message =
                "the approval was for an attempt that has ended, so a person must be asked again";
            Failure::new(Code::ApprovalUnavailable, message).never_sent()
        })
    }

    /// `None` if `consent` is for another attempt.
    async fn contend(
        &self,
        target: &Target,
        request: Option<Json>,
        consent: Option<&Consent>,
    ) -> Result<Option<Entered<'_>>, LedgerError> {
        let first = Version::fresh();
        let mut body = Body::new(Status::Running, target.action.clone(), first.0);
        (body.request, body.marks) = (request, target.marks.clone());
        body.approval = consent.map(|consent| consent.approval.clone());
        let mut claim = Claim::new(self, target.key, first, Box::new(body), false);
        let only_after = consent.and_then(|consent| consent.attempt);
        let mut held: Option<Box<Record>> = None;
        for _ in 0..MAX_RACES {
            let mut over = held.as_ref().map(|it| (it.entry.version, it.read_at));
            let mut found = match &held {
                _ if only_after.is_some() || target.has_other_keys() => {
                    Box::pin(self.look(target, None)).await?
                }
                Some(record) => {
                    let found = self.interpret(target, record).await?;
                    target.has_looked();
                    found
                }
                None => None,
            };
            if let Some(mut found) = found.take_if(|found| found.stands()) {
                if self.rely_on(&mut found, target).await? {
                    return Ok(Some(Entered::Met(found)));
                }
                held = self.fetch(target.key).await?.map(Box::new);
                continue;
            }
            // An approval passes from an attempt that did not happen to this one in one write, so under
            // that attempt's key. Left there, the attempt would give the approval back again.
            let had_approval = |found: &Found| match only_after {
                Some(attempt) => found.body.attempt == attempt,
                None => consent.is_some() && found.body.approval == claim.body.approval,
            };
            let failed = found.filter(|it| it.body.state == Status::NotDone && had_approval(it));
            match failed.and_then(|found| Some((target.action_under(found.key)?, found))) {
                Some((action, found)) => {
                    (claim.fence.key, claim.body.action) = (found.key, action);
                    over = Some((found.version, found.read_at));
                }
                None if only_after.is_some() => return Ok(None),
                None => {}
            }
            claim.body.began_ms = over.map(|(_, now)| unix_millis(now));
            match claim.offer(over.map(|(version, _)| version)).await? {
                Written::Stored { .. } => return Ok(Some(Entered::Claimed(claim))),
                Written::Refused(record) => held = record,
            }
        }
        Err(LedgerError::Changed)
    }

    /// Claims an action in doubt, to send it again with its key. Gives `None` if the record has
    /// changed since it was read.
    pub(crate) async fn take_over(&self, found: Found) -> Result<Option<Claim<'_>>, LedgerError> {
        let mut body = found.body;
        (body.state, body.spell) = (Status::Running, None);
        body.resent_ms = Some(unix_millis(found.read_at));
        body.action_mut().lease_ms = self.lease_ms();
        let mut claim = Claim::new(self, found.key, Version::fresh(), body, true);
        let written = self.in_time(claim.offer(Some(found.version))).await?;
        Ok(matches!(written, Written::Stored { .. }).then_some(claim))
    }
}
