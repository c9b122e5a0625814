//! reqwest's responses and axum's routes on the paused clock, with no socket.

use std::{convert::Infallible, future::pending, time::Duration};

use axum::{Router, routing::get};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use reqwest::{Body, Method, Request, Response, ResponseBuilderExt};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, buffer::BufferLayer, service_fn};
use tower_classify::{ClassifyLayer, Code, Failure, RespondLayer};
use tower_deadline::{DeadlineLayer, http::Limits, scope};

const SECOND: Duration = Duration::from_secs(1);
const HALF_SECOND: Duration = Duration::from_millis(500);

fn silence() -> stream::Pending<Result<&'static str, Infallible>> {
    stream::pending()
}

/// Never answers `/hang`. Any other path gets headers, and then nothing.
async fn upstream(request: Request) -> Result<Response, Failure> {
    if request.url().path() == "/hang" {
        pending::<()>().await;
    }
    Ok(http::Response::new(Body::wrap_stream(silence())).into())
}

fn request(path: &str) -> Request {
    let url = format!("http://localhost{path}");
    Request::new(Method::GET, url.parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_call_and_its_body_end_with_the_caller_s_time_through_a_buffer() {
    let stack = (BufferLayer::new(8), DeadlineLayer::http(10 * SECOND));
    let stack = stack.layer(service_fn(upstream));
    let call = |path| {
        scope(
            Instant::now() + HALF_SECOND,
            stack.clone().oneshot(request(path)),
        )
    };

    let start = Instant::now();
    let failure = Failure::from_error(call("/hang").await.unwrap_err());
    assert_eq!(
        (failure.code(), start.elapsed()),
        (Code::Timeout, HALF_SECOND)
    );

    let body = call("/stall").await.unwrap().text();
    assert!(body.await.unwrap_err().is_timeout());
    assert_eq!(start.elapsed(), 2 * HALF_SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_strictest_of_two_layers_ends_a_reqwest_body() {
    let total = |seconds| DeadlineLayer::http(seconds * SECOND);
    for (outer, inner, seconds) in [
        (total(30), total(10), 10),
        (total(10), total(30), 10),
        (total(30).idle(2 * SECOND), total(10), 2),
        (total(30), total(10).idle(2 * SECOND), 2),
        (total(30).idle(SECOND), total(10).idle(2 * SECOND), 1),
    ] {
        let start = Instant::now();
        let stack = (outer, inner).layer(service_fn(upstream));
        let response = stack.oneshot(request("/stall")).await.unwrap();
        assert!(response.text().await.unwrap_err().is_timeout());
        assert_eq!(start.elapsed(), seconds * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outer_layer_ends_a_body_whose_inner_layer_did_not_know_of_it() {
    let inner = DeadlineLayer::http(30 * SECOND).layer(service_fn(upstream));
    let stack = DeadlineLayer::http(SECOND).layer(inner.map_future(tower_deadline::detach));
    let start = Instant::now();
    let response = stack.oneshot(request("/stall")).await.unwrap();
    assert!(response.text().await.unwrap_err().is_timeout());
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn each_route_of_a_router_has_its_own_limits() {
    let events = Limits::new(3600 * SECOND).idle(30 * SECOND);
    let deadline = DeadlineLayer::http(10 * SECOND)
        .limits_of(move |request| request.path.ends_with("/events").then_some(events));
    let stream = async || axum::body::Body::from_stream(silence());
    let app = Router::new()
        .route("/orders/{id}", get(pending::<()>))
        .route("/orders/{id}/events", get(stream))
        .layer((RespondLayer::http(), deadline));

    for (path, status, seconds) in [("/orders/7", 504, 10), ("/orders/7/events", 200, 30)] {
        let start = Instant::now();
        let request = http::Request::get(path).body(String::new()).unwrap();
        let response = app.clone().oneshot(request).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.collect().await.is_err(), status == 200);
        assert_eq!(start.elapsed(), seconds * SECOND);
    }
}

const SPENT: [&str; 2] = [r#"{"error": {"code": "#, r#""insufficient_quota"}}"#];

/// Answers 429 with the first half of [`SPENT`], and the second after as many milliseconds as the
/// path says.
async fn refusing(request: Request) -> Result<Response, Failure> {
    let pause = Duration::from_millis(request.url().path()[1..].parse().unwrap());
    let rest = stream::once(async move {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        SPENT[1]
    });
    let body = stream::iter([SPENT[0]])
        .chain(rest)
        .map(Ok::<_, Infallible>);
    let head = http::Response::builder().status(429);
    let head = head.url(request.url().clone());
    Ok(head.body(Body::wrap_stream(body)).unwrap().into())
}

fn code_of(response: &Response) -> Code {
    response.extensions().get::<Failure>().unwrap().code()
}

#[tokio::test(start_paused = true)]
async fn an_error_s_body_is_classified_and_handed_on_whenever_it_comes() {
    let classify = ClassifyLayer::http().pass_responses();
    let stack = (classify, DeadlineLayer::http(2 * SECOND)).layer(service_fn(refusing));
    for (path, code, is_whole) in [
        ("/0", Code::QuotaExhausted, true),
        ("/500", Code::QuotaExhausted, true),
        ("/1500", Code::RateLimited, true),
        ("/2500", Code::RateLimited, false),
    ] {
        let response = stack.clone().oneshot(request(path)).await.unwrap();
        assert_eq!((code_of(&response), response.url().path()), (code, path));
        let text = response.text().await;
        assert_eq!(text.ok(), is_whole.then(|| SPENT.concat()), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_a_layer_has_replaced_is_the_one_that_is_classified() {
    let inner = DeadlineLayer::http(SECOND).layer(service_fn(refusing));
    let replacing = inner.map_response(|response: Response| {
        Response::from(http::Response::from(response).map(|_| "slow down"))
    });
    let stack = ClassifyLayer::http().pass_responses().layer(replacing);
    let response = stack.oneshot(request("/0")).await.unwrap();
    assert_eq!(code_of(&response), Code::RateLimited);
}
