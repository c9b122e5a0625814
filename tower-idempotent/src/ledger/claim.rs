//! Owning an action while it runs.

use std::{future::pending, pin::pin, time::SystemTime};

use futures_util::future::{Either, poll_immediate, select};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout, timeout_at},
};
use tower_classify::{BoxError, Class, Code, Failure};
use tower_state_store::{
    Key, StoreFuture, Version, Written,
    records::{self, MAX_RACES},
};

use super::{Found, Ledger, Target, write::Fence};
use crate::{
    DownstreamKey, LedgerError,
    body::{Body, Json, millis},
    transition::Status,
    wait::{at_most, backoff},
};

/// About five minutes of tries at recording an outcome.
const MAX_LATE_WRITES: u32 = 80;

/// The right to send an action. However it is dropped, the record comes to say what is known.
pub(crate) struct Claim<'a> {
    ledger: &'a Ledger,
    fence: Fence,
    body: Body,
    /// What to record if the claim ended now. `None` once there is nothing to record.
    outcome: Option<Status>,
    /// Whether an earlier request with this downstream key is unaccounted for.
    doubted: bool,
}

impl Ledger {
    /// A claim that has yet to [`enter`](Claim::enter).
    pub(crate) fn claim<'a>(&'a self, target: &'a Target, request: Option<Json>) -> Claim<'a> {
        let first = Version::fresh();
        let mut body = Body::new(Status::Running, target.action.clone(), first.0);
        body.request = request;
        Claim::new(self, target.key, first, body, false)
    }

    /// Claims an action in doubt, to send it again with its key or `afresh` with a new one.
    /// Gives `None` if the record has changed since it was read.
    pub(crate) async fn take_over(
        &self,
        found: Found,
        afresh: bool,
    ) -> Result<Option<Claim<'_>>, LedgerError> {
        let first = Version::fresh();
        let mut body = found.body;
        body.state = Status::Running;
        body.action_mut().lease_ms = self.lease_ms();
        if afresh {
            body.attempt = first.0;
            body.began_ms = Some(unix_millis(found.read_at));
        }
        let mut claim = Claim::new(self, found.key, first, body, !afresh);
        let written = at_most(self.store_timeout(), pin!(claim.offer(Some(found.version)))).await;
        if let Written::Refused(_) = written.ok_or_else(LedgerError::too_slow)?? {
            claim.outcome = None;
            return Ok(None);
        }
        Ok(Some(claim))
    }

    async fn conclude_late(self, mut fence: Fence, mut body: Body) {
        for round in 0..MAX_LATE_WRITES {
            if let Ok(Ok(_)) = timeout(self.0.lease, self.conclude(&mut fence, &mut body)).await {
                return;
            }
            sleep(backoff(round)).await;
        }
        tracing::error!(id = %fence.key, "an outcome could not be recorded, so it stays in doubt");
    }
}

impl<'a> Claim<'a> {
    fn new(ledger: &'a Ledger, key: Key, first: Version, body: Body, doubted: bool) -> Self {
        Self {
            ledger,
            fence: Fence::starting_with(key, first),
            body,
            outcome: None,
            doubted,
        }
    }

    /// Claims the action, or gives the record that forbids it. After an error, send nothing.
    pub(crate) async fn enter(&mut self, target: &Target) -> Result<Option<Found>, LedgerError> {
        let limit = self.ledger.store_timeout();
        (at_most(limit, pin!(self.contend(target))).await)
            .unwrap_or_else(|| Err(LedgerError::too_slow()))
    }

    async fn contend(&mut self, target: &Target) -> Result<Option<Found>, LedgerError> {
        let ledger = self.ledger;
        let mut over = None;
        for _ in 0..MAX_RACES {
            let mut found = None;
            if let Written::Refused(held) = self.offer(over.take()).await? {
                self.outcome = None;
                let Some(record) = held else { continue };
                found = ledger.interpret(target, &record).await?;
                if found.is_none() {
                    self.body.began_ms = Some(unix_millis(record.read_at));
                    over = Some(record.entry.version);
                    continue;
                }
            }
            if let Some(original) = &target.original {
                found = Box::pin(ledger.point(original, target, found)).await?;
            }
            return Ok(found);
        }
        Err(LedgerError::Changed)
    }

    /// Starts to write the claim. From here it may be stored, whatever we hear, and must be given
    /// back unless the store refuses it.
    fn offer(&mut self, over: Option<Version>) -> StoreFuture<'a, Written> {
        let (store, key) = (self.ledger.store(), self.fence.key);
        let entry = self.body.entry(self.fence.expected);
        self.outcome = Some(Status::after_failure(Class::Retryable, self.doubted));
        records::put(store, key, over, entry)
    }

    pub(crate) fn attempt(&self) -> u64 {
        self.body.attempt
    }

    pub(crate) fn downstream_key(&self) -> DownstreamKey {
        DownstreamKey::new(self.fence.key, self.body.attempt)
    }

    /// LedgerCall this before the request is handed over.
    pub(crate) fn sending(&mut self) {
        tracing::debug!(id = %self.fence.key, tool = &*self.body.action.tool, resend = self.doubted, "claimed the action");
        self.outcome = Some(Status::InDoubt);
    }

    /// Runs `work` and keeps the lease meanwhile.
    ///
    /// Gives up if the lease is lost and the action has a status check. That check may soon say
    /// "not applied" to another caller, so this one must send nothing more.
    pub(crate) async fn hold<T, E: Into<BoxError>>(
        &mut self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let mut work = pin!(work);
        if let Some(output) = poll_immediate(work.as_mut()).await {
            return output.map_err(Failure::from_error);
        }
        match select(work, Box::pin(self.renew())).await {
            Either::Left((output, _)) => output.map_err(Failure::from_error),
            Either::Right(_) => Err(Failure::new(
                Code::Cancelled,
                "the call lost its claim in the ledger",
            )),
        }
    }

    async fn renew(&mut self) {
        let (lease, third) = (self.ledger.0.lease, self.ledger.store_timeout());
        let must_stop = self.body.action.status_check;
        let mut lapses = Instant::now() + (lease - third);
        let mut pause = third;
        loop {
            sleep(pause).await;
            let asked = Instant::now();
            let limit = if must_stop { lapses } else { asked + lease };
            pause = match timeout_at(limit, self.ledger.write(&mut self.fence, &self.body)).await {
                Ok(Ok(true)) => {
                    lapses = asked + lease;
                    third.saturating_sub(asked.elapsed())
                }
                Ok(Ok(false)) if must_stop => return,
                Ok(Ok(false)) => return pending().await,
                _ if must_stop && Instant::now() + third / 8 >= lapses => return,
                _ => third / 8,
            };
        }
    }

    /// Records a result, if that can be kept, or the class of a failure.
    ///
    /// If the store fails or is slow, the caller goes on, and the drop takes the write over.
    pub(crate) fn end(&mut self, ending: Result<Option<Json>, Class>) -> impl Future<Output = ()> {
        match ending {
            Ok(result) => self.body.succeed(result),
            Err(class) => self.body.state = Status::after_failure(class, self.doubted),
        }
        self.outcome = Some(self.body.state);
        async {
            let write = pin!(self.ledger.conclude(&mut self.fence, &mut self.body));
            if let Some(Ok(_)) = at_most(self.ledger.store_timeout(), write).await {
                self.outcome = None;
            }
        }
    }

    /// Leaves it to a task to record `state`.
    fn hand_over(&mut self, state: Status) {
        // With no runtime left, the lease lapses, as after a crash.
        if let Ok(runtime) = Handle::try_current() {
            let (request, result) = (self.body.request.take(), self.body.result.take());
            let body = Body {
                state,
                request,
                result,
                ..self.body.clone()
            };
            runtime.spawn(self.ledger.clone().conclude_late(self.fence, body));
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(state) = self.outcome {
            self.hand_over(state);
        }
    }
}

fn unix_millis(time: SystemTime) -> u64 {
    millis(
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    )
}
