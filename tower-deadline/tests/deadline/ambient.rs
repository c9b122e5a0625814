use std::{
    future::{pending, poll_fn, ready},
    panic::AssertUnwindSafe,
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_classify::{Class, Failure};
use tower_deadline::{DeadlineLayer, Expired, current, detach, inherit, remaining, scope, within};

use crate::fake::{FOREVER, SECOND, limited, sleeper, timeout_of};

#[tokio::test(start_paused = true)]
async fn the_deadline_shows_in_call_and_in_the_future_and_nowhere_else() {
    let service = service_fn(|()| {
        let in_call = remaining();
        async move {
            sleep(SECOND).await;
            Ok::<_, Failure>((in_call, remaining()))
        }
    });
    let call = DeadlineLayer::new(3 * SECOND).layer(service).oneshot(());
    let (seen, sibling) = tokio::join!(call, async { remaining() });
    assert_eq!(seen.unwrap(), (Some(3 * SECOND), Some(2 * SECOND)));
    assert_eq!((sibling, remaining()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_child_never_outlives_its_parent() {
    for (outer, inner) in [(2, 9), (9, 2), (2, 2)] {
        let child = limited(inner * SECOND, async {
            assert_eq!(remaining(), Some(2 * SECOND));
            pending::<Result<(), Failure>>().await
        });
        let ended = timeout_of(limited(outer * SECOND, child)).await;
        assert_eq!(ended, (Class::Ambiguous, 2 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_reports_its_own_limit_and_leaves_the_parents_to_the_parent() {
    for (inner, child_reports) in [(1, true), (2, true), (3, false)] {
        let parent = limited(2 * SECOND, async {
            let child = limited(inner * SECOND, pending::<Result<(), Failure>>());
            Ok(child.await.is_err())
        });
        assert_eq!(parent.await.is_ok(), child_reports);
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_keeps_its_parents_deadline_after_the_parent_is_done() {
    let escaped = limited(2 * SECOND, async {
        let mut child = DeadlineLayer::new(9 * SECOND).layer(sleeper());
        Ok(child.ready().await?.call(FOREVER))
    });
    let ended = timeout_of(escaped.await.unwrap()).await;
    assert_eq!(ended, (Class::Ambiguous, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_child_behind_a_buffer_is_bound_by_its_parent() {
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(2 * SECOND))
        .buffer(1)
        .layer(DeadlineLayer::new(9 * SECOND))
        .service_fn(|()| async { Ok::<_, Failure>(remaining()) });
    assert_eq!(service.oneshot(()).await.unwrap(), Some(2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_inherits_the_deadline_only_when_asked() {
    let spawner = limited(2 * SECOND, async {
        let child = DeadlineLayer::inherited().layer(sleeper()).oneshot(FOREVER);
        let plain = tokio::spawn(async { current() });
        Ok((plain, tokio::spawn(inherit(timeout_of(child)))))
    });
    let (plain, heir) = spawner.await.unwrap();
    assert_eq!(plain.await.unwrap(), None);
    assert_eq!(heir.await.unwrap(), (Class::Ambiguous, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_scope_can_only_tighten_unless_it_is_detached() {
    let (soon, late) = (Instant::now() + SECOND, Instant::now() + 9 * SECOND);
    let read = || async { current() };
    assert_eq!(scope(soon, scope(late, read())).await, Some(soon));
    assert_eq!(scope(late, scope(soon, read())).await, Some(soon));
    assert_eq!(scope(soon, detach(scope(late, read()))).await, Some(late));
}

#[tokio::test]
async fn a_panic_leaves_no_deadline_behind() {
    let call = limited::<()>(SECOND, async { panic!("in the service") });
    assert!(AssertUnwindSafe(call).catch_unwind().await.is_err());
    assert_eq!(current(), None);
}

#[tokio::test(start_paused = true)]
async fn within_waits_for_as_long_as_there_is_time() {
    assert_eq!(within(sleep(FOREVER)).await, Ok(()));
    let at = Instant::now() + 2 * SECOND;
    assert_eq!(scope(at, within(sleep(SECOND))).await, Ok(()));
    assert_eq!(scope(at, within(pending::<()>())).await, Err(Expired));
    assert_eq!(Instant::now(), at);
    assert_eq!(scope(at, within(ready(()))).await, Err(Expired));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_ends_on_the_deadline_sends_nothing() {
    let call = limited(SECOND, async {
        within(sleep(SECOND)).await?;
        pending::<Result<(), Failure>>().await
    });
    assert_eq!(timeout_of(call).await, (Class::Retryable, SECOND));
}

async fn wait_to_send() -> Result<(), Failure> {
    Ok(within(pending()).await?)
}

#[tokio::test(start_paused = true)]
async fn a_waiter_speaks_before_every_layer_around_it() {
    for (outer, inner) in [(2, 9), (9, 2), (2, 2)] {
        let call = limited(outer * SECOND, limited(inner * SECOND, wait_to_send()));
        assert_eq!(timeout_of(call).await, (Class::Retryable, 2 * SECOND));
    }
}

#[tokio::test]
async fn a_waiter_speaks_first_when_the_deadline_passes_in_the_middle_of_a_poll() {
    let mut waiter = Box::pin(wait_to_send());
    let slow_to_return = poll_fn(|cx| {
        let poll = waiter.poll_unpin(cx);
        if let (Poll::Pending, Some(left)) = (&poll, remaining()) {
            std::thread::sleep(left);
        }
        poll
    });
    let (class, _) = timeout_of(limited(Duration::from_millis(20), slow_to_return)).await;
    assert_eq!(class, Class::Retryable);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn waiters_speak_first_on_many_threads() {
    let calls = (0..500).map(|n| {
        let limit = Duration::from_micros(n * 37);
        tokio::spawn(timeout_of(limited(limit, limited(limit, wait_to_send()))))
    });
    for ended in join_all(calls).await {
        assert_eq!(ended.unwrap().0, Class::Retryable);
    }
}

/// On the real clock, since the paused one stands still during a `call`.
#[tokio::test]
async fn only_the_first_ample_limit_within_a_call_begins_with_its_parents() {
    let deadline_of = |limit| {
        let report = service_fn(|()| ready(Ok::<_, Failure>(current().unwrap())));
        let mut child = DeadlineLayer::new(limit).layer(report);
        child.call(()).now_or_never().unwrap().unwrap()
    };
    let (ample, brief) = (60 * SECOND, SECOND * 9 / 10);
    for (limit, is_shared) in [(ample, true), (brief, false)] {
        let parent = service_fn(|()| {
            std::thread::sleep(SECOND / 1000);
            let now = Instant::now();
            assert_eq!(deadline_of(limit) < now + limit, is_shared);
            assert!(deadline_of(limit) >= now + limit);
            ready(Ok::<_, Failure>(()))
        });
        let parent = DeadlineLayer::new(600 * SECOND).layer(parent);
        parent.oneshot(()).await.unwrap();
    }

    // A reading that nobody took is not left for a later call.
    deadline_of(ample);
    std::thread::sleep(SECOND / 1000);
    let now = Instant::now();
    assert!(deadline_of(ample) >= now + ample);
}
