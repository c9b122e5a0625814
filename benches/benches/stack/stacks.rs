//! deadline → retry → breaker → deadline, three ways. Each has three attempts and a retry budget,
//! and neither retries a rejection nor counts one against its breaker.

use std::time::Duration;

use tower::{Service, ServiceBuilder};
use tower_breaker::BreakerLayer;
use tower_classify::{Effect, Failure};
use tower_deadline::DeadlineLayer;
use tower_resilience::{
    circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer},
    retry::{RetryBudgetBuilder, RetryLayer as ResilienceRetryLayer},
    timelimiter::{TimeLimiterError, TimeLimiterLayer},
};
use tower_retry_jitter::{Budget, RetryLayer};

use crate::{
    downstream::{Behaviour, Downstream, Fault},
    loose::{Budgeted, Reclosing},
};

pub(crate) const TOTAL: Duration = Duration::from_secs(30);
pub(crate) const ATTEMPT: Duration = Duration::from_secs(10);
pub(crate) const BACKOFF: Duration = Duration::from_millis(1);

pub(crate) trait Stack:
    Service<u64, Response = u64, Error: Send, Future: Send> + Clone + Send + 'static
{
}

impl<S: Service<u64, Response = u64, Error: Send, Future: Send> + Clone + Send + 'static> Stack
    for S
{
}

pub(crate) fn ours(behaviour: Behaviour) -> impl Stack {
    let retry = match behaviour {
        // By default, the budget would soon end the retries that are to be timed.
        Behaviour::Down | Behaviour::Flaky => RetryLayer::new()
            .effect(Effect::Read)
            .backoff(BACKOFF, BACKOFF)
            .budget(Budget::new(500, 2.0)),
        _ => RetryLayer::new(),
    };
    ServiceBuilder::new()
        .layer(DeadlineLayer::new(TOTAL))
        .layer(retry)
        .layer(BreakerLayer::new())
        .layer(DeadlineLayer::new(ATTEMPT))
        .service(Downstream::<Failure>::new(behaviour))
}

pub(crate) fn loose_parts(behaviour: Behaviour) -> impl Stack {
    ServiceBuilder::new()
        .timeout(TOTAL)
        .map_err(|error| match error {
            recloser::Error::Inner(error) => error,
            recloser::Error::Rejected => Fault::Down.into(),
        })
        .retry(Budgeted::new())
        .layer_fn(Reclosing::new)
        .timeout(ATTEMPT)
        .service(Downstream::<Fault>::new(behaviour))
}

pub(crate) fn tower_resilience(behaviour: Behaviour) -> impl Stack {
    type AttemptError = TimeLimiterError<Fault>;
    let is_outage =
        |error: &AttemptError| !matches!(error, TimeLimiterError::Inner(Fault::Rejected));

    let limit = |limit| TimeLimiterLayer::builder().timeout_duration(limit).build();
    let budget = RetryBudgetBuilder::new()
        .token_bucket()
        .max_tokens(500)
        .build()
        .expect("the budget's options are valid");
    let retry = ResilienceRetryLayer::<u64, u64, CircuitBreakerError<AttemptError>>::builder()
        .max_attempts(3)
        .fixed_backoff(BACKOFF)
        .retry_on(move |error| matches!(error, CircuitBreakerError::Inner(e) if is_outage(e)))
        .budget(budget)
        .build();
    let breaker = CircuitBreakerLayer::builder()
        .consecutive_failures(5)
        .failure_classifier(move |result: &Result<u64, AttemptError>| {
            result.as_ref().is_err_and(is_outage)
        })
        .build()
        .expect("the breaker's options are valid");
    ServiceBuilder::new()
        .layer(limit(TOTAL))
        .layer(retry)
        .layer(breaker)
        .layer(limit(ATTEMPT))
        .service(Downstream::<Fault>::new(behaviour))
}
