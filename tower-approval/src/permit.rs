use std::time::Duration;

use tokio::runtime::Handle;
use tower_state_store::{StoreError, Version};

use crate::{
    RequestId, Status,
    records::Records,
    ticket::Ticket,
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
    taking: Option<Taking>,
    outcome: CallEnd,
}

/// The versions before and after the write that takes an approval.
#[derive(Clone, Copy)]
struct Taking {
    from: Version,
    to: Version,
}

impl Permit {
    /// Takes the approval, unless its record has changed since it was read.
    pub(crate) async fn take(
        records: &Records,
        approved: &Ticket,
    ) -> Result<Option<Self>, StoreError> {
        let running = approved.with_status(Status::Running);
        let (from, to) = (approved.version, running.version);
        // Made first, so that the approval is given back if the write's answer never comes.
        let mut permit = Self::new(records, approved, Some(Taking { from, to }));
        if records.write(&running, Some(from)).await?.is_none() {
            permit.0 = None;
            return Ok(None);
        }
        Ok(Some(permit))
    }

    /// For a repeat that runs under the approval that an earlier call took.
    pub(crate) fn to_recover(records: &Records, taken: &Ticket) -> Self {
        Self::new(records, taken, None)
    }

    fn new(records: &Records, ticket: &Ticket, taking: Option<Taking>) -> Self {
        Self(Some(Report {
            records: records.clone(),
            id: ticket.request.id,
            taking,
            outcome: CallEnd::NotRun,
        }))
    }

    /// Sets what is recorded if the permit is dropped from here on.
    pub(crate) fn assume(&mut self, outcome: CallEnd) {
        if let Some(report) = &mut self.0 {
            report.outcome = outcome;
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
    async fn write(&self) -> Result<(), StoreError> {
        while let Some(ticket) = self.records.current(self.id).await? {
            let status = match self.taking {
                // The taking write may still be on its way. A new version makes it miss.
                Some(taking) if ticket.version == taking.from => Some(Status::Approved),
                taking => {
                    let holds_it = taking.is_some_and(|taking| ticket.version == taking.to);
                    transition::settle(ticket.request.status, self.outcome, holds_it)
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
