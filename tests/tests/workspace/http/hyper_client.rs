use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_breaker::{BreakerLayer, State};
use tower_classify::{Class, ClassifyLayer, Code};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::{Budget, RetryLayer, http::Http};

use super::upstream::{Reply, Upstream, answer, closed_port, hyper_client, status};

const MILLISECOND: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_secs(60);
const SPENT: &str = r#"{"error": {"type": "insufficient_quota"}}"#;

pub(super) fn retry() -> RetryLayer<Http> {
    RetryLayer::http().backoff(MILLISECOND, MILLISECOND)
}

fn request(method: Method, url: &str) -> Request<Full<Bytes>> {
    let builder = Request::builder().method(method).uri(url);
    builder
        .header("idempotency-key", "k1")
        .body("order 7".into())
        .unwrap()
}

/// The status or class that a call ends with, and how many requests the server saw.
async fn send(
    layer: RetryLayer<Http>,
    method: Method,
    script: &[Reply],
) -> (Result<u16, Class>, usize) {
    let server = Upstream::start(script).await;
    let result = layer
        .layer(hyper_client())
        .oneshot(request(method.clone(), &server.url))
        .await;
    for seen in server.requests() {
        assert_eq!(
            (seen.method(), &seen.body()[..]),
            (&method, &b"order 7"[..])
        );
        assert_eq!(seen.headers()["idempotency-key"], "k1");
    }
    let result = result
        .map(|it| it.status().as_u16())
        .map_err(|it| it.class());
    (result, server.requests().len())
}

#[tokio::test]
async fn after_a_502_a_read_is_retried_and_a_write_is_not() {
    let script = [status(502), status(200)];
    assert_eq!(send(retry(), Method::GET, &script).await, (Ok(200), 2));
    assert_eq!(send(retry(), Method::PUT, &script).await, (Ok(200), 2));
    assert_eq!(send(retry(), Method::POST, &script).await, (Ok(502), 1));
    assert_eq!(send(retry(), Method::PATCH, &script).await, (Ok(502), 1));
}

#[tokio::test]
async fn a_write_is_retried_only_if_it_did_nothing() {
    let busy = answer(503, &[("retry-after", "0")], "");
    assert_eq!(
        send(
            retry(),
            Method::POST,
            &[status(429), status(529), status(200)]
        )
        .await,
        (Ok(200), 3)
    );
    assert_eq!(send(retry(), Method::POST, &[busy]).await, (Ok(503), 1));
    assert_eq!(
        send(retry(), Method::POST, &[Reply::Reset]).await,
        (Err(Class::Ambiguous), 1)
    );
}

#[tokio::test]
async fn a_keyed_write_is_retried_until_its_doubt_ends() {
    let keyed = async |script| send(retry().honours_keys(), Method::POST, script).await;
    let (success, conflict, expired) = (
        [Reply::Reset, status(409), status(200)],
        [Reply::Reset, status(409)],
        [Reply::Reset, status(401)],
    );
    assert_eq!(keyed(&success).await, (Ok(200), 3));
    assert_eq!(keyed(&conflict).await, (Err(Class::Ambiguous), 3));
    assert_eq!(keyed(&expired).await, (Err(Class::Ambiguous), 2));
}

#[tokio::test]
async fn honouring_keys_does_nothing_for_a_write_without_one() {
    let server = Upstream::start([Reply::Reset]).await;
    let unkeyed = Request::post(&server.url).body(String::new()).unwrap();
    retry()
        .honours_keys()
        .layer(hyper_client())
        .oneshot(unkeyed)
        .await
        .unwrap_err();
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn spent_credit_is_handed_on_whole_and_trips_nothing() {
    let server = Upstream::start([answer(429, &[], SPENT)]).await;
    let breaker = BreakerLayer::http().consecutive_failures(1);
    let client = ServiceBuilder::new()
        .layer(retry())
        .layer(&breaker)
        .service(hyper_client());

    let response = client
        .oneshot(request(Method::GET, &server.url))
        .await
        .unwrap();
    assert_eq!(response.collect().await.unwrap().to_bytes(), SPENT);
    assert_eq!(
        (server.requests().len(), breaker.circuit().state()),
        (1, State::Closed)
    );

    let prose = answer(429, &[], r#"{"error": {"message": "quota exceeded"}}"#);
    assert_eq!(send(retry(), Method::GET, &[prose]).await, (Ok(429), 3));
}

#[tokio::test]
async fn retry_after_is_a_floor_and_a_long_one_ends_the_call() {
    let start = Instant::now();
    let script = [answer(429, &[("retry-after-ms", "150")], ""), status(200)];
    assert_eq!(send(retry(), Method::GET, &script).await, (Ok(200), 2));
    assert!(start.elapsed() >= 150 * MILLISECOND);

    let days = answer(429, &[("retry-after", "259200")], "");
    assert_eq!(send(retry(), Method::GET, &[days]).await, (Ok(429), 1));
}

#[tokio::test]
async fn a_refused_connection_was_not_sent_even_under_a_plain_deadline() {
    let (_socket, address) = closed_port();
    let client = ServiceBuilder::new()
        .layer(retry())
        .layer(DeadlineLayer::new(LONG))
        .service(hyper_client());
    let failure = client
        .oneshot(request(Method::POST, &format!("http://{address}/")))
        .await
        .unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Unavailable, Class::Retryable)
    );
}

#[tokio::test]
async fn nested_retries_do_not_multiply() {
    let server = Upstream::start([status(500)]).await;
    let client = ServiceBuilder::new()
        .layer(retry())
        .layer(ClassifyLayer::http())
        .layer(retry())
        .layer(BreakerLayer::http())
        .layer(retry())
        .service(hyper_client());
    client
        .oneshot(request(Method::GET, &server.url))
        .await
        .unwrap_err();
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_hedge_rescues_a_read_and_closes_the_loser() {
    let server = Upstream::start([Reply::Hang, status(200)]).await;
    let client = retry().hedge_after(50 * MILLISECOND).layer(hyper_client());
    let response = client
        .clone()
        .oneshot(request(Method::GET, &server.url))
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), server.requests().len()),
        (200, 2)
    );
    assert!(server.sees_a_connection_close().await);
}

#[tokio::test]
async fn there_is_no_hedge_for_a_write_or_past_the_budget() {
    let hedged = || retry().hedge_after(MILLISECOND);
    for (layer, method) in [
        (hedged(), Method::PUT),
        (hedged().budget(Budget::new(0, 0.0)), Method::GET),
    ] {
        let server = Upstream::start([Reply::Hang, status(200)]).await;
        let client = DeadlineLayer::new(200 * MILLISECOND).layer(layer.layer(hyper_client()));
        client
            .oneshot(request(method, &server.url))
            .await
            .unwrap_err();
        assert!(server.requests().len() <= 1);
    }
}

#[tokio::test]
async fn a_request_that_times_out_closes_its_connection() {
    let server = Upstream::start([Reply::Hang]).await;
    let client = DeadlineLayer::http(LONG).layer(hyper_client());
    let call = tokio::spawn(client.clone().oneshot(request(Method::POST, &server.url)));
    while server.requests().is_empty() && !call.is_finished() {
        tokio::time::sleep(MILLISECOND).await;
    }

    tokio::time::pause();
    let failure = call.await.unwrap().unwrap_err();
    tokio::time::resume();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Ambiguous)
    );
    assert!(server.sees_a_connection_close().await);
    drop(client);
}

#[tokio::test]
async fn a_body_that_times_out_closes_its_connection() {
    let server = Upstream::start([Reply::Stall(200)]).await;
    let client = DeadlineLayer::http(LONG).layer(hyper_client());
    let mut response = client
        .clone()
        .oneshot(request(Method::GET, &server.url))
        .await
        .unwrap();

    tokio::time::pause();
    let failure = response.body_mut().collect().await.unwrap_err();
    tokio::time::resume();
    assert_eq!(failure.code(), Code::Timeout);
    assert!(server.sees_a_connection_close().await);
    drop((client, response));
}

#[tokio::test]
async fn a_host_that_is_down_does_not_stop_calls_to_another() {
    let down = Upstream::start([status(404), status(404), status(503)]).await;
    let up = Upstream::start([status(200)]).await;
    let client = BreakerLayer::http()
        .consecutive_failures(2)
        .per_host()
        .layer(hyper_client());
    let get = async |url| client.clone().oneshot(request(Method::GET, url)).await;

    for status in [404, 404, 503, 503] {
        assert_eq!(get(&down.url).await.unwrap().status(), status);
    }
    assert_eq!(get(&down.url).await.unwrap_err().code(), Code::CircuitOpen);
    assert_eq!(get(&up.url).await.unwrap().status(), 200);
    assert_eq!(down.requests().len(), 4);
}

#[tokio::test]
async fn the_whole_stack_runs_in_a_spawned_task_over_a_limit_and_a_buffer() {
    let server = Upstream::start([status(500), Reply::Reset, answer(200, &[], "done")]).await;
    let client = ServiceBuilder::new()
        .layer(DeadlineLayer::http(LONG))
        .layer(retry())
        .layer(BreakerLayer::http().per_host())
        .concurrency_limit(1)
        .layer(DeadlineLayer::http(LONG))
        .buffer(1)
        .layer(ClassifyLayer::http())
        .service(hyper_client());
    let body = tokio::spawn(client.oneshot(request(Method::GET, &server.url)))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(body.collect().await.unwrap().to_bytes(), "done");
}

#[tokio::test]
async fn a_refused_stream_was_not_sent_and_another_reset_may_have_been() {
    for (reason, class) in [
        (h2::Reason::REFUSED_STREAM, Class::Retryable),
        (h2::Reason::INTERNAL_ERROR, Class::Ambiguous),
    ] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let socket = listener.accept().await.unwrap().0;
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((_, mut reply))) = connection.accept().await {
                reply.send_reset(reason);
            }
        });
        let executor = hyper_util::rt::TokioExecutor::new();
        let client = hyper_util::client::legacy::Client::builder(executor)
            .http2_only(true)
            .build_http();
        let failure = ClassifyLayer::http()
            .layer(client)
            .oneshot(request(Method::POST, &url))
            .await
            .unwrap_err();
        assert_eq!(failure.class(), class, "{reason:?}");
    }
}
