//! Learning that a request opened or was decided, or a doubt opened or ended, in whatever process.

use std::time::Duration;

use tokio::time::Instant;
use tower_approval::{ApprovalError, Approvals, Request, RequestId};
use tower_classify::{BoxError, Fingerprint};
use tower_idempotent::{ActionRecord, Ledger, LedgerError, Status};
use tower_state_store::{
    StoreError,
    events::{Event, EventKind, Queue, Queued},
};

use crate::Harness;

/// How often a subscription is renewed.
const RENEWAL: Duration = Duration::from_mins(10);
/// How long after its event a change may still be on its way to the store.
const GRACE: Duration = Duration::from_mins(10);

/// The events for one subscriber, each at least once. Inboxes with one name share their events.
///
/// An event is kept until it is [finished](Queue::finish), or for seven days. While there is none,
/// a [look](Self::due) is one empty listing.
#[derive(Debug)]
pub struct Inbox {
    queue: Queue,
    kinds: Vec<EventKind>,
    approvals: Approvals,
    ledger: Ledger,
    renewed: Option<Instant>,
}

/// An event that has come true, with what it is about.
#[derive(Debug)]
pub struct Confirmed {
    /// The event.
    pub queued: Queued,
    /// The request as it now stands, if the event is about one.
    pub request: Option<Request>,
    /// The record of the attempt that was in doubt, unless that has gone.
    pub record: Option<ActionRecord>,
}

impl Harness {
    /// The inbox of the subscriber `name`.
    #[doc(hidden)]
    pub fn inbox(&self, name: &str, kinds: &[EventKind]) -> Inbox {
        let number = Fingerprint::of(name).expect("text has a fingerprint");
        Inbox {
            queue: Queue::new(self.ledger().shared_store().clone(), number.to_u64()),
            kinds: kinds.to_vec(),
            approvals: self.shared.approvals.clone(),
            ledger: self.ledger().clone(),
            renewed: None,
        }
    }
}

impl Inbox {
    /// Where events are finished or put off.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Has every process queue events from now on. Says whether some may have been missed, since the
    /// subscriber is new or has been away for seven days. It costs nothing if it was done lately.
    pub async fn subscribe(&mut self) -> Result<bool, StoreError> {
        if self.renewed.is_some_and(|at| at.elapsed() < RENEWAL) {
            return Ok(false);
        }
        let is_new = self.queue.subscribe(&self.kinds).await?;
        self.renewed = Some(Instant::now());
        Ok(is_new)
    }

    /// Up to `limit` events that have come true and are not put off, oldest first. It also
    /// [subscribes](Self::subscribe).
    pub async fn due(&mut self, limit: usize) -> Result<Vec<Confirmed>, BoxError> {
        self.subscribe().await?;
        let (mut confirmed, mut after) = (Vec::new(), None);
        loop {
            let (page, next) = self.queue.due(after, limit).await?;
            for queued in page {
                confirmed.extend(self.confirm(queued).await?);
                if confirmed.len() == limit {
                    return Ok(confirmed);
                }
            }
            after = next;
            if after.is_none() {
                return Ok(confirmed);
            }
        }
    }

    async fn confirm(&self, queued: Queued) -> Result<Option<Confirmed>, BoxError> {
        let (event, mut request, mut record) = (&queued.event, None, None);
        let is_true = match event.kind {
            kind if !self.kinds.contains(&kind) => false,
            EventKind::RequestOpened | EventKind::RequestDecided => {
                request = self.request(event).await?;
                let is_opening = event.kind == EventKind::RequestOpened;
                (request.as_ref()).is_some_and(|it| is_opening || it.decision.is_some())
            }
            // An owner that announces a doubt and fails to record it leaves one all the same.
            kind => {
                record = self.record(event).await?;
                let status = record.as_ref().map(ActionRecord::status);
                kind == EventKind::DoubtOpened
                    || !matches!(status, Some(Status::Running | Status::InDoubt))
            }
        };
        if !is_true && queued.quiet > GRACE {
            tracing::debug!(kind = ?event.kind, id = event.id, "an event never came true");
            self.queue.discard(&queued).await?;
        }
        Ok(is_true.then_some(Confirmed {
            queued,
            request,
            record,
        }))
    }

    // A damaged record counts as absent, here and below, so that it holds up no other event.
    async fn request(&self, event: &Event) -> Result<Option<Request>, StoreError> {
        let Ok(id) = event.id.parse::<RequestId>() else {
            return Ok(None);
        };
        match self.approvals.get(id).await {
            Err(ApprovalError::Store(StoreError::Unreadable(_))) => Ok(None),
            Err(ApprovalError::Store(error)) => Err(error),
            found => Ok(found.ok()),
        }
    }

    async fn record(&self, event: &Event) -> Result<Option<ActionRecord>, StoreError> {
        let record = match self.ledger.get(&event.id).await {
            Err(LedgerError::Store(error)) => return Err(error),
            found => found.ok().flatten(),
        };
        Ok(record.filter(|it| Some(it.downstream_key().to_string()) == event.downstream_key))
    }
}
