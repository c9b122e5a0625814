//! The peers, with all the glue that a careful user would write around them.
//!
//! They have the harness's limits: three attempts, 10 s each and 30 s in all. They check results,
//! have a retry budget, and retry an ambiguous failure only where a repeat is safe.

use std::{future::ready, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Sleep, sleep};
use tower::{
    ServiceBuilder, ServiceExt,
    retry::{
        Policy,
        budget::{Budget, TpsBudget},
    },
};
use tower_classify::{Class, Code, Failure};
use tower_resilience::{
    circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer},
    retry::{RetryBudgetBuilder, RetryLayer},
    timelimiter::{TimeLimiterError, TimeLimiterLayer},
};

use crate::{
    downstream::{Receipt, Request},
    process::Link,
};

pub(crate) const TOTAL: Duration = Duration::from_secs(30);
pub(crate) const ATTEMPT: Duration = Duration::from_secs(10);
const BACKOFF: Duration = Duration::from_millis(250);
const ATTEMPTS: u32 = 3;

fn is_safe_to_repeat(request: &Request) -> bool {
    !request.tool.writes() || request.arguments.key.is_some()
}

fn may_retry(failure: &Failure, is_safe_to_repeat: bool) -> bool {
    let class = failure.class();
    failure.allows_retries()
        && failure.retry_after().is_none_or(|wait| wait < TOTAL)
        && (class == Class::Retryable || class == Class::Ambiguous && is_safe_to_repeat)
}

fn checked(network: Link) -> Link {
    Link::new(network.and_then(|result: Value| {
        ready(match Receipt::deserialize(&result) {
            Ok(_) => Ok(result),
            Err(_) => Err(Failure::new(Code::InvalidResult, "not a receipt")),
        })
    }))
}

/// tower's timeout and retry, with its `TpsBudget`.
pub(crate) fn tower(network: Link) -> Link {
    let stack = ServiceBuilder::new()
        .map_err(Failure::from_error)
        .timeout(TOTAL)
        .retry(Careful {
            budget: Arc::default(),
            attempts: 0,
        })
        .map_err(Failure::from_error)
        .timeout(ATTEMPT);
    Link::new(stack.service(checked(network)))
}

#[derive(Clone)]
struct Careful {
    budget: Arc<TpsBudget>,
    attempts: u32,
}

impl Policy<Request, Value, Failure> for Careful {
    type Future = Sleep;

    fn retry(
        &mut self,
        request: &mut Request,
        result: &mut Result<Value, Failure>,
    ) -> Option<Sleep> {
        let Err(failure) = result else {
            self.budget.deposit();
            return None;
        };
        let backoff = (BACKOFF * (1 << self.attempts)).mul_f64(fastrand::f64());
        self.attempts += 1;
        let again = self.attempts < ATTEMPTS && may_retry(failure, is_safe_to_repeat(request));
        (again && self.budget.withdraw()).then(|| sleep(failure.retry_after().unwrap_or(backoff)))
    }

    fn clone_request(&mut self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

/// tower-resilience's time limiter, retry with a budget, and breaker.
pub(crate) fn tower_resilience(network: Link, has_breaker: bool) -> Link {
    // Its retry predicate does not see the request, so each kind of request gets a stack.
    let [careful, bold] = [false, true].map(|safe| resilient(network.clone(), safe, has_breaker));
    Link::new(tower::service_fn(move |request| {
        let stack = if is_safe_to_repeat(&request) {
            &bold
        } else {
            &careful
        };
        stack.clone().oneshot(request)
    }))
}

fn resilient(network: Link, is_safe_to_repeat: bool, has_breaker: bool) -> Link {
    let limited = |limit, inner| {
        let flatten = |error| match error {
            TimeLimiterError::Inner(failure) => failure,
            _ => Failure::new(Code::Timeout, "no answer came in time"),
        };
        let limiter = TimeLimiterLayer::builder().timeout_duration(limit).build();
        Link::new(
            ServiceBuilder::new()
                .map_err(flatten)
                .layer(limiter)
                .service(inner),
        )
    };
    let mut attempt = limited(ATTEMPT, checked(network));
    if has_breaker {
        let breaker = CircuitBreakerLayer::builder()
            .consecutive_failures(5)
            .failure_classifier(|result: &Result<Value, Failure>| {
                result.as_ref().is_err_and(Failure::is_outage)
            })
            .build()
            .expect("the breaker's options are valid");
        let flatten = |error| match error {
            CircuitBreakerError::Inner(failure) => failure,
            _ => Failure::new(Code::CircuitOpen, "the circuit is open"),
        };
        attempt = Link::new(
            ServiceBuilder::new()
                .map_err(flatten)
                .layer(breaker)
                .service(attempt),
        );
    }
    // No jitter: it comes from a generator that a seed cannot fix.
    let budget = RetryBudgetBuilder::new().token_bucket().build();
    let retry = RetryLayer::<Request, Value, Failure>::builder()
        .max_attempts(ATTEMPTS as usize)
        .exponential_backoff(BACKOFF)
        .retry_on(move |failure| may_retry(failure, is_safe_to_repeat))
        .budget(budget.expect("the defaults are valid"))
        .build();
    limited(
        TOTAL,
        Link::new(ServiceBuilder::new().layer(retry).service(attempt)),
    )
}
