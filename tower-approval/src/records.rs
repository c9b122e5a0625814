//! How requests are kept in a store.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tower_state_store::{
    Filter, Key, Record, Store, StoreError, Version, Written,
    records::{self, MAX_PAGE, decode, encode},
};

use crate::{
    Decision, Page, PageToken, Request, RequestId, Status, retention::Retention, ticket::Ticket,
    waiters::Waiters,
};

/// The latest request for each exact call.
pub(crate) const REQUESTS: &str = "approval";
/// What holds for every wording of an action.
pub(crate) const SUBJECTS: &str = "approval-subject";
/// Each request as it was decided. Never rewritten.
const HISTORY: &str = "approval-history";
const PENDING: &str = "pending";
const DECIDED: &str = "decided";

/// What is known about a subject.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SubjectNote {
    Denied(Decision),
    /// This request was the last to be opened, or to have its approval taken.
    Latest(RequestId),
}

#[derive(Clone)]
pub(crate) struct Records {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) waiters: Arc<Waiters>,
    pub(crate) retention: Retention,
}

impl Records {
    pub(crate) async fn ticket(&self, key: Key) -> Result<Option<Ticket>, StoreError> {
        self.store
            .get(key)
            .await?
            .as_ref()
            .map(Ticket::read)
            .transpose()
    }

    /// The ticket of this very request, and not of a later one for the same call.
    pub(crate) async fn current(&self, id: RequestId) -> Result<Option<Ticket>, StoreError> {
        let found = self.ticket(id.key).await?;
        Ok(found.filter(|ticket| ticket.request.id == id))
    }

    /// Writes `ticket` if its key holds the version `over`. Returns the store's time if it did.
    pub(crate) async fn write(
        &self,
        ticket: &Ticket,
        over: Option<Version>,
    ) -> Result<Option<SystemTime>, StoreError> {
        let key = ticket.request.id.key;
        let mut entry = ticket.entry().expires_in(self.retention.left(ticket));
        entry.tag = (ticket.request.status == Status::Pending).then_some(PENDING.into());
        let written = records::put(&*self.store, key, over, entry).await?;
        let Written::Stored { at } = written else {
            return Ok(None);
        };
        self.waiters.wake(ticket.subject);
        Ok(Some(at))
    }

    /// Copies a decision to the history and, if it is a denial, to its subject.
    ///
    /// The decider may crash before it gets here, so the gate repeats this before it acts.
    pub(crate) async fn publish(&self, ticket: &Ticket) -> Result<(), StoreError> {
        let mut request = ticket.request.clone();
        match (request.status, &request.decision) {
            (Status::Denied, Some(denial)) => {
                let note = SubjectNote::Denied(denial.clone());
                let left = self.retention.left(ticket);
                for subject in [ticket.subject]
                    .into_iter()
                    .chain(ticket.alike.filter(|&it| it != ticket.subject))
                {
                    self.remember(subject, &note, left).await?;
                }
            }
            _ => request.status = Status::Approved,
        }
        let entry = encode(&request).tagged(DECIDED);
        let entry = entry.expires_in(self.retention.history);
        let _ = self.store.insert(history_key(request.id), entry).await?;
        Ok(())
    }

    pub(crate) async fn note(&self, subject: Key) -> Result<Option<SubjectNote>, StoreError> {
        let found = self.store.get(subject).await?;
        found.as_ref().map(decode).transpose()
    }

    /// Replaces any note but a denial.
    pub(crate) async fn remember(
        &self,
        subject: Key,
        note: &SubjectNote,
        ttl: Duration,
    ) -> Result<(), StoreError> {
        records::update_from(&*self.store, subject, None, |held| {
            let is_denied = matches!(held.map(decode).transpose()?, Some(SubjectNote::Denied(_)));
            Ok(((!is_denied).then(|| encode(note).expires_in(ttl)), ()))
        })
        .await
    }

    /// Makes the new request `id` the one of its subject, unless another has become that since the
    /// subject's note named `seen`. Then it gives that one.
    pub(crate) async fn lead(
        &self,
        subject: Key,
        id: RequestId,
        seen: Option<RequestId>,
    ) -> Result<Option<RequestId>, StoreError> {
        records::update_from(&*self.store, subject, None, |held| {
            Ok(match held.map(decode).transpose()? {
                Some(SubjectNote::Denied(_)) => (None, None),
                Some(SubjectNote::Latest(other)) if Some(other) != seen && other.key != id.key => {
                    (None, Some(other))
                }
                _ => (
                    Some(encode(&SubjectNote::Latest(id)).expires_in(self.retention.request)),
                    None,
                ),
            })
        })
        .await
    }

    /// Takes a request or an unused approval away. Says whether it was still as it was read.
    pub(crate) async fn remove(&self, ticket: &Ticket) -> Result<bool, StoreError> {
        let gone = encode(&()).expires_in(Duration::ZERO);
        let written = self
            .store
            .swap(ticket.request.id.key, ticket.version, gone)
            .await?;
        self.waiters.wake(ticket.subject);
        Ok(matches!(written, Written::Stored { .. }))
    }

    /// The requests and unused approvals of one group.
    pub(crate) async fn unused(&self, group: u64) -> Result<Vec<Ticket>, StoreError> {
        let unused = |record: &Record| {
            let ticket = Ticket::read(record)?;
            Ok(
                matches!(ticket.request.status, Status::Pending | Status::Approved)
                    .then_some(ticket),
            )
        };
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let (page, next) = records::page(
                &*self.store,
                REQUESTS,
                Filter::Group(group),
                after,
                MAX_PAGE,
                unused,
            )
            .await?;
            all.extend(page);
            after = next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn decided(&self, id: RequestId) -> Result<Option<Request>, StoreError> {
        let found = self.store.get(history_key(id)).await?;
        let request: Option<Request> = found.as_ref().map(decode).transpose()?;
        Ok(request.filter(|request| request.id == id))
    }

    pub(crate) async fn queue(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, StoreError> {
        let read = |record: &Record| Ok(Ticket::read(record)?.request);
        let filter = Filter::Tag(PENDING.into());
        self.page(REQUESTS, filter, after, limit, read).await
    }

    /// How many requests are pending, up to `limit`.
    #[cfg(feature = "web")]
    pub(crate) async fn count_pending(&self, limit: usize) -> Result<usize, StoreError> {
        let (filter, count) = (Filter::Tag(PENDING.into()), |_: &Record| Ok(Some(())));
        let (all, _) = records::page(&*self.store, REQUESTS, filter, None, limit, count).await?;
        Ok(all.len())
    }

    pub(crate) async fn history(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, StoreError> {
        let filter = Filter::TagNewestFirst(DECIDED.into());
        self.page(HISTORY, filter, after, limit, decode).await
    }

    async fn page(
        &self,
        space: &'static str,
        filter: Filter,
        after: Option<PageToken>,
        limit: usize,
        read: fn(&Record) -> Result<Request, StoreError>,
    ) -> Result<Page, StoreError> {
        let (after, read) = (after.map(|token| token.0), |record: &_| {
            read(record).map(Some)
        });
        let (requests, next) =
            records::page(&*self.store, space, filter, after, limit, read).await?;
        let next = next.map(PageToken);
        Ok(Page { requests, next })
    }
}

pub(crate) fn history_key(RequestId { key, round }: RequestId) -> Key {
    Key {
        space: HISTORY,
        group: key.group,
        id: key.id ^ u128::from(round),
    }
}
