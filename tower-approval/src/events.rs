//! The writes that open and decide a request, of which subscribers hear.

use std::time::SystemTime;

use tower_state_store::{
    StoreError, Version,
    events::{self, Event, EventKind},
};

use crate::{Request, RequestId, records::Records, ticket::Ticket};

impl Records {
    /// As [`write`](Self::write), for a request that is new.
    pub(crate) async fn write_opened(
        &self,
        ticket: &Ticket,
        over: Option<Version>,
    ) -> Result<Option<SystemTime>, StoreError> {
        let RequestId { key, round } = ticket.request.id;
        let opened = event(EventKind::RequestOpened, &ticket.request);
        events::announce(&*self.store, key, round, &opened).await?;
        let written = self.write(ticket, over).await?;
        if written.is_none() {
            // If this fails, the reader finds that there is no such request.
            let _ = events::retract(&*self.store, key, round, &opened).await;
        }
        Ok(written)
    }

    /// As [`write`](Self::write), for a request that has just got its decision.
    pub(crate) async fn write_decided(
        &self,
        ticket: &Ticket,
        over: Version,
    ) -> Result<Option<SystemTime>, StoreError> {
        let RequestId { key, round } = ticket.request.id;
        let decided = event(EventKind::RequestDecided, &ticket.request);
        events::announce(&*self.store, key, round, &decided).await?;
        self.write(ticket, Some(over)).await
    }
}

fn event(kind: EventKind, request: &Request) -> Event {
    Event {
        kind,
        id: request.id.to_string(),
        tool: request.tool.clone(),
        run: request.run.clone(),
        caller: request.caller.clone(),
        downstream_key: None,
        happened: None,
    }
}
