//! Answers that look like refusals, but can follow an effect.

use std::{future::pending, process::Stdio, time::Duration};

use axum::{Router, routing::any};
use examples::loopback::serve;
use http::{Method, StatusCode};
use tokio::{net::TcpStream, process::Command, time::sleep};
use tower::{ServiceBuilder, ServiceExt};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code, Failure, http::HttpClassifyLayer};
use tower_http::timeout::TimeoutLayer;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

use super::{Effects, client};
use crate::http::upstream::{Reply, Upstream, answer, closed_port, status};

/// Sends one request through the documented stack, to a server that may honour keys.
async fn send(method: Method, url: &str, key: Option<&str>) -> Failure {
    let mut request = client().request(method, url).body("order 7");
    if let Some(key) = key {
        request = request.header("idempotency-key", key);
    }
    let stack = ServiceBuilder::new()
        .layer(RetryLayer::http().honours_keys())
        .layer(BreakerLayer::http())
        .layer(ClassifyLayer::http())
        .service(client());
    stack.oneshot(request.build().unwrap()).await.unwrap_err()
}

fn assert_in_doubt(failure: &Failure) {
    assert_eq!(failure.class(), Class::Ambiguous, "{failure}");
    assert!(!failure.to_string().contains("Nothing was changed"));
}

#[tokio::test]
async fn a_write_that_tower_https_timeout_cuts_off_is_sent_once() {
    for (method, key, runs) in [
        (Method::POST, None, 1),
        (Method::POST, Some("k"), 3),
        (Method::GET, None, 3),
    ] {
        let effects = Effects::default();
        let books = effects.clone();
        let handler = async move || {
            books.add();
            pending::<()>().await;
        };
        let limit = Duration::from_millis(20);
        let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, limit);
        let url = serve(Router::new().route("/", any(handler)).layer(timeout));

        let failure = send(method, &url.await.unwrap(), key).await;
        assert_in_doubt(&failure);
        assert_eq!((failure.code(), effects.count()), (Code::Timeout, runs));
    }
}

#[tokio::test]
async fn a_write_is_sent_once_whichever_doubtful_answer_it_gets() {
    let varnish = answer(503, &[("retry-after", "5")], "Backend fetch failed");
    for reply in [varnish, status(406), status(424)] {
        let server = Upstream::start([reply]).await;
        assert_in_doubt(&send(Method::POST, &server.url, None).await);
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs varnishd: run .ci/checks/varnish"]
async fn behind_stock_varnish_a_write_whose_connection_drops_is_sent_once() {
    let server = Upstream::start([Reply::Reset]).await;
    let backend = server
        .url
        .trim_start_matches("http://")
        .trim_end_matches('/');
    let (directory, (_, address)) = (tempfile::tempdir().unwrap(), closed_port());
    let mut varnish = Command::new("varnishd")
        .args(["-F", "-j", "none", "-T", "none", "-s", "malloc,1m"])
        .args(["-a", &address.to_string(), "-b", backend, "-n"])
        .arg(directory.path())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    for _ in 0..600 {
        if TcpStream::connect(address).await.is_ok() {
            break;
        }
        sleep(Duration::from_millis(100)).await;
    }

    let failure = send(Method::POST, &format!("http://{address}/"), None).await;
    varnish.kill().await.unwrap();
    assert_in_doubt(&failure);
    assert!(failure.message().contains("503"), "{failure}");
    assert_eq!(failure.retry_after(), Some(Duration::from_secs(5)));
    assert_eq!(server.requests().len(), 1);
}

fn declaring() -> HttpClassifyLayer {
    ClassifyLayer::http().definite(|answer| answer.body == "draining" || answer.status == 424)
}

#[tokio::test]
async fn a_declared_answer_is_definite_for_every_layer_above() {
    let (draining, broken) = (answer(503, &[], "draining"), answer(503, &[], "broken"));
    let stated = answer(503, &[("tower-failure-class", "ambiguous")], "draining");
    // The class of the first call, and the requests that two calls make.
    for (reply, class, requests) in [
        (draining, Class::Retryable, 6),
        (status(424), Class::Fatal, 2),
        (broken, Class::Ambiguous, 1),
        (stated, Class::Ambiguous, 1),
    ] {
        for innermost in [declaring(), declaring().pass_responses()] {
            let server = Upstream::start([reply.clone()]).await;
            let ledger = Ledger::new(MemoryStore::new());
            let stack = ServiceBuilder::new()
                .layer(IdempotentLayer::http_client(
                    ledger,
                    |_: &reqwest::Request| Intent::new("refund").identity(&7).forever(),
                ))
                .layer(RetryLayer::http())
                .layer(BreakerLayer::http().consecutive_failures(100))
                // A changed response is classified anew.
                .map_response(|mut response: reqwest::Response| {
                    response.headers_mut().insert("x-seen", 1.into());
                    response
                })
                .layer(innermost)
                .service(client());
            let refund = || {
                stack
                    .clone()
                    .oneshot(client().post(&server.url).build().unwrap())
            };

            assert_eq!(refund().await.unwrap_err().class(), class);
            refund().await.unwrap_err();
            assert_eq!(server.requests().len(), requests, "{class}");
        }
    }
}

#[tokio::test]
async fn a_declaration_ends_no_doubt_after_a_redirect() {
    let moved = answer(303, &[("location", "/receipt")], "");
    let server = Upstream::start([moved, answer(503, &[], "draining")]).await;
    let stack = ServiceBuilder::new()
        .layer(RetryLayer::http())
        .layer(declaring())
        .service(client());
    let request = client().post(&server.url).body("order 7").build().unwrap();
    assert_in_doubt(&stack.oneshot(request).await.unwrap_err());
    assert_eq!(server.requests().len(), 2);
}
