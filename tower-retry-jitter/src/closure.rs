//! Retries of a closure. [`Attempts`] decides, as it does for a service.

use std::{
    fmt,
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tower_classify::{Failure, carried};
use tower_service::Service;

use crate::{
    RetryLayer,
    attempts::{Attempts, NextStep},
    policy::{NoRetry, Policy},
};

/// Retries an async closure with the default options, and gives its own last error back.
///
/// Nothing runs until [`when`](RetryFn::when) says which errors are safe to retry.
///
/// ```
/// use std::io::{self, ErrorKind};
/// use tower_retry_jitter::retry;
///
/// # async fn connect(_: &str) -> io::Result<()> { Err(ErrorKind::ConnectionRefused.into()) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let link = retry(async || connect("db").await).when(|e| e.kind() == ErrorKind::ConnectionRefused).await;
/// assert_eq!(link.unwrap_err().kind(), ErrorKind::ConnectionRefused);
/// # }
/// ```
///
/// A closure that owns or changes what it captures does so before its future, as in
/// `move || { let db = db.clone(); async move { .. } }`.
///
/// For other options, or a [`Budget`](crate::Budget) that calls share, use [`RetryLayer::retry`].
pub fn retry<F, Fut, T, E>(operation: F) -> RetryFn<F, fn(&E, Duration)>
where
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    RetryLayer::new().retry(operation)
}

impl RetryLayer {
    /// Like [`retry`], with this layer's options, budget and hook. A closure is never hedged.
    ///
    /// ```
    /// # use tower_retry_jitter::RetryLayer;
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() {
    /// let patient = RetryLayer::new().max_attempts(5);
    /// let mut calls = 0;
    /// let busy = || { calls += 1; async { Err::<(), _>("busy") } };
    /// assert_eq!(patient.retry(busy).when(|e| *e == "busy").await, Err("busy"));
    /// assert_eq!(calls, 5);
    /// # }
    /// ```
    pub fn retry<F, Fut, T, E>(&self, operation: F) -> RetryFn<F, fn(&E, Duration)>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        RetryFn {
            operation,
            notify: |_, _| {},
            policy: self.policy.clone(),
        }
    }
}

/// A closure that is about to be retried. [`when`](Self::when) comes last, and runs it.
#[must_use = "nothing runs until `.when(..)` is awaited"]
pub struct RetryFn<F, N> {
    operation: F,
    notify: N,
    policy: Arc<Policy>,
}

// Not `AsyncFnMut`: the compiler cannot prove its future `Send` if the closure borrows.
impl<F, Fut, N, T, E> RetryFn<F, N>
where
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    N: FnMut(&E, Duration),
    E: 'static,
{
    /// Calls `notify` before each wait, with the closure's own error and the length of the wait.
    pub fn notify<M: FnMut(&E, Duration)>(self, notify: M) -> RetryFn<F, M> {
        RetryFn {
            operation: self.operation,
            notify,
            policy: self.policy,
        }
    }

    /// Runs the closure, and again after each error that `accepts`, while attempts and time are left.
    ///
    /// To accept an error is to say that a repeat is safe. After a timeout, that of a write is not.
    ///
    /// A [`Failure`] knows that itself, bare or inside any error that converts into one, such as
    /// anyhow's. So it must also pass the [layer's rules](crate#what-is-retried), where a call is a
    /// write unless [`effect`](RetryLayer::effect) says otherwise. Inside an error type of your
    /// own it is out of sight, and `accepts` must ask it.
    ///
    /// No wait passes the ambient deadline. An attempt in flight is left to the deadline layer.
    pub async fn when(mut self, mut accepts: impl FnMut(&E) -> bool) -> Result<T, E> {
        let effect = self.policy.effect.unwrap_or_default();
        let mut attempts = Attempts::new(self.policy, (), effect, Some((NoService, ())));
        loop {
            let error = match (self.operation)().await {
                Ok(value) => {
                    attempts.succeed(&mut ());
                    return Ok(value);
                }
                Err(error) => error,
            };
            let failure =
                carried::find(&error).unwrap_or_else(|| Failure::retryable("the closure failed"));
            let end = if accepts(&error) {
                match attempts.after(failure.into()) {
                    NextStep::Return(result) => result.err(),
                    NextStep::Retry(wait, last) => {
                        (self.notify)(&error, wait);
                        tokio::time::sleep(wait).await;
                        let is_late = tower_deadline::remaining() == Some(Duration::ZERO);
                        is_late.then(|| attempts.give_up(last, NoRetry::NoTime))
                    }
                }
            } else {
                Some(attempts.give_up(failure, NoRetry::Declined))
            };
            if let Some(whole_call) = end {
                // It keeps the doubt of an earlier attempt, and stops the retry layers further out.
                return Err(carried::amend(error, &whole_call));
            }
            drop(attempts.retry());
        }
    }
}

/// Takes the service's place. A closure cannot be one, since it and its error need not be `Clone`.
#[derive(Clone)]
struct NoService;

impl Service<()> for NoService {
    type Response = ();
    type Error = Failure;
    type Future = Ready<Result<(), Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        ready(Ok(()))
    }
}

impl<F, N> fmt::Debug for RetryFn<F, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryFn")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
