//! Which request bodies are sent again, and that all arrive intact.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use tower::{Layer, ServiceExt, service_fn};
use tower_breaker::BreakerLayer;
use tower_classify::{BoxError, Class};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::{RetryLayer, http::ReplayBody};

use super::{
    hyper_client::retry,
    upstream::{Upstream, hyper_client, status},
};

/// The bodies that the server received, when the first answer is a 429 and 5 bytes can be kept.
async fn received<B>(body: B) -> Vec<Bytes>
where
    B: ReplayBody<Error: Into<BoxError>> + Send + 'static,
{
    let server = Upstream::start([status(429), status(200)]).await;
    let client = retry().replay_limit(5).layer(hyper_client());
    client
        .oneshot(Request::post(&server.url).body(body).unwrap())
        .await
        .unwrap();
    server
        .requests()
        .into_iter()
        .map(Request::into_body)
        .collect()
}

fn full(text: &'static str) -> Full<Bytes> {
    text.into()
}

#[tokio::test]
async fn a_body_within_the_limit_is_sent_again() {
    assert_eq!(received(Empty::new()).await, ["", ""]);
    for bodies in [
        received(full("12345")).await,
        received(String::from("12345")).await,
        received(full("12345").boxed()).await,
        received(full("12345").boxed_unsync()).await,
        received(axum::body::Body::from("12345")).await,
        received(reqwest::Body::from("12345")).await,
    ] {
        assert_eq!(bodies, ["12345", "12345"]);
    }
}

#[tokio::test]
async fn a_larger_body_or_a_stream_is_sent_once() {
    assert_eq!(received(full("123456")).await, ["123456"]);
    assert_eq!(received(full("123456").boxed()).await, ["123456"]);

    let chunks = || stream::iter(["1", "2"]).map(|it| Ok::<_, Infallible>(Bytes::from(it)));
    let frames = StreamBody::new(chunks().map(|it| it.map(Frame::data)));
    assert_eq!(received(frames).await, ["12"]);
    assert_eq!(
        received(axum::body::Body::from_stream(chunks())).await,
        ["12"]
    );
}

/// States its length at once, and ends only after `delay`.
fn late(delay: Duration) -> axum::body::Body {
    let trailers = async move {
        tokio::time::sleep(delay).await;
        Some(Ok(HeaderMap::new()))
    };
    axum::body::Body::new(full("12345").with_trailers(trailers))
}

#[tokio::test]
async fn a_body_of_known_length_is_waited_for() {
    assert_eq!(
        received(late(Duration::from_millis(20))).await,
        ["12345", "12345"]
    );
}

#[tokio::test]
async fn a_deadline_that_passes_while_the_body_is_read_says_not_sent() {
    let server = Upstream::start([status(200)]).await;
    let client = DeadlineLayer::new(Duration::from_millis(20)).layer(retry().layer(hyper_client()));
    let request = Request::post(&server.url)
        .body(late(Duration::from_secs(600)))
        .unwrap();
    assert_eq!(
        client.oneshot(request).await.unwrap_err().class(),
        Class::Retryable
    );
    assert!(server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_presets_go_straight_onto_a_function_and_its_last_response_is_handed_on() {
    async fn check<B: ReplayBody + From<&'static str>>() {
        let calls = std::cell::Cell::new(0);
        let busy = service_fn(|_: Request<B>| {
            calls.set(calls.get() + 1);
            std::future::ready(Response::builder().status(429).body(B::from("busy")))
        });
        let breaker = BreakerLayer::http().consecutive_failures(3);
        let stack = (RetryLayer::http(), breaker).layer(busy);
        let call = || stack.clone().oneshot(Request::new(B::from("order 7")));
        assert_eq!(call().await.unwrap().status(), 429);
        assert_eq!(call().await.unwrap_err().code().as_str(), "CIRCUIT_OPEN");
        assert_eq!(calls.get(), 3);
    }
    check::<String>().await;
    check::<Full<Bytes>>().await;
}
