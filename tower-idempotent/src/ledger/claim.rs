//! Owning an action while it runs.

use std::{
    future::{pending, poll_fn},
    pin::pin,
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::poll_immediate};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tower_classify::{BoxError, Class, Code, Failure};
use tower_state_store::{Key, Version, Written, records};

use super::{Lease, Ledger, Target, cap::is_refusal, write::Fence};
use crate::{
    DownstreamKey, LedgerError,
    body::{Body, Json},
    transition::Status,
    wait::backoff,
};

const MAX_LATE_WRITES: u32 = 80;
const MAX_CAUSE_CHARS: usize = 300;
const ABANDONED: &str = "The call was cancelled, or ran out of time, before its answer came.";

/// The right to send an action. However it is dropped, the record comes to say what is known.
pub(crate) struct Claim<'a> {
    ledger: &'a Ledger,
    pub(super) fence: Fence,
    pub(super) body: Box<Body>,
    /// What to record if the claim ended now. `None` once there is nothing to record.
    pub(super) outcome: Option<Status>,
    /// Whether an earlier request with this downstream key is unaccounted for.
    doubted: bool,
    /// Whether an answer would be lost with the claim.
    is_answering: bool,
    /// When the last write that the store took was asked for. The lease counts from no earlier.
    renewed: Instant,
}

impl Ledger {
    /// One try at an outcome that could not be recorded in time. Says whether to try again, which is
    /// for about five minutes.
    pub(super) async fn try_late<T>(
        &self,
        round: &mut u32,
        write: impl Future<Output = Result<T, LedgerError>>,
    ) -> bool {
        if let Ok(Ok(_)) = timeout(self.0.lease, write).await {
            return false;
        }
        sleep(backoff(*round)).await;
        *round += 1;
        if *round == MAX_LATE_WRITES {
            tracing::error!("an outcome could not be recorded, so it stays in doubt");
        }
        *round < MAX_LATE_WRITES
    }
}

impl<'a> Claim<'a> {
    pub(super) fn new(
        ledger: &'a Ledger,
        key: Key,
        first: Version,
        body: Box<Body>,
        doubted: bool,
    ) -> Self {
        Self {
            ledger,
            fence: Fence::starting_with(key, first),
            body,
            outcome: None,
            doubted,
            is_answering: false,
            renewed: Instant::now(),
        }
    }

    /// Writes the claim. From here it may be stored, whatever we hear, and must be given back unless
    /// the store refuses it.
    pub(super) async fn offer(&mut self, over: Option<Version>) -> Result<Written, LedgerError> {
        self.body.silence_ms = self.ledger.silence_ms(&self.body.action);
        let (ledger, entry) = (self.ledger, self.body.entry(self.fence.expected));
        self.outcome = Some(Status::after_failure(Class::Retryable, self.doubted));
        let asked = Instant::now();
        self.renewed = asked;
        let written = records::put(ledger.store(), self.fence.key, over, entry).await?;
        match &written {
            Written::Stored { at } => ledger.0.clock.observe(asked, *at),
            Written::Refused(record) => {
                self.outcome = None;
                record
                    .iter()
                    .for_each(|it| ledger.0.clock.observe(asked, it.read_at));
            }
        }
        Ok(written)
    }

    /// Does what must come between a claim and its request. Says whether the request may follow.
    ///
    /// Two processes with different recipes can each claim one action, under different keys. Each
    /// looks at the other's key after it has written its own, so at least one stands back.
    pub(crate) async fn prepare(&mut self, target: &Target) -> Result<bool, LedgerError> {
        if !target.has_other_keys() && self.body.marks.is_empty() {
            return Ok(true);
        }
        let (ledger, key) = (self.ledger, self.fence.key);
        let prepare = ledger.in_time(async {
            if ledger
                .look(target, Some(key))
                .await?
                .is_some_and(|other| other.stands())
            {
                return Ok(false);
            }
            match ledger.join_markers(Some(key), &mut self.body).await? {
                true => ledger.write(&mut self.fence, &mut self.body).await,
                false => Ok(true),
            }
        });
        Box::pin(prepare).await
    }

    /// Says whether the run's cap on the tool, if it has one, has room for this attempt.
    pub(crate) async fn take_place(&mut self) -> Result<bool, LedgerError> {
        let has_place = (self.ledger.take_place(Some(self.fence.key), &self.body)).await?;
        // No request leaves without a place, so an earlier owner that had none sent nothing.
        self.doubted &= has_place || !self.ledger.would_know_place(&self.body);
        Ok(has_place)
    }

    /// Whether a status check or an operator may by now have found that it did not happen.
    pub(crate) fn has_lapsed(&self) -> bool {
        self.renewed.elapsed() >= self.ledger.0.lease
    }

    pub(crate) fn attempt(&self) -> u64 {
        self.body.attempt
    }

    pub(crate) fn downstream_key(&self) -> DownstreamKey {
        DownstreamKey::new(self.fence.key, self.body.attempt)
    }

    /// Call this before the request is handed over.
    pub(crate) fn sending(&mut self) {
        tracing::debug!(record = %self.fence.key, tool = &*self.body.action.tool, resend = self.doubted, "claimed the action");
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
        let lease = Lease::until(self.renewed + self.ledger.0.lease);
        let mut work = poll_fn(|cx| lease.scope(|| work.as_mut().poll(cx)));
        if let Some(output) = poll_immediate(&mut work).await {
            return output.map_err(Failure::from_error);
        }
        let must_stop = self.body.action.status_check;
        let mut renew = Box::pin(self.renew(&lease));
        // The lease comes first, so that a process which was frozen sends nothing as it wakes.
        let output = poll_fn(|cx| {
            if renew.as_mut().poll(cx).is_ready() || must_stop && lease.has_ended() {
                return Poll::Ready(None);
            }
            work.poll_unpin(cx).map(Some)
        });
        let lost = || Failure::new(Code::Cancelled, "the call lost its claim in the ledger");
        output.await.ok_or_else(lost)?.map_err(Failure::from_error)
    }

    async fn renew(&mut self, held: &Lease) {
        let (ledger, lease) = (self.ledger, self.ledger.0.lease);
        let silence = self.body.silence_ms.map(Duration::from_millis);
        let (period, must_stop) = (silence.unwrap_or(lease) / 3, self.body.action.status_check);
        let mut pause = period.saturating_sub(self.renewed.elapsed());
        loop {
            sleep(pause).await;
            let (asked, end) = (Instant::now(), self.renewed + lease);
            let limit = if must_stop { end } else { asked + lease };
            pause = match timeout_at(limit, ledger.write(&mut self.fence, &mut self.body)).await {
                Ok(Ok(true)) => {
                    self.renewed = asked;
                    held.extend(asked + lease);
                    period.saturating_sub(asked.elapsed())
                }
                Ok(Ok(false)) if !must_stop => return pending().await,
                // Whoever took it after a short silence has left this call the rest of its lease.
                Ok(Ok(false)) if silence.is_some() => return sleep_until(end).await,
                Ok(Ok(false)) => return,
                _ if must_stop && Instant::now() + period / 8 >= end => return,
                _ => period / 8,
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
            if self.ledger.in_time(write).await.is_ok() {
                self.outcome = None;
            }
        }
    }

    /// Notes the failure that the claim is about to end with.
    pub(crate) fn note_failure(&mut self, failure: &Failure) {
        self.body.was_refused = !self.doubted && is_refusal(failure);
        if failure.class() == Class::Ambiguous && self.body.cause.is_none() {
            let message: String = failure.message().chars().take(MAX_CAUSE_CHARS).collect();
            self.body.cause = Some(format!("{}: {message}", failure.code()));
        }
        let is_own_error = failure.code() == Code::ToolError && failure.class() == Class::Ambiguous;
        if is_own_error && !self.doubted && self.body.action.repeats.is_some() {
            // Which spell it is, is read as the outcome is recorded.
            self.body.spell = Some(0);
        }
    }

    /// As [`end`](Self::end), for a caller that gets the answer afterwards unless it `has_left`.
    pub(crate) async fn answer(&mut self, ending: Result<Option<Json>, Class>, has_left: bool) {
        self.body.unread &= has_left || ending.is_err();
        if self.body.unread && ending.is_ok() {
            self.body.spell = Some(0);
        }
        self.is_answering = true;
        match self.body.action.repeats.is_some() {
            // Until the record is told, a repeat on purpose would pass for a twin of this call.
            true => Box::pin(tower_deadline::detach(self.end(ending))).await,
            false => self.end(ending).await,
        }
        self.is_answering = false;
    }

    /// Leaves it to a task to record `state`.
    fn hand_over(&mut self, state: Status) {
        // With no runtime left, the lease lapses, as after a crash.
        if let Ok(runtime) = Handle::try_current() {
            let (request, result) = (self.body.request.take(), self.body.result.take());
            let mut body = Body {
                state,
                unread: self.body.unread || self.is_answering && self.body.action.repeats.is_some(),
                request,
                result,
                ..(*self.body).clone()
            };
            if state == Status::InDoubt && !self.doubted {
                body.cause.get_or_insert_with(|| ABANDONED.into());
            }
            let (ledger, mut fence) = (self.ledger.clone(), self.fence);
            runtime.spawn(async move {
                let mut round = 0;
                while ledger
                    .try_late(&mut round, ledger.conclude(&mut fence, &mut body))
                    .await
                {}
            });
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
