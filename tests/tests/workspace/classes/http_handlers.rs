//! An axum handler that writes, and then fails.

use std::{io, time::Duration};

use anyhow::anyhow;
use axum::{
    Router,
    http::StatusCode,
    response::IntoResponse,
    routing::{post, post_service},
};
use examples::loopback::serve;
use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_breaker::BreakerLayer;
use tower_classify::{BoxError, Class, ClassifyLayer, Code, Failure, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

use super::{Effects, client};
use crate::http::upstream::{Upstream, closed_port, status};

fn fetch(url: &str) -> BoxFuture<'static, Result<(), Failure>> {
    let stack = BoxCloneSyncService::new(ClassifyLayer::http().layer(client()));
    let response = stack.oneshot(client().get(url).build().unwrap());
    response.map(|it| it.map(drop)).boxed()
}

async fn post_to(app: Router, key: Option<&str>) -> Failure {
    let mut request = client().post(serve(app).await.unwrap());
    if let Some(key) = key {
        request = request.header("idempotency-key", key);
    }
    let stack = ServiceBuilder::new()
        .layer(RetryLayer::http().max_attempts(2))
        .layer(ClassifyLayer::http())
        .service(client());
    stack.oneshot(request.build().unwrap()).await.unwrap_err()
}

/// What the client concludes when a handler returns `failure`, and how often the handler ran. It
/// is the same whether or not the request has a key.
async fn outcome(failure: Failure) -> (Code, Class, usize) {
    let mut outcomes = Vec::new();
    for key in [None, Some("k")] {
        let (writes, failure) = (Effects::default(), failure.clone());
        let books = writes.clone();
        let handler = async move || {
            books.add();
            Err::<(), _>(failure)
        };
        let keys = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |_| "alice".into());
        let app = Router::new().route("/", post(handler));
        let seen = post_to(app.layer((RespondLayer::http(), keys)), key).await;
        outcomes.push((seen.code(), seen.class(), writes.count()));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    outcomes[0]
}

#[tokio::test]
async fn a_sub_calls_failure_keeps_its_code_and_is_in_doubt() {
    let ((_held, dead), missing) = (closed_port(), Upstream::start([status(404)]).await);
    let down = || service_fn(async |()| Err::<(), _>(Failure::retryable("down")));
    let breaker = BreakerLayer::new().consecutive_failures(1).layer(down());
    let late = DeadlineLayer::new(Duration::ZERO).layer(down());
    for (failure, code) in [
        (fetch(&format!("http://{dead}/")).await, Code::Unavailable),
        (fetch(&missing.url).await, Code::NotFound),
        (breaker.clone().oneshot(()).await, Code::Unavailable),
        (breaker.oneshot(()).await, Code::CircuitOpen),
        (late.oneshot(()).await, Code::Timeout),
        (
            Err(io::Error::from(io::ErrorKind::NotFound).into()),
            Code::NotFound,
        ),
    ] {
        let failure = failure.unwrap_err();
        assert_eq!(failure.code(), code);
        assert_ne!(failure.class(), Class::Ambiguous);
        assert_eq!(outcome(failure.clone()).await, (code, Class::Ambiguous, 1));
        let through_anyhow = Failure::from(anyhow!(failure).context("while paying"));
        assert!(through_anyhow.into_response().status().is_server_error());
    }
}

#[tokio::test]
async fn a_handler_is_believed_of_its_own_failure_and_of_its_only_request() {
    let (_held, dead) = closed_port();
    let only = fetch(&format!("http://{dead}/")).await.unwrap_err();
    for failure in [Failure::retryable("busy"), only.only_request()] {
        assert_eq!(
            outcome(failure).await,
            (Code::Unavailable, Class::Retryable, 2)
        );
    }
    let fatal = anyhow!(Failure::fatal("sold out")).context("while paying");
    assert_eq!(
        outcome(fatal.into()).await,
        (Code::Rejected, Class::Fatal, 1)
    );
}

#[tokio::test]
async fn a_plain_service_under_the_respond_layer_is_a_handler_too() {
    let ((_held, dead), writes) = (closed_port(), Effects::default());
    let books = writes.clone();
    let handler = service_fn(move |_| {
        books.add();
        tokio::net::TcpStream::connect(dead).map(|socket| {
            socket?;
            Ok::<_, BoxError>(().into_response())
        })
    });
    let app = Router::new().route("/", post_service(RespondLayer::http().layer(handler)));
    assert_eq!(post_to(app, None).await.class(), Class::Ambiguous);
    assert_eq!(writes.count(), 1);
}

#[tokio::test]
async fn a_sub_calls_response_that_is_passed_on_is_in_doubt() {
    let backend = Router::new()
        .route("/ours", post(async || Failure::retryable("busy")))
        .route("/theirs", post(async || StatusCode::TOO_MANY_REQUESTS));
    let backend = serve(backend).await.unwrap();
    for (path, keeps_date, code) in [
        ("ours", true, Code::Unavailable),
        ("ours", false, Code::Unavailable),
        ("theirs", true, Code::RateLimited),
    ] {
        let (url, writes) = (format!("{backend}/{path}"), Effects::default());
        let books = writes.clone();
        let handler = async move || {
            books.add();
            let mut response = http::Response::from(client().post(url).send().await.unwrap());
            if !keeps_date {
                response.headers_mut().remove("date");
            }
            response
        };
        let app = Router::new().route("/", post(handler));
        let seen = post_to(app.layer(RespondLayer::http()), None).await;
        assert_eq!(
            (seen.code(), seen.class(), writes.count()),
            (code, Class::Ambiguous, 1)
        );
    }
}

#[tokio::test]
async fn a_sub_calls_class_that_is_copied_does_not_free_the_key() {
    let writes = Effects::default();
    let books = writes.clone();
    let handler = async move || {
        books.add();
        let copied = [("tower-failure-class", "retryable")];
        (StatusCode::SERVICE_UNAVAILABLE, copied)
    };
    let keys = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |_| "alice".into());
    let app = Router::new().route("/", post(handler));
    let app = app.layer((RespondLayer::http(), keys));
    for _ in 0..2 {
        post_to(app.clone(), Some("k")).await;
    }
    assert_eq!(writes.count(), 1);
}

#[tokio::test]
async fn a_replayed_conflict_is_the_handlers_answer_and_not_in_progress() {
    let handler = post(async || StatusCode::CONFLICT);
    let keys = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |_| "alice".into());
    let app = Router::new().route("/", handler);
    let app = app.layer((RespondLayer::http(), keys));

    let first = post_to(app.clone(), Some("k")).await;
    assert_eq!(first.code(), Code::InProgress);
    let repeat = post_to(app, Some("k")).await;
    assert_eq!(
        (repeat.code(), repeat.class()),
        (Code::Rejected, Class::Fatal)
    );
}
