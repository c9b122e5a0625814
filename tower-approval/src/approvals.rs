use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tower_classify::{gauge::ToolGauge, warning::WarningLimit};
use tower_idempotent::Ledger;
use tower_state_store::{Bounded, Store};

use crate::{
    ApprovalError, EditFault, Page, PageToken, Request, RequestId, Status, Verdict,
    proposal::{bounded_text, group_of},
    records::Records,
    retention::{LONGEST, Retention},
    ticket::Ticket,
    transition,
};

const HOOK_TIME: Duration = Duration::from_secs(60);

type Hook = dyn Fn(Request) -> BoxFuture<'static, ()> + Send + Sync;
type EditCheck = dyn Fn(&Request, &Value) -> Vec<EditFault> + Send + Sync;

/// The queue of requests: gates add to it, and people decide.
///
/// Everything is in the store, so any process that shares it can do either. Set the options before
/// cloning: a clone keeps those that it was made with.
#[derive(Clone)]
pub struct Approvals {
    pub(crate) records: Records,
    pub(crate) grantor: Option<Arc<str>>,
    pending: Arc<ToolGauge>,
    new_requests: Arc<WarningLimit>,
    hook: Option<Arc<Hook>>,
    edit_checks: Vec<Arc<EditCheck>>,
    pub(crate) ledger: Option<Ledger>,
}

impl Approvals {
    /// Keeps requests and decisions in `store`.
    pub fn new(store: impl Store) -> Self {
        let records = Records {
            store: Arc::new(Bounded::new(Arc::new(store))),
            waiters: Arc::default(),
            retention: Retention::default(),
        };
        Self {
            records,
            grantor: None,
            pending: Arc::new(ToolGauge::new("tool_approvals_pending")),
            new_requests: Arc::new(WarningLimit::per_minute(10)),
            hook: None,
            edit_checks: Vec::new(),
            ledger: None,
        }
    }

    /// Sets how long a request, and an approval of it, lasts from when it is asked. Default 24 h.
    #[must_use]
    pub fn expires_after(mut self, time: Duration) -> Self {
        self.records.retention.request = time.min(LONGEST);
        self
    }

    /// Sets how long a run's denials are remembered. Default 7 days.
    #[must_use]
    pub fn remember_denials_for(mut self, time: Duration) -> Self {
        self.records.retention.in_run = time.min(LONGEST);
        self
    }

    /// Sets how long denials are remembered for calls with no run. Default 10 minutes.
    #[must_use]
    pub fn window_without_run(mut self, time: Duration) -> Self {
        self.records.retention.without_run = time.min(LONGEST);
        self
    }

    /// Sets how long decisions stay in the [history](Self::history). Default 90 days.
    #[must_use]
    pub fn keep_history_for(mut self, time: Duration) -> Self {
        self.records.retention.history = time.min(LONGEST);
        self
    }

    /// Runs `hook` for each request that this process opens, to send a notice by chat or mail.
    ///
    /// It runs in a task of its own for at most a minute, so it cannot delay or fail a call.
    #[must_use]
    pub fn on_request<F, Fut>(mut self, hook: F) -> Self
    where
        F: Fn(Request) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.hook = Some(Arc::new(move |request| Box::pin(hook(request))));
        self
    }

    /// Checks an edit when it is made, so that the reviewer hears of a mistake at once. An edit
    /// must pass every check that was added.
    #[must_use]
    pub fn validate_edits<E: fmt::Display>(
        self,
        check: impl Fn(&Request, &Value) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        self.validate_fields(move |request, arguments| {
            let fault = check(request, arguments).err();
            Vec::from_iter(fault.map(|why| EditFault::new(None, why)))
        })
    }

    /// As [`validate_edits`](Self::validate_edits), for a check that can name each fault's argument.
    #[doc(hidden)]
    #[must_use]
    pub fn validate_fields(
        mut self,
        check: impl Fn(&Request, &Value) -> Vec<EditFault> + Send + Sync + 'static,
    ) -> Self {
        self.edit_checks.push(Arc::new(check));
        self
    }

    /// Names the ledger that the gates lie in, for [`call_status`](Self::call_status) to ask.
    #[must_use]
    pub fn ledger(mut self, ledger: Ledger) -> Self {
        self.ledger = Some(ledger);
        self
    }

    /// Approves every request at once in the name of `by`, for dry runs and tests.
    #[must_use]
    pub fn grant_all(mut self, by: impl AsRef<str>) -> Self {
        self.grantor = Some(by.as_ref().into());
        self
    }

    /// Every pending request, oldest first. For a long queue, use [`queue`](Self::queue).
    pub async fn pending(&self) -> Result<Vec<Request>, ApprovalError> {
        let mut all = self.queue(None, 500).await?;
        while all.next.is_some() {
            let page = self.queue(all.next, 500).await?;
            all.requests.extend(page.requests);
            all.next = page.next;
        }
        Ok(all.requests)
    }

    /// Counts the pending requests, and sets `tool_approvals_pending` from the store.
    ///
    /// Nothing else sets that gauge, so call this before each scrape.
    pub async fn count_pending(&self) -> Result<usize, ApprovalError> {
        let (mut by_tool, mut after) = (HashMap::new(), None);
        loop {
            let page = self.queue(after, 500).await?;
            for request in page.requests {
                *by_tool.entry(request.tool).or_default() += 1;
            }
            after = page.next;
            if after.is_none() {
                return Ok(self.pending.replace(by_tool));
            }
        }
    }

    /// One page of the pending requests, oldest first.
    pub async fn queue(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, ApprovalError> {
        Ok(self.records.queue(after, limit).await?)
    }

    /// One page of the audit trail, newest first: each request as it was decided.
    pub async fn history(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, ApprovalError> {
        Ok(self.records.history(after, limit).await?)
    }

    /// A request as it stands now or, once that record has gone, as the history has it.
    pub async fn get(&self, id: impl Into<RequestId>) -> Result<Request, ApprovalError> {
        let id = id.into();
        match self.records.current(id).await? {
            Some(ticket) => Ok(ticket.request),
            None => (self.records.decided(id).await?).ok_or(ApprovalError::NotFound),
        }
    }

    /// Lets the call run once, with the arguments in the request.
    ///
    /// Making the same decision twice is harmless. A different one is a
    /// [conflict](ApprovalError::Conflict).
    pub async fn approve(
        &self,
        request: impl Into<RequestId>,
        by: impl AsRef<str>,
    ) -> Result<(), ApprovalError> {
        self.decide(request.into(), by.as_ref(), Verdict::Approved)
            .await
    }

    /// Lets the call run once, with `arguments` in place of its own.
    pub async fn edit(
        &self,
        request: impl Into<RequestId>,
        by: impl AsRef<str>,
        arguments: Value,
    ) -> Result<(), ApprovalError> {
        self.decide(request.into(), by.as_ref(), Verdict::Edited { arguments })
            .await
    }

    /// Refuses the call and its rewordings. The caller is told the `reason`.
    pub async fn deny(
        &self,
        request: impl Into<RequestId>,
        by: impl AsRef<str>,
        reason: impl Into<String>,
    ) -> Result<(), ApprovalError> {
        let reason = reason.into();
        self.decide(request.into(), by.as_ref(), Verdict::Denied { reason })
            .await
    }

    /// The pending requests of one run.
    #[doc(hidden)]
    pub async fn pending_in_run(
        &self,
        caller: Option<&str>,
        run: &str,
    ) -> Result<Vec<Request>, ApprovalError> {
        let tickets = self.unused_in_run(caller, run).await?;
        let requests = tickets.into_iter().map(|ticket| ticket.request);
        Ok(requests.filter(|it| it.status == Status::Pending).collect())
    }

    /// Takes a run's requests and unused approvals away, if `is_obsolete` says so. Call it when the
    /// run has ended, so that nobody is asked about a call that will never be made.
    pub async fn withdraw(
        &self,
        caller: Option<&str>,
        run: &str,
        is_obsolete: impl Fn(&Request) -> bool,
    ) -> Result<(), ApprovalError> {
        for ticket in self.unused_in_run(caller, run).await? {
            if is_obsolete(&ticket.request) && self.records.remove(&ticket).await? {
                tracing::debug!(id = %ticket.request.id, "a request was withdrawn");
            }
        }
        Ok(())
    }

    async fn unused_in_run(
        &self,
        caller: Option<&str>,
        run: &str,
    ) -> Result<Vec<Ticket>, ApprovalError> {
        let mut tickets = self.records.unused(group_of(caller, Some(run))).await?;
        // A group is a hash, which another run may share.
        tickets.retain(|Ticket { request, .. }| {
            (request.caller.as_deref(), request.run.as_deref()) == (caller, Some(run))
        });
        Ok(tickets)
    }

    pub(crate) async fn decide(
        &self,
        id: RequestId,
        by: &str,
        mut verdict: Verdict,
    ) -> Result<(), ApprovalError> {
        if let Verdict::Edited { arguments } = &verdict {
            bounded_text(arguments).map_err(|why| ApprovalError::InvalidEdit(why.into()))?;
        }
        loop {
            let ticket = (self.records.current(id).await?).ok_or(ApprovalError::NotFound)?;
            let asked = &ticket.request;
            if matches!(&verdict, Verdict::Edited { arguments } if *arguments == asked.arguments) {
                verdict = Verdict::Approved;
            }
            let Some(decided) = transition::decide(asked, by, &verdict, ticket.now)? else {
                return Ok(self.records.publish(&ticket).await?);
            };
            let faults = decided.edit().map(|edit| self.faults(asked, edit));
            if let Some(faults) = faults.filter(|faults| !faults.is_empty()) {
                return Err(ApprovalError::of_faults(&faults));
            }
            let decided = ticket.succeeded_by(decided);
            let written = self.records.write_decided(&decided, ticket.version).await?;
            if written.is_some() {
                tracing::debug!(%id, verdict = verdict.as_str(), "a request was decided");
                return Ok(self.records.publish(&decided).await?);
            }
        }
    }

    /// What the first check that refuses an edit finds.
    pub(crate) fn faults(&self, request: &Request, edit: &Value) -> Vec<EditFault> {
        if let Err(why) = bounded_text(edit) {
            return vec![EditFault::new(None, why)];
        }
        let mut found = self.edit_checks.iter().map(|check| check(request, edit));
        found.find(|faults| !faults.is_empty()).unwrap_or_default()
    }

    pub(crate) fn announce(&self, request: Request) {
        if self.grantor.is_none()
            && let Some(suppressed) = self.new_requests.admit()
        {
            let (tool, id) = (&*request.tool, request.id);
            tracing::warn!(tool, %id, suppressed, "a request waits for a person");
        }
        if let Some(hook) = self.hook.clone() {
            tokio::spawn(async move {
                let id = request.id;
                if tokio::time::timeout(HOOK_TIME, hook(request))
                    .await
                    .is_err()
                {
                    tracing::warn!(%id, "gave up on the hook for a new approval request");
                }
            });
        }
    }
}

impl fmt::Debug for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approvals")
            .field("store", &self.records.store)
            .field("retention", &self.records.retention)
            .finish_non_exhaustive()
    }
}
