//! Telling subscribers that a doubt opened or ended.

use tower_state_store::{
    Key,
    events::{self, Event, EventKind},
};

use super::Ledger;
use crate::{DownstreamKey, LedgerError, body::Body, transition::Status};

/// What subscribers know of an attempt's doubt.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Doubt {
    #[default]
    None,
    /// Its owner fell silent, which takes no write, so they may not have heard.
    Untold,
    Told,
}

impl Body {
    /// Whether storing this body opens or ends a doubt.
    pub(super) fn has_news(&self) -> bool {
        let is_news = match self.state {
            // A tool's own error at an action that is meant to repeat needs no operator.
            Status::InDoubt => self.doubt != Doubt::Told && self.spell.is_none(),
            Status::Done | Status::NotDone => self.doubt != Doubt::None,
            Status::Running | Status::Undone => false,
        };
        is_news && self.edited_to.is_none() && self.action.heartbeat_ms.is_none()
    }
}

impl Ledger {
    /// Announces what is [news](Body::has_news) in `body`, which is about to be stored under `key`.
    pub(super) async fn announce(&self, key: Key, body: &mut Body) -> Result<(), LedgerError> {
        let mut event = Event {
            kind: EventKind::DoubtOpened,
            id: key.to_string(),
            tool: body.action.tool.to_string(),
            run: body.action.run.clone(),
            caller: body.action.caller.clone(),
            downstream_key: Some(DownstreamKey::new(key, body.attempt).to_string()),
            happened: None,
        };
        if body.doubt != Doubt::Told {
            events::announce(self.store(), key, body.attempt, &event).await?;
            body.doubt = Doubt::Told;
        }
        if body.state != Status::InDoubt {
            event.kind = EventKind::DoubtEnded;
            event.happened = Some(body.state == Status::Done);
            events::announce(self.store(), key, body.attempt, &event).await?;
        }
        Ok(())
    }
}
