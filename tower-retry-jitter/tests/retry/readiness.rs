use std::{
    pin::pin,
    task::{Context, Poll},
};

use futures_util::future::join_all;
use tokio::time::timeout;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit};
use tower_classify::{Class, Code, Effect, Failure};

use crate::fake::{OK, SECOND, Script, after, come_back_in, eager, fail};

#[tokio::test(start_paused = true)]
async fn retries_work_over_a_limit_of_one_and_a_buffer() {
    let down = || after(1, fail(Code::Unavailable));
    let service = ServiceBuilder::new()
        .layer(eager(Effect::Write).max_attempts(5))
        .concurrency_limit(1)
        .buffer(1)
        .service(Script::new([down(), down(), down(), down(), OK]));
    let calls = join_all((0..3).map(|_| service.clone().oneshot(())));
    let results = timeout(60 * SECOND, calls).await.unwrap();
    assert!(results.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_backoff_holds_no_capacity() {
    let script = Script::new([come_back_in(9 * SECOND), OK]);
    let service = eager(Effect::Write).layer(ConcurrencyLimit::new(script.clone(), 1));
    join_all([service.clone().oneshot(()), service.oneshot(())]).await;
    assert_eq!(script.arrivals(), [0.0, 0.0, 9.0]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_was_never_sent_gives_its_place_in_the_queue_back() {
    for first in [after(5, OK), after(5, come_back_in(50 * SECOND))] {
        let limited = ConcurrencyLimit::new(Script::new([first, OK]), 1);
        let mut service = eager(Effect::Read)
            .hedge_after(SECOND)
            .layer(limited.clone());
        let mut kept = pin!(service.ready().await.unwrap().call(()));
        let _ = timeout(9 * SECOND, &mut kept).await;
        timeout(SECOND, limited.oneshot(())).await.unwrap().unwrap();
    }
}

/// Breaks for good after its first call.
#[derive(Clone)]
struct Brittle(Script);

impl Service<()> for Brittle {
    type Response = usize;
    type Error = Failure;
    type Future = <Script as Service<()>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        if self.0.attempts() > 0 {
            return Poll::Ready(Err(Failure::retryable("broken")));
        }
        self.0.poll_ready(cx)
    }

    fn call(&mut self, (): ()) -> Self::Future {
        self.0.call(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_breaks_between_attempts_ends_the_call_and_keeps_the_doubt() {
    for code in [Code::Unavailable, Code::Timeout] {
        let service = eager(Effect::Idempotent).layer(Brittle(Script::new([fail(code)])));
        let failure = service.oneshot(()).await.unwrap_err();
        assert_eq!(
            (failure.message(), failure.class()),
            ("broken", code.class())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_breaks_before_a_hedge_leaves_the_first_attempt_alone() {
    let service = Brittle(Script::new([after(5, fail(Code::Timeout))]));
    let call = eager(Effect::Read)
        .hedge_after(SECOND)
        .layer(service)
        .oneshot(());
    assert_eq!(call.await.unwrap_err().class(), Class::Ambiguous);
}
