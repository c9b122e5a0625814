//! A call's wait for an approval.

use std::{future::pending, pin::pin, time::Duration};

use futures_util::future::{BoxFuture, Either, select};
use tokio::time::{Instant, timeout_at};
use tower_classify::Failure;

use crate::{
    Answer, ApprovalError, RequestId, Verdict,
    action::Hooks,
    cover::Cover,
    lookup::{Lookup, Progress},
    refusal,
    ticket::Ticket,
};

/// Changes made by other processes are found by polling, less often as the wait grows.
const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// The least time that a person gets for a question that is in front of them.
const TIME_TO_ANSWER: Duration = Duration::from_mins(5);

pub(crate) enum Grant {
    /// The approval is there to be taken.
    Fresh(Box<Ticket>),
    /// An earlier call took it, and it covers this repeat.
    Recovery(Box<Cover>),
}

/// What the call is waiting for.
#[derive(Clone, Copy)]
pub(crate) enum WaitingFor {
    Store,
    Person(RequestId),
    Twin,
    Service,
}

impl WaitingFor {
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

pub(crate) struct Wait<'a> {
    pub(crate) lookup: Lookup<'a>,
    pub(crate) hooks: Hooks,
    pub(crate) waiting_for: WaitingFor,
    pub(crate) until: Instant,
}

type Question = BoxFuture<'static, (RequestId, Result<Answer, Failure>)>;

impl Wait<'_> {
    pub(crate) async fn granted(&mut self) -> Result<Grant, Failure> {
        let approvals = self.lookup.approvals;
        let twins = approvals
            .records
            .waiters
            .enter(self.lookup.proposal.subject);
        let (mut turn, mut waiting) = (None, None);
        let mut question: Question = Box::pin(pending());
        let mut pause = FIRST_POLL;
        loop {
            // Both come before the look, so that neither a change nor a twin's answer is missed.
            let changed = pin!(twins.changed.notified());
            if turn.is_none() && self.hooks.approver.is_some() {
                turn = twins.asking.clone().try_lock_owned().ok();
            }
            match self.lookup.look(&twins).await {
                // The request stands, and the next look may get through.
                Err(_) if matches!(self.waiting_for, WaitingFor::Person(_) | WaitingFor::Twin) => {}
                Err(error) => return Err(refusal::store_failed(error)),
                Ok(Progress::Changed) => continue,
                Ok(Progress::Refused(failure)) => return Err(failure),
                Ok(Progress::Approved(ticket)) => return Ok(Grant::Fresh(ticket.into())),
                Ok(Progress::Covered(cover)) => return Ok(Grant::Recovery(cover)),
                Ok(Progress::Twin) => (self.waiting_for, waiting) = (WaitingFor::Twin, None),
                Ok(Progress::Undecided(request)) => {
                    let id = request.id;
                    if let Some(by) = &approvals.grantor {
                        accepted(approvals.decide(id, by, Verdict::Approved).await)?;
                        continue;
                    }
                    self.waiting_for = WaitingFor::Person(id);
                    if waiting.is_none() {
                        waiting = self.hooks.while_waiting.as_mut().map(|begin| begin());
                    }
                    if let Some(ask) = self.hooks.approver.take_if(|_| turn.is_some()) {
                        self.until = self.until.max(Instant::now() + TIME_TO_ANSWER);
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
                return Err(self.waiting_for.out_of_time());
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
