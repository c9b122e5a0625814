//! A PUT through reqwest, whose body comes back. No contender backs off.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, body::Bytes, http::StatusCode, routing::put};
use benches::Comparison;
use examples::loopback;
use reqwest::{Client, Request, Response};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use tokio::runtime::Runtime;
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tower_breaker::BreakerLayer;
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::{Budget, RetryLayer};

use crate::{ATTEMPT_TIME, CALL_TIME, SIZES, peer, timed};

pub(crate) fn compare(runtime: &Runtime) {
    let url = runtime.block_on(loopback::serve(server())).unwrap();
    let [(small, few), (large, many)] = SIZES;
    for (work, path, bytes, status, target) in [
        (small, "echo", few, StatusCode::OK, Some(0.93)),
        (large, "echo", many, StatusCode::OK, None),
        ("a 503 and then a 200", "flaky", few, StatusCode::OK, None),
        ("a 400", "invalid", few, StatusCode::BAD_REQUEST, Some(0.9)),
    ] {
        let request = client()
            .put(format!("{url}/{path}"))
            .body(vec![b'x'; bytes]);
        let request = &request.build().unwrap();
        let bare = client();
        // With no layer, the caller sends a refused request again itself.
        let by_hand =
            async |request: Request| match bare.execute(request.try_clone().unwrap()).await {
                Ok(response) if is_transient(&response) => bare.execute(request).await,
                other => other,
            };
        Comparison::new(
            format!("reqwest call, {work}"),
            calls(runtime, ours(), request, status),
        )
        .against(
            "no layers",
            None,
            calls(runtime, service_fn(by_hand), request, status),
        )
        .against(
            "tower's timeout and retry",
            target,
            calls(runtime, towers(), request, status),
        )
        .against(
            "reqwest-retry 0.9",
            None,
            calls(runtime, middleware(), request, status),
        )
        .run();
    }
}

fn server() -> Router {
    let was_refused = Arc::new(AtomicBool::new(false));
    let flaky = move |body: Bytes| async move {
        match was_refused.fetch_not(Relaxed) {
            true => Ok(body),
            false => Err(StatusCode::SERVICE_UNAVAILABLE),
        }
    };
    let invalid = async |_: Bytes| (StatusCode::BAD_REQUEST, r#"{"error":{"code":"invalid"}}"#);
    Router::new()
        .route("/echo", put(async |body: Bytes| body))
        .route("/flaky", put(flaky))
        .route("/invalid", put(invalid))
}

fn client() -> Client {
    loopback::reqwest_builder().build().unwrap()
}

fn is_transient(response: &Response) -> bool {
    response.status().is_server_error()
}

fn ours() -> impl Service<Request, Response = Response, Error: Debug> {
    // The default budget would not pay for a retry on every call.
    let retry = RetryLayer::http().budget(Budget::new(500, 1.0));
    ServiceBuilder::new()
        .layer(DeadlineLayer::http(CALL_TIME))
        .layer(retry.backoff(Duration::ZERO, Duration::ZERO))
        .layer(BreakerLayer::http().per_host())
        .layer(DeadlineLayer::http(ATTEMPT_TIME))
        .service(client())
}

/// It has no breaker, and its timeouts end when the body begins.
fn towers() -> impl Service<Request, Response = Response, Error: Debug> {
    ServiceBuilder::new()
        .timeout(CALL_TIME)
        .layer(peer::retry(Request::try_clone, is_transient))
        .timeout(ATTEMPT_TIME)
        .service(client())
}

/// It has no breaker, and a timeout only for each attempt.
fn middleware() -> impl Service<Request, Response = Response, Error: Debug> {
    let policy = ExponentialBackoff::builder()
        .retry_bounds(Duration::ZERO, Duration::ZERO)
        .build_with_max_retries(2);
    let client = loopback::reqwest_builder().timeout(ATTEMPT_TIME);
    reqwest_middleware::ClientBuilder::new(client.build().unwrap())
        .with(RetryTransientMiddleware::new_with_policy(policy))
        .build()
}

fn calls(
    runtime: &Runtime,
    mut service: impl Service<Request, Response = Response, Error: Debug>,
    request: &Request,
    expected: StatusCode,
) -> impl FnMut(u64) -> Duration {
    timed(runtime, async move || {
        let ready = service.ready().await.unwrap();
        let response = ready.call(request.try_clone().unwrap()).await.unwrap();
        assert_eq!(response.status(), expected);
        response.bytes().await.unwrap();
    })
}
