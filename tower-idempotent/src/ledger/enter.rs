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
            let found = match &held {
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
            match (found, only_after) {
                (Some(mut found), _) if found.stands() => {
                    match self.rely_on(&mut found, target).await? {
                        true => return Ok(Some(Entered::Met(found))),
                        false => {
                            held = self.fetch(target.key).await?.map(Box::new);
                            continue;
                        }
                    }
                }
                (Some(found), Some(attempt))
                    if (found.body.attempt, found.body.state) == (attempt, Status::NotDone) =>
                {
                    // The approval passes from that attempt to this in one write, so under its key.
                    let Some(action) = target.action_under(found.key) else {
                        return Ok(None);
                    };
                    (claim.fence.key, claim.body.action) = (found.key, action);
                    over = Some((found.version, found.read_at));
                }
                (_, Some(_)) => return Ok(None),
                // Left under another recipe's key, that attempt would give the approval back again.
                (Some(found), None)
                    if found.body.state == Status::NotDone
                        && consent.is_some()
                        && found.body.approval == claim.body.approval =>
                {
                    if let Some(action) = target.action_under(found.key) {
                        (claim.fence.key, claim.body.action) = (found.key, action);
                        over = Some((found.version, found.read_at));
                    }
                }
                (_, None) => {}
            }
            if let Some(record) = held.as_ref().filter(|_| target.action.edit.is_some()) {
                claim.body.displaced = self.decode(record)?.body.into_displaced();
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
        body.action_mut().lease_ms = self.lease_ms();
        let mut claim = Claim::new(self, found.key, Version::fresh(), body, true);
        let written = self.in_time(claim.offer(Some(found.version))).await?;
        Ok(matches!(written, Written::Stored { .. }).then_some(claim))
    }
}
