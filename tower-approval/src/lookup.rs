//! One look at the store on behalf of a call, and the writes that follow from it.

use std::time::{Duration, SystemTime};

use tower_classify::Failure;
use tower_state_store::{StoreError, Version};

use crate::{
    Approvals, Decision, Notice, Request, RequestId, Risk, Status,
    metric::count,
    proposal::Proposal,
    records::SubjectNote,
    refusal,
    ticket::Ticket,
    transition::{self, Arrival, Next},
    waiters::Twins,
};

/// What a look found.
pub(crate) enum Progress {
    /// Something has just changed: look again.
    Changed,
    Undecided(Request),
    /// An identical call holds the approval.
    Twin,
    /// An approval that nobody has taken.
    Approved(Ticket),
    /// An approval whose call has no known outcome, and which covers this repeat.
    Covered(Ticket),
    Refused(Failure),
}

pub(crate) struct Lookup<'a> {
    pub(crate) approvals: &'a Approvals,
    pub(crate) proposal: Proposal,
    /// Whether the gate can put other arguments in the call.
    pub(crate) can_edit: bool,
    /// Whether the call may share the request of another wording, and so run with its words.
    pub(crate) takes_other_words: bool,
    /// The request that the call has been waiting on.
    pub(crate) joined: Option<RequestId>,
}

impl Lookup<'_> {
    pub(crate) async fn look(&mut self, twins: &Twins) -> Result<Progress, StoreError> {
        let records = &self.approvals.records;
        let key = self.joined.map_or(self.proposal.key, |id| id.key);
        let own = records.ticket(key).await?;
        let seen = own.as_ref().map(|ticket| (&ticket.request, ticket.age));
        let step = transition::next(self.arrival(), seen);
        if let Next::Open(notice) = step {
            let _alone = twins.opening.lock().await;
            return self.consider_asking(own, notice).await;
        }
        let Some(ticket) = own else {
            return Ok(Progress::Refused(refusal::expired()));
        };
        self.joined = Some(ticket.request.id);
        if matches!(step, Next::AwaitDecision | Next::Take)
            && let Some(SubjectNote::Denied(denial)) = records.note(ticket.subject).await?
        {
            return self.close(ticket, denial).await;
        }
        Ok(match step {
            Next::AwaitDecision => Progress::Undecided(ticket.request),
            Next::AwaitTwin => Progress::Twin,
            Next::Take => Progress::Approved(ticket),
            Next::Recover => Progress::Covered(ticket),
            Next::Denied => {
                // The denial stands whether or not its copies can be written.
                let _ = records.publish(&ticket).await;
                Progress::Refused(refusal::denied(ticket.request.decision.as_ref()))
            }
            Next::Done => Progress::Refused(refusal::done(&ticket.request)),
            Next::InDoubt => Progress::Refused(refusal::in_doubt()),
            Next::Expired | Next::Open(_) => Progress::Refused(refusal::expired()),
        })
    }

    fn arrival(&self) -> Arrival {
        let retention = &self.approvals.records.retention;
        Arrival {
            joined: self.joined,
            safe_to_repeat: self.proposal.safe_to_repeat,
            memory: retention.memory(self.proposal.run.as_deref()),
        }
    }

    /// Opens a request, unless another wording of the action has one, or the answer.
    async fn consider_asking(
        &mut self,
        own: Option<Ticket>,
        mut notice: Option<Notice>,
    ) -> Result<Progress, StoreError> {
        let records = &self.approvals.records;
        let sibling = match records.note(self.proposal.subject).await? {
            Some(SubjectNote::Denied(denial)) => {
                return Ok(Progress::Refused(refusal::denied(Some(&denial))));
            }
            Some(SubjectNote::Latest(id)) if id.key != self.proposal.key => {
                records.current(id).await?
            }
            _ => None,
        };
        if let Some(sibling) = sibling {
            let mut arrival = self.arrival();
            // An approval covers only the words that were shown, so they must be put back.
            let approved = sibling.request.approved_arguments();
            arrival.safe_to_repeat &= sibling.request.risk >= self.proposal.risk
                && (self.can_edit || *approved == self.proposal.arguments);
            match transition::next(arrival, Some((&sibling.request, sibling.age))) {
                Next::Recover => return Ok(Progress::Covered(sibling)),
                Next::AwaitTwin | Next::InDoubt => {
                    return Ok(Progress::Refused(refusal::in_doubt()));
                }
                Next::Done => return Ok(Progress::Refused(refusal::done(&sibling.request))),
                Next::AwaitDecision | Next::Take if self.can_share(&sibling) => {
                    self.joined = Some(sibling.request.id);
                    return Ok(Progress::Changed);
                }
                _ if notice == Some(Notice::EarlierCallInDoubt) => {}
                Next::Open(warning) => notice = warning,
                _ if sibling.request.notice == Some(Notice::EarlierCallInDoubt) => {
                    notice = sibling.request.notice;
                }
                _ => {}
            }
        }
        self.open(own.map(|ticket| ticket.version), notice).await?;
        Ok(Progress::Changed)
    }

    fn can_share(&self, other: &Ticket) -> bool {
        self.takes_other_words
            && (other.subject, other.request.risk) == (self.proposal.subject, self.proposal.risk)
    }

    /// Puts a new request in the queue in place of the version `over`, unless a twin gets there first.
    pub(crate) async fn open(
        &mut self,
        over: Option<Version>,
        notice: Option<Notice>,
    ) -> Result<(), StoreError> {
        let (proposal, records) = (&self.proposal, &self.approvals.records);
        let (version, now) = (Version::fresh(), SystemTime::now());
        let request = Request {
            id: RequestId {
                key: proposal.key,
                round: version.0,
            },
            tool: proposal.tool.clone(),
            risk: proposal.risk,
            run: proposal.run.clone(),
            caller: proposal.caller.clone(),
            summary: proposal.summary.clone(),
            arguments: proposal.arguments.clone(),
            editable: self.can_edit && proposal.risk == Risk::Review,
            requested_at: now,
            expires_at: now + records.retention.request,
            notice,
            status: Status::Pending,
            decision: None,
        };
        let mut ticket = Ticket {
            request,
            subject: proposal.subject,
            version,
            age: Duration::ZERO,
            now,
        };
        if let Some(at) = records.write(&ticket, over).await? {
            ticket.stamp(at);
            let id = ticket.request.id;
            self.joined = Some(id);
            count(&proposal.tool, "requested");
            self.approvals.announce(ticket.request);
            if self.takes_other_words && proposal.has_free_text {
                // Without this note, the worst that happens is a second prompt.
                let (note, ttl) = (SubjectNote::Latest(id), records.retention.request);
                let _ = records.remember(proposal.subject, &note, ttl).await;
            }
        }
        Ok(())
    }

    /// Ends a request or its unused approval, because another wording of it was denied.
    async fn close(&self, ticket: Ticket, denial: Decision) -> Result<Progress, StoreError> {
        let failure = refusal::denied(Some(&denial));
        let mut closed = ticket.with_status(Status::Denied);
        closed.request.decision = Some(denial);
        let records = &self.approvals.records;
        if records
            .write(&closed, Some(ticket.version))
            .await?
            .is_none()
        {
            return Ok(Progress::Changed);
        }
        let _ = records.publish(&closed).await;
        Ok(Progress::Refused(failure))
    }
}
