//! One call across its attempts: the means to send it again, and how it ends.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;
use tower_classify::{BoxError, Class, Effect, Failure, capacity};
use tower_service::Service;
use tracing::debug;

use crate::{
    Retrying, Strategy,
    hook::Hook,
    policy::{EarlierAttempts, NoRetry, Policy, check_failure},
};

pub(crate) struct Attempts<S, P, Request> {
    policy: Arc<Policy>,
    strategy: P,
    effect: Effect,
    /// `None` once no further attempt can be made.
    spare: Option<(S, Request)>,
    /// Made on demand, to keep a healthy call small.
    history: Option<Box<EarlierAttempts>>,
}

/// An attempt that failed, with the `Ok` response that the failure was read from, if any.
pub(crate) struct FailedAttempt<Response> {
    pub(crate) failure: Failure,
    response: Option<Response>,
}

impl<Response> From<Failure> for FailedAttempt<Response> {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            response: None,
        }
    }
}

pub(crate) enum NextStep<Response> {
    Retry(Duration, Failure),
    Return(Result<Response, Failure>),
}

impl<S, P, Request> Attempts<S, P, Request>
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    P: Strategy<Request, S::Response>,
{
    pub(crate) fn new(
        policy: Arc<Policy>,
        strategy: P,
        effect: Effect,
        spare: Option<(S, Request)>,
    ) -> Self {
        Self {
            policy,
            strategy,
            effect,
            spare,
            history: None,
        }
    }

    /// How long the attempt in flight may take before it is hedged, if it may be.
    pub(crate) fn hedge_after(&self) -> Option<Duration> {
        let allowed = self.effect == Effect::Read && self.spare.is_some();
        self.policy.hedge_after.filter(|_| allowed)
    }

    pub(crate) fn judge(
        &self,
        result: Result<S::Response, S::Error>,
    ) -> Result<S::Response, FailedAttempt<S::Response>> {
        let (failure, response) = match result {
            Ok(response) => match self.strategy.failure_of(&response) {
                None => return Ok(response),
                Some(failure) => (failure, Some(response)),
            },
            Err(error) => (Failure::from_error(error), None),
        };
        Err(FailedAttempt { failure, response })
    }

    #[inline]
    pub(crate) fn succeed(&mut self, response: &mut S::Response) {
        if self.is_in_doubt() {
            self.strategy.keep_doubt(response);
        }
        if let Some(budget) = &self.policy.budget {
            budget.deposit();
        }
        self.close();
    }

    /// Notes a failure that does not end the call, because another attempt is in flight.
    pub(crate) fn set_aside(&mut self, failure: &Failure) {
        self.history().keep_hint(failure, Instant::now());
    }

    pub(crate) fn after(&mut self, failed: FailedAttempt<S::Response>) -> NextStep<S::Response> {
        let FailedAttempt { failure, response } = failed;
        let reason = match self.reserve_retry(&failure) {
            Ok(wait) => {
                let doubt = failure.class() == Class::Ambiguous && self.effect != Effect::Read;
                self.history().in_doubt |= doubt;
                self.release_capacity();
                debug!(
                    tool = %self.policy.name,
                    attempts = self.sent(),
                    code = %failure.code(),
                    class = %failure.class(),
                    ?wait,
                    "retrying",
                );
                if let Some(Hook(hook)) = &self.policy.on_retry {
                    hook(Retrying {
                        attempts: self.sent(),
                        failure: &failure,
                        wait,
                    });
                }
                return NextStep::Retry(wait, failure);
            }
            Err(reason) => reason,
        };
        let Some(mut response) = response.filter(|_| !self.is_in_doubt()) else {
            return NextStep::Return(Err(self.give_up(failure, reason)));
        };
        self.log_no_retry(&failure, reason);
        if self.history.is_some() {
            self.strategy.on_give_up(&mut response);
        }
        self.close();
        NextStep::Return(Ok(response))
    }

    fn reserve_retry(&mut self, failure: &Failure) -> Result<Duration, NoRetry> {
        check_failure(failure, self.effect)?;
        if self.sent() >= self.policy.max_attempts {
            return Err(NoRetry::AttemptsUsed);
        }
        if self.spare.is_none() {
            return Err(NoRetry::NotCopyable);
        }
        let history = self.history();
        let (failures, floor) = (history.attempts, history.floor(failure, Instant::now));
        let remaining = tower_deadline::remaining();
        let wait = self.policy.wait(failures, floor, remaining);
        let wait = wait.ok_or(NoRetry::NoTime)?;
        if !self.policy.withdraw() {
            self.policy.count("tool_retries_refused_total");
            return Err(NoRetry::BudgetSpent);
        }
        Ok(wait)
    }

    fn log_no_retry(&self, last: &Failure, reason: NoRetry) {
        debug!(
            tool = %self.policy.name,
            attempts = self.sent(),
            code = %last.code(),
            class = %last.class(),
            "not retrying: {}",
            reason.as_str(),
        );
    }

    /// The failure of the whole call, given that of its last attempt.
    pub(crate) fn give_up(&mut self, last: Failure, reason: NoRetry) -> Failure {
        self.log_no_retry(&last, reason);
        // A history means that this layer tried again or chose not to, so no other should.
        let failure = match &self.history {
            Some(history) if history.in_doubt => last.after_effect().without_retries(),
            Some(_) => last.without_retries(),
            None => last,
        };
        self.close();
        failure
    }

    /// Gives back what `poll_ready` reserved for a hedge that was never sent.
    fn release_capacity(&mut self) {
        if let Some((service, _)) = &mut self.spare {
            capacity::release(service);
        }
    }

    /// Lets go of the service now: the caller may keep a finished future for long.
    fn close(&mut self) {
        self.spare = None;
    }

    pub(crate) fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let (service, _) = self.spare.as_mut().expect("another attempt is possible");
        let ready = service.poll_ready(cx).map_err(Failure::from_ready_error);
        if let Poll::Ready(Err(_)) = ready {
            self.close();
        }
        ready
    }

    pub(crate) fn retry(&mut self) -> S::Future {
        self.policy.count("tool_retries_total");
        self.send()
    }

    /// Sends a hedge if there is budget and time for it.
    pub(crate) fn hedge(&mut self) -> Option<S::Future> {
        let reason = if tower_deadline::remaining() == Some(Duration::ZERO) {
            NoRetry::NoTime
        } else if !self.policy.withdraw() {
            NoRetry::BudgetSpent
        } else {
            debug!(tool = %self.policy.name, "hedging: the read has had no answer yet");
            self.policy.count("tool_hedges_total");
            return Some(self.send());
        };
        debug!(tool = %self.policy.name, "not hedging: {}", reason.as_str());
        self.release_capacity();
        None
    }

    fn send(&mut self) -> S::Future {
        let (mut service, mut request) = self.spare.take().expect("another attempt is possible");
        let history = self.history();
        history.attempts += 1;
        let attempt = history.attempts;
        if attempt < self.policy.max_attempts {
            let copy = self.strategy.clone_request(&request);
            self.spare = copy.map(|copy| (service.clone(), copy));
        }
        self.strategy.on_retry(&mut request, attempt);
        service.call(request)
    }

    fn is_in_doubt(&self) -> bool {
        self.history.as_ref().is_some_and(|it| it.in_doubt)
    }

    /// How many attempts have been sent.
    fn sent(&self) -> u32 {
        self.history.as_ref().map_or(1, |history| history.attempts)
    }

    fn history(&mut self) -> &mut EarlierAttempts {
        self.history
            .get_or_insert_with(|| Box::new(EarlierAttempts::new()))
    }
}
