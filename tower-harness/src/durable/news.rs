//! Waking the runs whose approval was decided or whose doubt ended.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::timeout;
use tower_classify::BoxError;
use tower_idempotent::LedgerError;
use tower_state_store::{Bounded, StoreError, events::EventKind};

use crate::{
    Failure, Harness, RunId,
    events::{Confirmed, Inbox},
};

const PAGE: usize = 100;
/// A store that hangs must not deafen a worker for good.
const TIME_FOR_A_PAGE: Duration = Duration::from_mins(1);

/// The one inbox that the workers of every workflow share.
pub(super) struct News {
    harness: Harness,
    inbox: Inbox,
}

impl News {
    pub(super) fn new(harness: &Harness) -> Self {
        let kinds = [EventKind::RequestDecided, EventKind::DoubtEnded];
        Self {
            harness: harness.clone(),
            inbox: harness.inbox("workers", &kinds),
        }
    }

    /// Has events kept from now on, for a worker that may not have started yet.
    pub(super) async fn subscribe(&mut self) -> Result<(), Failure> {
        let subscribed = timeout(Bounded::LIMIT, self.inbox.subscribe()).await;
        let subscribed = subscribed.unwrap_or_else(|_| Err(StoreError::too_slow()));
        Ok(subscribed.map(drop).map_err(LedgerError::from)?)
    }

    /// Wakes the runs that a page of events concerns, and says whether more may follow.
    pub(super) async fn deliver(&mut self) -> Result<bool, BoxError> {
        let page = async {
            let events = self.inbox.due(PAGE).await?;
            try_join_all(events.iter().map(|event| self.wake_for(event))).await?;
            Ok(events.len() == PAGE)
        };
        timeout(TIME_FOR_A_PAGE, page).await?
    }

    async fn wake_for(&self, confirmed: &Confirmed) -> Result<(), BoxError> {
        let (sagas, event) = (self.harness.sagas(), &confirmed.queued.event);
        // The first of a record's runs is the event's own.
        let sharers = confirmed.record.iter().flat_map(|it| it.runs().skip(1));
        let runs: Vec<_> = sharers.chain([event.run.as_deref()]).flatten().collect();
        for run in runs {
            let (caller, run) = (event.caller.clone(), run.to_owned());
            match sagas.wake(RunId { caller, run }).await {
                Err(error @ LedgerError::Unreadable(_)) => {
                    tracing::error!(%error, "a run cannot be woken");
                }
                woken => drop(woken?),
            }
        }
        if event.kind == EventKind::DoubtEnded {
            let topic = doubts_of(event.caller.as_deref(), &event.tool);
            sagas.wake_for(&topic).await?;
        }
        self.inbox.queue().finish(&confirmed.queued).await?;
        Ok(())
    }
}

/// What a run waits for if a doubt of another run may be in its way.
pub(super) fn doubts_of(caller: Option<&str>, tool: &str) -> String {
    serde_json::json!([caller, tool]).to_string()
}
