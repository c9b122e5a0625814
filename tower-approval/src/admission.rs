//! A call's wait for an approval.

use std::{future::pending, pin::pin, time::Duration};

use futures_util::future::{BoxFuture, Either, select};
use tokio::time::{Instant, timeout_at};
use tower_classify::Failure;

use crate::{
    Answer, ApprovalError, RequestId, Verdict,
    action::Hooks,
    lookup::{Found, Lookup},
    refusal,
    ticket::Ticket,
};

/// Changes made by other processes are found by polling, less often as the wait grows.
const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

pub(crate) enum Grant {
    /// The approval is there to be taken.
    Fresh(Ticket),
    /// An earlier call took it, and it covers this repeat.
    Recovery(Ticket),
}

/// What the call is waiting for.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Store,
    Person(RequestId),
    Twin,
    Service,
}

impl Stage {
    /// The failure of a call whose time runs out here.
    pub(crate) fn out_of_time(self) -> Failure {
        match self {
            Self::Store => refusal::store_silent(),
            Self::Person(id) => refusal::pending(id),
            Self::Twin => refusal::in_doubt(),
            Self::Service => refusal::not_ready(),
        }
    }
}

pub(crate) struct Admission<'a> {
    pub(crate) lookup: Lookup<'a>,
    pub(crate) hooks: Hooks,
    pub(crate) stage: Stage,
    pub(crate) until: Instant,
}

type Question = BoxFuture<'static, (RequestId, Result<Answer, Failure>)>;

impl Admission<'_> {
    pub(crate) async fn granted(&mut self) -> Result<Grant, Failure> {
        let approvals = self.lookup.approvals;
        let room = approvals
            .records
            .waiters
            .enter(self.lookup.proposal.subject);
        let (mut turn, mut waiting) = (None, None);
        let mut question: Question = Box::pin(pending());
        let mut pause = FIRST_POLL;
        loop {
            // Both come before the look, so that neither a change nor a twin's answer is missed.
            let changed = pin!(room.changed.notified());
            if turn.is_none() && self.hooks.approver.is_some() {
                turn = room.asking.clone().try_lock_owned().ok();
            }
            match self.lookup.look(&room).await {
                // The request stands, and the next look may get through.
                Err(_) if matches!(self.stage, Stage::Person(_) | Stage::Twin) => {}
                Err(error) => return Err(refusal::store_failed(error)),
                Ok(Found::Changed) => continue,
                Ok(Found::Refused(failure)) => return Err(failure),
                Ok(Found::Approved(ticket)) => return Ok(Grant::Fresh(ticket)),
                Ok(Found::Covered(ticket)) => return Ok(Grant::Recovery(ticket)),
                Ok(Found::Twin) => (self.stage, waiting) = (Stage::Twin, None),
                Ok(Found::Undecided(request)) => {
                    let id = request.id;
                    if let Some(by) = &approvals.grantor {
                        accepted(approvals.decide(id, by, Verdict::Approved).await)?;
                        continue;
                    }
                    self.stage = Stage::Person(id);
                    if waiting.is_none() {
                        waiting = self.hooks.while_waiting.as_mut().map(|begin| begin());
                    }
                    if let Some(ask) = self.hooks.approver.take_if(|_| turn.is_some()) {
                        question = Box::pin(async move { (id, ask(request).await) });
                    }
                }
            }

            let now = Instant::now();
            let event = select(&mut question, changed);
            let answer = match timeout_at(self.until.min(now + pause), event).await {
                Ok(Either::Left((answer, _))) => Some(answer),
                _ => None,
            };
            if let Some((id, answer)) = answer {
                question = Box::pin(pending());
                accepted(match answer.map_err(refusal::approver_failed)? {
                    Answer::Yes { by } => approvals.approve(id, by).await,
                    Answer::No { by, reason } => approvals.deny(id, by, reason).await,
                })?;
            } else if now >= self.until || self.hooks.is_withdrawn.as_ref().is_some_and(|it| it()) {
                return Err(self.stage.out_of_time());
            }
            pause = SLOWEST_POLL.min(2 * pause);
        }
    }
}

/// A decision that lost to another, or came too late, is no fault: the next look shows what holds.
fn accepted(decided: Result<(), ApprovalError>) -> Result<(), Failure> {
    match decided {
        Err(ApprovalError::Store(error)) => Err(refusal::store_failed(error)),
        _ => Ok(()),
    }
}
