//! A retried closure whose error holds a `Failure`.

use std::{error::Error, fmt, future::ready, io};

use tower::BoxError;
use tower_classify::{Class, Effect, Failure};
use tower_retry_jitter::{RetryLayer, retry};

use super::Effects;

#[derive(Debug)]
struct Wrapper(Failure);

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("while paying")
    }
}

impl Error for Wrapper {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

async fn keeps_doubt<E: Into<Failure> + 'static>(wrap: impl Fn(Failure) -> E) {
    let writes = Effects::default();
    let write = || {
        writes.add();
        ready(Err::<(), _>(wrap(match writes.count() {
            1 | 2 => Failure::ambiguous("the reply was lost"),
            _ => Failure::fatal("the token has expired"),
        })))
    };
    let _ = retry(write).when(|_| true).await;
    assert_eq!(writes.count(), 1);

    let idempotent = RetryLayer::new().effect(Effect::Idempotent);
    let end = idempotent.retry(write).when(|_| true).await;
    assert_eq!(writes.count(), 3);
    assert_eq!(end.map_err(E::into).unwrap_err().class(), Class::Ambiguous);
}

async fn does_not_multiply<E: 'static>(wrap: impl Fn(Failure) -> E) {
    let sends = Effects::default();
    let send = || {
        sends.add();
        ready(Err::<(), _>(wrap(Failure::retryable("busy"))))
    };
    let _ = retry(|| retry(send).when(|_| true)).when(|_| true).await;
    assert_eq!(sends.count(), 3);

    let spent = || {
        sends.add();
        ready(Err::<(), _>(wrap(Failure::retryable("").without_retries())))
    };
    let _ = retry(spent).when(|_| true).await;
    assert_eq!(sends.count(), 4);
}

#[tokio::test(start_paused = true)]
async fn doubt_is_seen_and_kept_in_each_error_that_converts() {
    keeps_doubt(anyhow::Error::from).await;
    keeps_doubt(|it| anyhow::Error::from(it).context("while paying")).await;
    keeps_doubt(|it| anyhow::Error::from(Wrapper(it))).await;
    keeps_doubt(|it| anyhow::Error::from_boxed(it.into())).await;
    keeps_doubt(|it| BoxError::from(anyhow::Error::from(it))).await;
    keeps_doubt(|it| BoxError::from(Wrapper(it))).await;
    keeps_doubt(io::Error::other).await;
    keeps_doubt(|it| io::Error::other(Wrapper(it))).await;
    keeps_doubt(reqwest_middleware::Error::from).await;
    keeps_doubt(|it| reqwest_middleware::Error::middleware(Wrapper(it))).await;
    keeps_doubt(tonic::Status::from).await;
}

#[tokio::test(start_paused = true)]
async fn nested_retries_do_not_multiply() {
    does_not_multiply(|it| anyhow::Error::from(it).context("while paying")).await;
    does_not_multiply(Box::<dyn Error>::from).await;
    does_not_multiply(io::Error::other).await;
    does_not_multiply(reqwest_middleware::Error::from).await;
}

#[tokio::test(start_paused = true)]
async fn an_error_keeps_its_type_unless_it_would_hide_a_doubt() {
    let busy = async || Err::<(), BoxError>(Wrapper(Failure::retryable("busy")).into());
    let end = retry(busy).when(|_| true).await;
    assert!(end.unwrap_err().is::<Wrapper>());

    let mut errors = [
        io::Error::other(Failure::ambiguous("the reply was lost")),
        io::ErrorKind::NotFound.into(),
    ]
    .into_iter();
    let end = RetryLayer::new()
        .effect(Effect::Idempotent)
        .retry(|| ready(Err::<(), _>(errors.next().unwrap())))
        .when(|error| error.kind() != io::ErrorKind::NotFound);
    let error = end.await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
    assert_eq!(Failure::from(error).class(), Class::Ambiguous);
}
