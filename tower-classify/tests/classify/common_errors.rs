//! The errors of tower, tokio, `std::io` and anyhow, as those libraries make them.

use std::{
    error::Error,
    fmt,
    future::{Ready, pending},
    io::{self, ErrorKind},
    task::{self, Poll},
    time::Duration,
};

use anyhow::{Context, anyhow};
use futures_util::stream;
use tower::{
    Service, ServiceBuilder, ServiceExt,
    balance::p2c::Balance,
    buffer::Buffer,
    discover::Change,
    load::{CompleteOnResponse, PendingRequests},
    service_fn,
};
use tower_classify::{BoxError, Class, Code, Failure};

fn verdict(failure: &Failure) -> (Code, Class, bool) {
    (failure.code(), failure.class(), failure.is_outage())
}

const NEVER_SENT: (Code, Class, bool) = (Code::Unavailable, Class::Retryable, false);

#[derive(Debug)]
struct Wrapper<E>(E);

impl<E> fmt::Display for Wrapper<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the lookup failed")
    }
}

impl<E: Error + 'static> Error for Wrapper<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

struct Broken;

impl Service<()> for Broken {
    type Response = ();
    type Error = &'static str;
    type Future = Ready<Result<(), &'static str>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Err("broken"))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        panic!("called without being ready")
    }
}

async fn hang((): ()) -> Result<(), BoxError> {
    pending().await
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_in_doubt() {
    let second = Duration::from_secs(1);
    let towers = ServiceBuilder::new().timeout(second).service_fn(hang);
    for failure in [
        Failure::from(towers.oneshot(()).await.unwrap_err()),
        Failure::from(tokio::time::timeout(second, hang(())).await.unwrap_err()),
        Failure::from(io::Error::from(ErrorKind::TimedOut)),
    ] {
        assert_eq!(verdict(&failure), (Code::Timeout, Class::Ambiguous, true));
    }
}

#[tokio::test]
async fn what_tower_held_back_leaves_no_doubt_and_is_no_outage() {
    let full = ServiceBuilder::new().load_shed().concurrency_limit(0);
    let discovery = stream::iter([Err::<
        Change<u8, PendingRequests<Broken, CompleteOnResponse>>,
        _,
    >("no DNS")]);
    for error in [
        full.service_fn(hang).oneshot(()).await,
        Buffer::new(Broken, 1).oneshot(()).await,
        Balance::new(discovery).oneshot(()).await,
    ] {
        let failure = Failure::from(error.unwrap_err());
        assert_eq!(verdict(&failure), NEVER_SENT, "{failure:?}");
        assert!(failure.allows_retries());
    }
}

#[tokio::test]
async fn a_buffer_whose_worker_dies_leaves_doubt_only_for_a_call_that_it_had() {
    let panics = service_fn(|()| -> Ready<Result<(), BoxError>> { panic!("after the effect") });
    let mut buffer = Buffer::new(panics, 1);
    let in_flight = Failure::from(buffer.clone().oneshot(()).await.unwrap_err());
    assert_eq!(in_flight.class(), Class::Ambiguous);
    let later = Failure::from_ready_error(buffer.ready().await.err().unwrap());
    assert_eq!(verdict(&later), NEVER_SENT);
}

#[test]
fn an_io_error_is_definite_only_if_the_operation_was_refused() {
    for (kind, code) in [
        (ErrorKind::ConnectionRefused, Code::Unavailable),
        (ErrorKind::NotFound, Code::NotFound),
        (ErrorKind::PermissionDenied, Code::Forbidden),
        (ErrorKind::AlreadyExists, Code::Rejected),
        (ErrorKind::ConnectionReset, Code::Failed),
        (ErrorKind::BrokenPipe, Code::Failed),
        (ErrorKind::HostUnreachable, Code::Failed),
        (ErrorKind::StorageFull, Code::Failed),
    ] {
        let error = || io::Error::new(kind, "/home/secret");
        for failure in [
            Failure::from(error()),
            Failure::from(anyhow!(error())),
            Failure::from(anyhow!(error()).context("one").context("two")),
        ] {
            assert_eq!((failure.code(), failure.class()), (code, code.class()));
            assert!(!failure.to_string().contains("secret"));
        }
    }
}

#[test]
fn beneath_an_unknown_error_a_librarys_error_gives_only_its_code() {
    let refused = || Wrapper(io::Error::from(ErrorKind::ConnectionRefused));
    for failure in [Failure::from_error(refused()), anyhow!(refused()).into()] {
        assert_eq!(
            verdict(&failure),
            (Code::Unavailable, Class::Ambiguous, true)
        );
    }
    let missing = Failure::from_error(Wrapper(io::Error::from(ErrorKind::NotFound)));
    assert_eq!(verdict(&missing), (Code::NotFound, Class::Ambiguous, false));
}

#[test]
fn a_failure_keeps_its_class_in_any_wrapper() {
    let refused = io::Error::from(ErrorKind::ConnectionRefused);
    for original in [
        Failure::fatal("no such order"),
        Failure::retryable("busy").with_retry_after(Duration::from_secs(2)),
        Failure::from(refused).after_effect(),
    ] {
        let it = || original.clone();
        let with_context = || Err::<(), _>(it()).context("while paying").unwrap_err();
        for failure in [
            Failure::from(anyhow!(it())),
            Failure::from(with_context()),
            Failure::from_error(anyhow!(it())),
            Failure::from_error(with_context().context("again")),
            Failure::from_error(anyhow::Error::from_boxed(it().into())),
            Failure::from_error(Wrapper(Wrapper(it()))),
            Failure::from(io::Error::new(ErrorKind::NotFound, it())),
            Failure::from(anyhow!(io::Error::new(ErrorKind::NotFound, it()))),
        ] {
            assert_eq!(verdict(&failure), verdict(&original));
            assert_eq!(failure.to_string(), original.to_string());
        }
    }
}

#[test]
fn a_cycle_of_sources_ends() {
    #[derive(Debug)]
    struct Cycle;
    impl fmt::Display for Cycle {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Cycle {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }
    assert_eq!(Failure::from_error(Cycle).class(), Class::Ambiguous);
}

#[test]
fn a_handler_is_believed_of_its_own_failure_and_of_its_only_request() {
    let own = || Failure::retryable("busy");
    let refused = || Failure::from(io::Error::from(ErrorKind::ConnectionRefused));
    for (failure, class) in [
        (own(), Class::Retryable),
        (anyhow!(own()).context("own").into(), Class::Retryable),
        (refused().only_request(), Class::Retryable),
        (refused().after_effect().only_request(), Class::Ambiguous),
        (refused(), Class::Ambiguous),
        (anyhow!(refused()).into(), Class::Ambiguous),
        (own().never_sent(), Class::Ambiguous),
        // These two came out of a stack, so what was said inside it was about a part.
        (Failure::from_error(own()), Class::Ambiguous),
        (
            Failure::from_error(refused().only_request()),
            Class::Ambiguous,
        ),
    ] {
        let whole = failure.through_handler();
        assert_eq!((whole.code(), whole.class()), (Code::Unavailable, class));
    }
}
