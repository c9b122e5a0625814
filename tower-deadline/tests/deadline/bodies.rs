use std::{
    convert::Infallible,
    future::{Ready, ready},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_deadline::{
    DeadlineLayer,
    http::{HttpDeadlineLayer, Limits},
};

const SECOND: Duration = Duration::from_secs(1);

fn idle_2_total_10() -> HttpDeadlineLayer {
    DeadlineLayer::http(10 * SECOND).idle(2 * SECOND)
}

fn every_second() -> impl Stream<Item = ()> {
    stream::repeat(()).then(|()| sleep(SECOND))
}

fn dots(events: impl Stream<Item = ()>) -> impl Body<Data = Bytes, Error = Infallible> + Unpin {
    let frames = events.map(|()| Ok(Frame::data(Bytes::from("."))));
    StreamBody::new(Box::pin(frames))
}

fn echo<B>(request: Request<B>) -> Ready<Result<Response<B>, Failure>> {
    ready(Ok(Response::new(request.into_body())))
}

async fn body(
    layer: HttpDeadlineLayer,
    events: impl Stream<Item = ()>,
) -> impl Body<Data = Bytes, Error = Failure> + Unpin {
    let call = layer
        .layer(service_fn(echo))
        .oneshot(Request::new(dots(events)));
    call.await.unwrap().into_body()
}

async fn read(events: impl Stream<Item = ()>) -> (Result<usize, (Code, Class)>, Duration) {
    let start = Instant::now();
    let read = body(idle_2_total_10(), events).await.collect().await;
    let read = read.map(|all| all.to_bytes().len());
    (read.map_err(|it| (it.code(), it.class())), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn progress_resets_the_idle_limit_but_not_the_total() {
    let timeout = Err((Code::Timeout, Class::Ambiguous));
    assert_eq!(read(every_second().take(8)).await, (Ok(8), 8 * SECOND));
    assert_eq!(read(every_second()).await, (timeout, 10 * SECOND));
    assert_eq!(read(stream::pending()).await, (timeout, 2 * SECOND));
    let falls_silent = every_second().take(3).chain(stream::pending());
    assert_eq!(read(falls_silent).await, (timeout, 5 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_not_an_idle_server() {
    let mut body = body(idle_2_total_10(), every_second()).await;
    for _ in 0..2 {
        sleep(3 * SECOND).await;
        body.frame().await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_always_has_more_is_dropped_at_the_deadline() {
    let alive = Arc::new(());
    let held = alive.clone();
    let events = stream::repeat(held).map(drop);
    let mut body = body(idle_2_total_10(), events).await;
    sleep(10 * SECOND).await;
    assert!(body.frame().await.unwrap().is_err());
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[tokio::test(start_paused = true)]
async fn a_body_keeps_and_announces_its_callers_deadline() {
    let deadline = Instant::now() + SECOND;
    let events = stream::poll_fn(|_| {
        assert_eq!(tower_deadline::current(), Some(deadline));
        std::task::Poll::Pending
    });
    let body = tower_deadline::scope(deadline, body(idle_2_total_10(), events)).await;
    assert!(body.collect().await.is_err());
    assert_eq!(Instant::now(), deadline);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_times_out_is_counted() {
    let recorder = DebuggingRecorder::new();
    let _local = metrics::set_default_local_recorder(&recorder);
    let _ = read(stream::pending()).await;
    let (key, _, _, value) = recorder.snapshotter().snapshot().into_vec().remove(0);
    assert_eq!(
        (key.key().name(), value),
        ("tool_timeouts_total", DebugValue::Counter(1))
    );
}

#[tokio::test(start_paused = true)]
async fn a_route_s_limits_replace_both_of_the_layer_s() {
    let layer = idle_2_total_10().limits_of(|request| match request.path {
        "/quick" => Some(Limits::new(SECOND)),
        "/export" => Some(Limits::new(60 * SECOND)),
        "/events" => Some(Limits::new(60 * SECOND).idle(5 * SECOND)),
        _ => None,
    });
    for (path, if_busy, if_silent) in [
        ("/", 10, 2),
        ("/quick", 1, 1),
        ("/export", 60, 60),
        ("/events", 60, 5),
    ] {
        let busy = (every_second().boxed(), if_busy);
        for (events, seconds) in [busy, (stream::pending().boxed(), if_silent)] {
            let start = Instant::now();
            let request = Request::get(path).body(dots(events)).unwrap();
            let response = layer.layer(service_fn(echo)).oneshot(request).await;
            assert!(response.unwrap().collect().await.is_err());
            assert_eq!(start.elapsed(), seconds * SECOND, "{path}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_s_limit_includes_the_wait_for_readiness() {
    let hang = service_fn(|_| std::future::pending::<Result<Response<String>, Failure>>());
    let server = DeadlineLayer::http(10 * SECOND)
        .limits_of(|request| (request.path == "/export").then_some(Limits::new(60 * SECOND)))
        .layer(tower::limit::ConcurrencyLimit::new(hang, 1));
    let call = |path| server.clone().oneshot(Request::get(path).body(()).unwrap());

    let start = Instant::now();
    let holder = tokio::time::timeout(4 * SECOND, call("/"));
    let (_, export) = tokio::join!(holder, call("/export"));
    assert_eq!(export.unwrap_err().class(), Class::Ambiguous);
    assert_eq!(start.elapsed(), 60 * SECOND);
}

#[cfg(feature = "grpc")]
mod grpc {
    use super::*;

    /// The `grpc-timeout` and the ambient deadline beneath the layer.
    async fn seen(limit: Duration, timeout: Option<&str>) -> (Option<String>, Option<Duration>) {
        let mut request = Request::new(());
        if let Some(timeout) = timeout {
            request
                .headers_mut()
                .insert("grpc-timeout", timeout.parse().unwrap());
        }
        let seen = std::cell::Cell::new((None, None));
        let server = service_fn(|request: Request<()>| {
            let header = request.headers().get("grpc-timeout");
            seen.set((
                header.map(|it| it.to_str().unwrap().to_owned()),
                tower_deadline::remaining(),
            ));
            ready(Ok::<_, Failure>(Response::new(String::new())))
        });
        DeadlineLayer::grpc(limit)
            .layer(server)
            .oneshot(request)
            .await
            .unwrap();
        seen.take()
    }

    #[tokio::test(start_paused = true)]
    async fn any_limit_reaches_the_next_hop_and_is_only_rounded_up() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let limit = Duration::from_nanos((random.u64(..) >> random.u32(8..64)) + 1);
            let header = seen(limit, None).await.0.unwrap();
            let left = seen(Duration::MAX, Some(&header)).await.1.unwrap();
            assert!(limit <= left && left <= limit + limit / 10_000, "{header}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_sooner_of_header_and_limit_holds_and_is_passed_on() {
        for (timeout, passed_on, left) in [
            (None, "7200000m", 7200 * SECOND),
            (Some("3H"), "7200000m", 7200 * SECOND),
            (Some("1H"), "3600000m", 3600 * SECOND),
            (Some("1M"), "60000000u", 60 * SECOND),
            (Some("2S"), "2000000u", 2 * SECOND),
            (Some("50m"), "50000000n", SECOND / 20),
            (Some("7u"), "7000n", Duration::from_micros(7)),
        ] {
            assert_eq!(
                seen(7200 * SECOND, timeout).await,
                (Some(passed_on.into()), Some(left))
            );
        }
        assert_eq!(seen(Duration::MAX, None).await, (None, None));
        assert_eq!(
            seen(Duration::MAX, Some("99999999H")).await.0.unwrap(),
            "99999999H"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_malformed_timeout_is_ignored() {
        for timeout in [
            "",
            "S",
            "1",
            "1s",
            "-1S",
            "+1S",
            "1.5S",
            "1 S",
            "000000001S",
        ] {
            assert_eq!(
                seen(9 * SECOND, Some(timeout)).await.1,
                Some(9 * SECOND),
                "{timeout}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_times_out_ends_with_a_status() {
        let server = DeadlineLayer::grpc(SECOND).layer(service_fn(echo));
        let call = server.oneshot(Request::new(dots(stream::pending())));
        let body = call.await.unwrap();
        assert_eq!(
            body.collect().await.unwrap().trailers().unwrap()["grpc-status"],
            "4"
        );
    }
}
