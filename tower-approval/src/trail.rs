//! What is kept for reviewers. No call fails for want of it, and it can only make the gate ask again.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tower_classify::Fingerprint;
use tower_idempotent::gate::Handoff;
use tower_state_store::{
    Entry, Filter, Key, Record, StoreError,
    records::{self, decode, encode},
};

use crate::{
    ApprovalError, Approvals, Request, RequestId,
    proposal::action_of,
    records::{Records, history_key},
};

/// The requests for each action, in every run.
const ACTIONS: &str = "approval-action";
/// The records of each action's calls that a rule let through.
const UNASKED: &str = "approval-unasked";
/// The last use of each approval.
const USES: &str = "approval-use";
const MOST_RELATED: usize = 10;

/// What the gate saw of the last call that took an approval.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Use {
    Taken,
    /// It gave the approval back, after a failure with this code if there was one.
    NotRun(Option<String>),
    Unknown,
    Done,
    /// It was answered with another call's result.
    Replayed,
}

impl Use {
    /// Notes may arrive out of order, and one that says less must not hide an effect.
    fn gives_way_to(&self, later: &Self) -> bool {
        match self {
            Self::Done | Self::Replayed => false,
            Self::Unknown => !matches!(later, Self::Taken | Self::NotRun(None)),
            Self::Taken | Self::NotRun(_) => true,
        }
    }
}

impl Records {
    /// Lists a new request under its action.
    pub(crate) async fn index(&self, request: &Request) {
        if let Some(action) = request.action {
            let entry =
                encode(&request.id).expires_in(self.retention.request + self.retention.history);
            self.list_under(ACTIONS, action, request.requested_at, entry)
                .await;
        }
    }

    async fn list_under(&self, space: &'static str, group: u64, at: SystemTime, entry: Entry) {
        let since = at.duration_since(SystemTime::UNIX_EPOCH);
        // A group is listed in key order, which this makes newest first.
        let rank = !(since.unwrap_or(Duration::ZERO).as_micros() as u64);
        let id = (u128::from(rank) << 64) | u128::from(entry.version.0);
        if let Err(error) = self.store.insert(Key { space, group, id }, entry).await {
            tracing::debug!(%error, "a call was not listed under its action");
        }
    }

    /// The ledger's ids for the last calls of the request's action that needed no approval.
    #[cfg(feature = "web")]
    pub(crate) async fn unasked(&self, request: &Request) -> Result<Vec<String>, StoreError> {
        let Some(action) = request.action else {
            return Ok(Vec::new());
        };
        let (filter, read) = (Filter::Group(action), |it: &Record| decode(it).map(Some));
        let (ids, _) =
            records::page(&*self.store, UNASKED, filter, None, MOST_RELATED, read).await?;
        Ok(ids)
    }

    pub(crate) async fn note_use(&self, id: RequestId, new: Use) {
        let noted = records::update_from(&*self.store, use_key(id), None, |held| {
            let held: Option<Use> = held.map(decode).transpose()?;
            let entry = (held.is_none_or(|held| held.gives_way_to(&new)))
                .then(|| encode(&new).expires_in(self.retention.history));
            Ok::<_, StoreError>((entry, ()))
        });
        if let Err(error) = noted.await {
            tracing::debug!(%id, %error, "the use of an approval is not in the history");
        }
    }

    /// When the call that took the approval was noted as a success, on the store's clock.
    pub(crate) async fn succeeded_at(
        &self,
        id: RequestId,
    ) -> Result<Option<SystemTime>, StoreError> {
        let Some(record) = self.store.get(use_key(id)).await? else {
            return Ok(None);
        };
        Ok((decode::<Use>(&record)? == Use::Done).then_some(record.written_at))
    }

    pub(crate) async fn last_use(&self, id: RequestId) -> Result<Option<Use>, StoreError> {
        let found = self.store.get(use_key(id)).await?;
        found.as_ref().map(decode).transpose()
    }
}

impl Approvals {
    /// Lists the ledger's current call, which needs no approval, under its action. A reviewer of a
    /// later one, in any run, is then shown what became of it.
    #[doc(hidden)]
    pub async fn note_unasked(&self, tool: &str, identity: Fingerprint) {
        let Some(ledger) = Handoff::current() else {
            return;
        };
        let entry = encode(&ledger.record_id()).expires_in(self.records.retention.in_run);
        let (action, now) = (action_of(tool, identity), SystemTime::now());
        self.records.list_under(UNASKED, action, now, entry).await;
    }

    /// The last ten other requests for the same action, in any run and by any caller, newest first.
    /// One that expired with no decision is left out.
    pub async fn related(&self, request: &Request) -> Result<Vec<Request>, ApprovalError> {
        self.last_related(request, MOST_RELATED).await
    }

    pub(crate) async fn last_related(
        &self,
        request: &Request,
        limit: usize,
    ) -> Result<Vec<Request>, ApprovalError> {
        let Some(action) = request.action else {
            return Ok(Vec::new());
        };
        let other =
            |record: &Record| Ok(Some(decode::<RequestId>(record)?).filter(|&id| id != request.id));
        let (store, filter) = (&*self.records.store, Filter::Group(action));
        let (ids, _) = records::page(store, ACTIONS, filter, None, 5 * limit, other).await?;
        let mut related = Vec::new();
        for id in ids {
            match self.get(id).await {
                Ok(request) => related.push(request),
                Err(ApprovalError::NotFound | ApprovalError::Store(StoreError::Unreadable(_))) => {}
                Err(error) => return Err(error),
            }
            if related.len() == limit {
                break;
            }
        }
        Ok(related)
    }
}

fn use_key(id: RequestId) -> Key {
    Key {
        space: USES,
        ..history_key(id)
    }
}
