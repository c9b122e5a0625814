use std::time::Duration;

use futures_util::future::join;
use tokio::runtime::Handle;
use tower_classify::{Code, Failure};
use tower_idempotent::gate::Handoff;
use tower_state_store::{StoreError, Version};

use crate::{
    RequestId, Status,
    records::Records,
    ticket::Ticket,
    trail::Use,
    transition::{self, CallEnd},
};

/// How long a result waits for its outcome to be written, before that goes on in the background.
const WRITE_TIME: Duration = Duration::from_secs(2);
const RETRY_PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(2),
    Duration::from_secs(30),
];

/// The right to send one call. Records the call's outcome, however it ends.
pub(crate) struct Permit(Option<Report>);

struct Report {
    records: Records,
    id: RequestId,
    ledger: Option<Handoff>,
    /// Whether an earlier attempt has the approval, so that only the ledger can give it back.
    is_recovery: bool,
    taking: Option<Taking>,
    outcome: CallEnd,
    failure: Option<Code>,
}

/// The versions before and after the write that takes an approval.
#[derive(Clone, Copy)]
struct Taking {
    from: Version,
    to: Version,
}

impl Permit {
    pub(crate) fn new(
        records: &Records,
        id: RequestId,
        ledger: Option<Handoff>,
        is_recovery: bool,
    ) -> Self {
        Self(Some(Report {
            records: records.clone(),
            id,
            ledger,
            is_recovery,
            taking: None,
            outcome: CallEnd::NotRun,
            failure: None,
        }))
    }

    /// Takes the approval, unless its record has changed since it was read. A recovery takes it too,
    /// so that the call before it can no longer give it back.
    pub(crate) async fn take(&mut self, approved: &Ticket) -> Result<bool, StoreError> {
        let Some(report) = &mut self.0 else {
            return Ok(false);
        };
        let running = approved.with_status(Status::Running);
        let (from, to) = (approved.version, running.version);
        // Noted first, so that the approval is given back if the write's answer never comes.
        report.taking = Some(Taking { from, to });
        if report.records.write(&running, Some(from)).await?.is_none() {
            self.0 = None;
        }
        Ok(self.0.is_some())
    }

    /// Whether the approved arguments are those of the request that the call's outcome is about.
    pub(crate) fn describes_what_ran(&self) -> bool {
        self.0.as_ref().is_some_and(|report| {
            let met_another = report
                .ledger
                .as_ref()
                .is_some_and(Handoff::met_another_attempt);
            report.is_recovery && !met_another || !report.was_held_back()
        })
    }

    /// Sets what is recorded if the permit is dropped from here on.
    pub(crate) fn assume(&mut self, outcome: CallEnd) {
        if let Some(report) = &mut self.0 {
            report.outcome = outcome;
        }
    }

    /// Keeps the call's failure, if any, for the history.
    pub(crate) fn note_failure(&mut self, failure: Option<&Failure>) {
        if let Some(report) = &mut self.0 {
            report.failure = failure.map(Failure::code);
        }
    }

    /// Records the outcome. The call's result stands even if the store fails.
    pub(crate) async fn finish(mut self, outcome: CallEnd) {
        self.assume(outcome);
        let Some(report) = &self.0 else { return };
        let write = tower_deadline::within(tokio::time::timeout(WRITE_TIME, report.write()));
        if matches!(write.await, Ok(Ok(Ok(())))) {
            self.0 = None;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // With no runtime the record stays "running", which is how a crash leaves it.
        if let (Some(report), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(report.write_with_retries());
        }
    }
}

impl Report {
    /// Whether the ledger's claim saw the call and sent nothing for it.
    fn was_held_back(&self) -> bool {
        self.ledger
            .as_ref()
            .is_some_and(|ledger| ledger.was_sent() == Some(false))
    }

    fn end(&self) -> CallEnd {
        match self.outcome {
            CallEnd::Done => CallEnd::Done,
            _ if self.is_recovery => CallEnd::Unknown,
            _ if self.was_held_back() => CallEnd::NotRun,
            end => end,
        }
    }

    async fn write(&self) -> Result<(), StoreError> {
        let used = match self.end() {
            CallEnd::Done if self.was_held_back() && !self.is_recovery => Use::Replayed,
            CallEnd::Done => Use::Done,
            CallEnd::Unknown => Use::Unknown,
            CallEnd::NotRun => Use::NotRun(self.failure.map(|code| code.as_str().into())),
        };
        let noted = self.records.note_use(self.id, used);
        join(self.settle(), noted).await.0
    }

    async fn settle(&self) -> Result<(), StoreError> {
        while let Some(ticket) = self.records.current(self.id).await? {
            let status = match self.taking {
                // The taking write may still be on its way. A new version makes it miss.
                Some(taking) if ticket.version == taking.from => Some(ticket.request.status),
                taking => {
                    let holds_it = taking.is_some_and(|taking| ticket.version == taking.to);
                    transition::settle(ticket.request.status, self.end(), holds_it)
                }
            };
            let Some(status) = status else { break };
            let settled = ticket.with_status(status);
            let written = self.records.write(&settled, Some(ticket.version)).await?;
            if written.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn write_with_retries(self) {
        let mut pauses = RETRY_PAUSES.into_iter();
        while let Err(error) = self.write().await {
            let Some(pause) = pauses.next() else {
                tracing::warn!(id = %self.id, %error, "an approved call's outcome was not recorded");
                return;
            };
            tokio::time::sleep(pause).await;
        }
    }
}
