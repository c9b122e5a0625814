//! One look at the store on behalf of a call, and the writes that follow from it.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use tower_classify::Failure;
use tower_idempotent::gate::{Handoff, Knowledge};
use tower_state_store::{StoreError, Version};

use crate::{
    Approvals, Decision, Notice, Request, RequestId, Risk, Status,
    cover::{Cover, named},
    metric::count,
    proposal::{Proposal, summary_of},
    records::SubjectNote,
    refusal,
    ticket::Ticket,
    transition::{self, Arrival, Next, Recorded},
    waiters::Twins,
};

/// What a look found.
pub(crate) enum Progress {
    /// Something has just changed: look again.
    Changed,
    Undecided(Request),
    /// An identical call holds the approval, or is running.
    Twin,
    /// An approval that nobody has taken.
    Approved(Ticket),
    /// An approval whose attempt is in doubt or did not happen, and which covers this repeat.
    Covered(Box<Cover>),
    Refused(Failure),
}

pub(crate) struct Lookup<'a> {
    pub(crate) approvals: &'a Approvals,
    pub(crate) proposal: Proposal,
    /// The way to the ledger, if the gate lies between its layers.
    pub(crate) ledger: Option<Handoff>,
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
        // The ticket comes first. The ledger then knows of every call that it says was sent.
        let own = records.ticket(key).await?;
        let knowledge = match &self.ledger {
            Some(ledger) => Some(ledger.ask().await.map_err(StoreError::backend)?),
            None => None,
        };
        let (recorded, words) = match &knowledge {
            None => (Recorded::NoLedger, None),
            Some(Knowledge::Answered) => return Ok(Progress::Refused(refusal::in_doubt())),
            Some(Knowledge::Running) => return Ok(Progress::Twin),
            Some(Knowledge::Nothing(kept)) => (Recorded::Nothing(*kept), None),
            Some(Knowledge::DoneBefore(attempt)) => (Recorded::DoneBefore(named(attempt)), None),
            Some(Knowledge::MaybeBefore(attempt)) => (Recorded::MaybeBefore(named(attempt)), None),
            Some(Knowledge::NotDone(attempt)) => match self.given_back(attempt).await? {
                Some(cover) => return Ok(Progress::Covered(Box::new(cover))),
                None => (Recorded::NotDone, None),
            },
            Some(Knowledge::InDoubt(attempt)) => {
                match self.cover_of_doubt(attempt, own.as_ref()).await? {
                    // A resend may be the first request to arrive.
                    Ok(cover) => {
                        return Ok(match self.denial().await? {
                            Some(denial) => Progress::Refused(refusal::denied(Some(&denial))),
                            None => Progress::Covered(Box::new(cover)),
                        });
                    }
                    Err(words) => (Recorded::InDoubt, words),
                }
            }
        };
        let recorded = self.recorded_for(own.as_ref(), recorded).await?;
        let next = match transition::next(self.arrival(recorded), own.as_ref()) {
            Next::Take if own.as_ref().is_some_and(|it| !allows(it, words.as_ref())) => {
                Next::Open(Some(Notice::EarlierCallInDoubt))
            }
            next => next,
        };
        if let Next::Open(notice) = next {
            if self
                .joined
                .take()
                .is_some_and(|id| id.key != self.proposal.key)
            {
                return Ok(Progress::Changed);
            }
            let _alone = twins.opening.lock().await;
            return self.consider_asking(own, recorded, notice, words).await;
        }
        let Some(ticket) = own else {
            return Ok(Progress::Refused(refusal::expired()));
        };
        self.joined = Some(ticket.request.id);
        if matches!(next, Next::AwaitDecision | Next::Take)
            && let Some(denial) = self.denial().await?
        {
            return self.close(ticket, denial).await;
        }
        Ok(match next {
            Next::AwaitDecision
                if recorded == Recorded::InDoubt && ticket.request.notice.is_none() =>
            {
                let mut warned = ticket.with_status(Status::Pending);
                warned.request.notice = Some(Notice::EarlierCallInDoubt);
                records.write(&warned, Some(ticket.version)).await?;
                Progress::Changed
            }
            Next::AwaitDecision => Progress::Undecided(ticket.request),
            Next::AwaitTwin => Progress::Twin,
            Next::Take => Progress::Approved(ticket),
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

    fn arrival(&self, recorded: Recorded) -> Arrival {
        let retention = &self.approvals.records.retention;
        Arrival {
            joined: self.joined,
            safe_to_repeat: self.proposal.safe_to_repeat,
            recorded,
            memory: retention.memory(self.proposal.run.as_deref()),
        }
    }

    /// A person's refusal of this call in any wording, or of one that is alike.
    pub(crate) async fn denial(&self) -> Result<Option<Decision>, StoreError> {
        let mut subjects: Vec<_> = self
            .proposal
            .subjects()
            .chain(self.proposal.alike.iter().copied())
            .collect();
        subjects.sort_unstable();
        subjects.dedup();
        for subject in subjects {
            if let Some(SubjectNote::Denied(denial)) = self.approvals.records.note(subject).await? {
                return Ok(Some(denial));
            }
        }
        Ok(None)
    }

    /// The latest request for any wording of the call.
    pub(crate) async fn latest(&self) -> Result<Option<RequestId>, StoreError> {
        for subject in self.proposal.subjects() {
            if let Some(SubjectNote::Latest(id)) = self.approvals.records.note(subject).await? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Opens a request, unless another wording of the action has one, or the answer.
    async fn consider_asking(
        &mut self,
        own: Option<Ticket>,
        recorded: Recorded,
        mut notice: Option<Notice>,
        words: Option<Value>,
    ) -> Result<Progress, StoreError> {
        let records = &self.approvals.records;
        if let Some(denial) = self.denial().await? {
            return Ok(Progress::Refused(refusal::denied(Some(&denial))));
        }
        let latest = self.latest().await?;
        if let Some(id) = latest.filter(|id| id.key != self.proposal.key)
            && let Some(sibling) = records.current(id).await?
        {
            let recorded = self.recorded_for(Some(&sibling), recorded).await?;
            match transition::next(self.arrival(recorded), Some(&sibling)) {
                Next::AwaitTwin if recorded != Recorded::NoLedger => return Ok(Progress::Twin),
                Next::AwaitTwin | Next::InDoubt => {
                    return Ok(Progress::Refused(refusal::in_doubt()));
                }
                Next::Done => return Ok(Progress::Refused(refusal::done(&sibling.request))),
                Next::AwaitDecision | Next::Take
                    if self.can_share(&sibling) && allows(&sibling, words.as_ref()) =>
                {
                    self.joined = Some(id);
                    return Ok(Progress::Changed);
                }
                _ if notice == Some(Notice::EarlierCallInDoubt) => {}
                Next::Open(warning) => notice = warning,
                _ if sibling.request.notice == Some(Notice::EarlierCallInDoubt) => {
                    notice = sibling.request.notice
                }
                _ => {}
            }
        }
        self.open(own.map(|ticket| ticket.version), latest, notice, words)
            .await?;
        Ok(Progress::Changed)
    }

    fn can_share(&self, other: &Ticket) -> bool {
        self.takes_other_words
            && other.request.risk == self.proposal.risk
            && self
                .proposal
                .subjects()
                .any(|subject| subject == other.subject)
    }

    /// Puts a new request in the queue in place of the version `over`, unless a twin gets there first.
    ///
    /// `latest` is the last request that was seen for any wording. `words` are arguments that cannot
    /// be changed, to show in place of the call's.
    pub(crate) async fn open(
        &mut self,
        over: Option<Version>,
        latest: Option<RequestId>,
        notice: Option<Notice>,
        words: Option<Value>,
    ) -> Result<(), StoreError> {
        let (proposal, records) = (&self.proposal, &self.approvals.records);
        let notice = match (notice, &self.ledger) {
            (None | Some(Notice::EarlierCallDone), Some(ledger))
                if ledger
                    .is_in_doubt_anywhere()
                    .await
                    .map_err(StoreError::backend)? =>
            {
                Some(Notice::EarlierCallInDoubt)
            }
            (notice, _) => notice,
        };
        let (version, now) = (Version::fresh(), SystemTime::now());
        let id = RequestId {
            key: proposal.key,
            round: version.0,
        };
        let editable = self.can_edit && proposal.risk == Risk::Review && words.is_none();
        let request = Request {
            id,
            tool: proposal.tool.clone(),
            risk: proposal.risk,
            run: proposal.run.clone(),
            caller: proposal.caller.clone(),
            summary: words
                .as_ref()
                .map_or_else(|| proposal.summary.clone(), summary_of),
            editable,
            arguments: words.unwrap_or_else(|| proposal.arguments.clone()),
            requested_at: now,
            expires_at: now + records.retention.request,
            notice,
            status: Status::Pending,
            decision: None,
            action: Some(proposal.action),
            record: self.ledger.as_ref().map(Handoff::record_id),
            schema: (proposal.schema.as_deref().filter(|_| editable)).map(Into::into),
        };
        let mut ticket = Ticket {
            request,
            subject: proposal.subject,
            alike: proposal.alike.first().copied(),
            version,
            age: Duration::ZERO,
            now,
        };
        let Some(at) = records.write_opened(&ticket, over).await? else {
            return Ok(());
        };
        // If this fails, the worst that happens is a second prompt.
        if self.takes_other_words
            && let Ok(Some(leader)) = records.lead(proposal.subject, id, latest).await
            && let Ok(Some(leader)) = records.current(leader).await
            && self.can_share(&leader)
            && let Ok(true) = records.remove(&ticket).await
        {
            self.joined = Some(leader.request.id);
            return Ok(());
        }
        ticket.stamp(at);
        self.joined = Some(id);
        count(&proposal.tool, "requested");
        self.approvals.announce(ticket.request.clone());
        records.index(&ticket.request).await;
        Ok(())
    }

    /// Ends a request or its unused approval, because another wording of it was denied.
    async fn close(&self, ticket: Ticket, denial: Decision) -> Result<Progress, StoreError> {
        let failure = refusal::denied(Some(&denial));
        let mut closed = ticket.with_status(Status::Denied);
        (closed.request.decision, closed.request.schema) = (Some(denial), None);
        let records = &self.approvals.records;
        if records
            .write_decided(&closed, ticket.version)
            .await?
            .is_none()
        {
            return Ok(Progress::Changed);
        }
        let _ = records.publish(&closed).await;
        Ok(Progress::Refused(failure))
    }
}

/// Whether the request is of any use, where only these `words` can be sent.
fn allows(ticket: &Ticket, words: Option<&Value>) -> bool {
    words.is_none_or(|words| words == ticket.request.approved_arguments())
}
