//! What must hold for any layer.

use std::{error::Error, io, iter::successors, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower::{
    BoxError, Layer, Service, ServiceExt, buffer::Buffer, limit::ConcurrencyLimit,
    util::BoxCloneSyncService,
};
use tower_classify::{Class, Code, Failure};

use super::downstream::{Act, Downstream, Job};

pub(super) type Inner = BoxCloneSyncService<Job, u32, BoxError>;
type Stack = BoxCloneSyncService<Job, (), Failure>;

const SECOND: Duration = Duration::from_secs(1);

/// A layer, with its types erased.
pub(super) struct Subject(Box<dyn Fn(Inner) -> Stack>);

impl Subject {
    /// The bounds are those of axum's `Router::layer`, but for the error.
    pub(super) fn new<L>(layer: L) -> Self
    where
        L: Layer<Inner> + Clone + Send + Sync + 'static,
        L::Service: Service<Job, Error = Failure, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(Box::new(move |inner| {
            Stack::new(layer.layer(inner).map_response(drop))
        }))
    }

    fn over<S>(&self, inner: S) -> Stack
    where
        S: Service<Job, Response = u32, Error = BoxError, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        (self.0)(Inner::new(inner))
    }
}

async fn call(stack: &Stack, id: u32, act: Act) -> Result<(), Failure> {
    let answer = timeout(60 * SECOND, stack.clone().oneshot(Job { id, act })).await;
    answer.expect("the call is stuck")
}

async fn serves_ten_at_once(stack: Stack, downstream: &Downstream) {
    for answer in join_all((0..10).map(|id| call(&stack, id, Act::Succeed))).await {
        answer.unwrap();
    }
    assert_eq!(downstream.books.lock().calls, 10);
}

fn keeps_its_cause(failure: &Failure) -> bool {
    successors(failure.source(), |&error| error.source()).any(|error| error.is::<io::Error>())
}

pub(super) async fn calls_only_the_instance_that_is_ready(subject: Subject) {
    let downstream = Downstream::default();
    let mut stack = subject.over(downstream.clone());
    for id in 0..3 {
        let job = Job {
            id,
            act: Act::BeBusyTwice,
        };
        if stack.ready().await.unwrap().call(job).await.is_ok() {
            return assert_eq!(downstream.books.lock().calls, 3);
        }
    }
    panic!("the third attempt should succeed");
}

pub(super) async fn works_over_a_concurrency_limit(subject: Subject) {
    let downstream = Downstream::default();
    let stack = subject.over(ConcurrencyLimit::new(downstream.clone(), 1));
    serves_ten_at_once(stack, &downstream).await;
}

pub(super) async fn works_over_a_buffer(subject: Subject) {
    let downstream = Downstream::default();
    let stack = subject.over(Buffer::new(downstream.clone(), 1));
    serves_ten_at_once(stack, &downstream).await;
}

pub(super) async fn passes_backpressure_on(subject: Subject) {
    let downstream = Downstream::default();
    downstream.readiness.stall();
    let mut stack = subject.over(downstream.clone());
    let started = Instant::now();
    let resume = async {
        sleep(SECOND).await;
        downstream.readiness.resume();
    };
    let ready = tokio::spawn(async move {
        stack.ready().await.unwrap();
        started.elapsed()
    });
    assert_eq!(tokio::join!(ready, resume).0.unwrap(), SECOND);
}

pub(super) async fn a_broken_service_has_sent_nothing(subject: Subject) {
    let downstream = Downstream::default();
    downstream.readiness.fail();
    let failure = call(&subject.over(downstream.clone()), 0, Act::Succeed)
        .await
        .unwrap_err();
    assert_eq!(failure.class(), Class::Retryable);
    assert!(keeps_its_cause(&failure));
    assert_eq!(downstream.books.lock().calls, 0);
}

pub(super) async fn hands_a_failure_up_whole(subject: Subject) {
    let failure = call(&subject.over(Downstream::default()), 0, Act::Reject)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.class(), failure.message()),
        (Class::Fatal, "no such order")
    );
    assert!(keeps_its_cause(&failure));
}

pub(super) async fn an_unknown_error_is_ambiguous_and_is_not_repeated(subject: Subject) {
    let downstream = Downstream::default();
    let failure = call(&subject.over(downstream.clone()), 0, Act::FailOddly)
        .await
        .unwrap_err();
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(keeps_its_cause(&failure));
    assert_eq!(downstream.books.lock().calls, 1);
}

pub(super) async fn a_refusal_passes_up_after_one_call(subject: Subject) {
    let downstream = Downstream::default();
    let stack = subject.over(downstream.clone());
    for id in 1..=10 {
        let failure = call(&stack, id, Act::AwaitApproval).await.unwrap_err();
        assert_eq!(
            (failure.code(), failure.message()),
            (Code::ApprovalPending, "asked")
        );
        assert_eq!(downstream.books.lock().calls, id);
    }
}

pub(super) async fn a_dropped_call_frees_its_capacity(subject: Subject) {
    let stack = subject.over(ConcurrencyLimit::new(Downstream::default(), 1));
    timeout(SECOND, call(&stack, 0, Act::Hang))
        .await
        .unwrap_err();
    let started = Instant::now();
    call(&stack, 1, Act::Succeed).await.unwrap();
    assert!(started.elapsed() < SECOND);
}

pub(super) async fn a_panic_harms_no_later_call(subject: Subject) {
    let stack = subject.over(ConcurrencyLimit::new(Downstream::default(), 1));
    let panicking = tokio::spawn(stack.clone().oneshot(Job {
        id: 0,
        act: Act::Panic,
    }));
    assert!(panicking.await.unwrap_err().is_panic());
    call(&stack, 1, Act::Succeed).await.unwrap();
    assert_eq!(tower_deadline::remaining(), None);
}

pub(super) async fn the_ambient_deadline_reaches_the_service(subject: Subject) {
    let downstream = Downstream::default();
    let stack = subject.over(downstream.clone());
    tower_deadline::scope(Instant::now() + SECOND, call(&stack, 0, Act::Succeed))
        .await
        .unwrap();
    let time_left = downstream.books.lock().time_left;
    assert!(
        time_left.is_some_and(|left| left <= SECOND),
        "{time_left:?}"
    );
}
