//! The layers as one of reqwest-middleware's, over real sockets.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use examples::loopback::reqwest_builder;
use http::Extensions;
use reqwest::{Request, Response, redirect::Policy};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use tower::{ServiceBuilder, buffer::BufferLayer, limit::ConcurrencyLimitLayer};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code, Failure};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_retry_jitter::{RetryLayer, http::Http, middleware::LayerMiddleware};
use tower_state_store::MemoryStore;

use crate::http::upstream::{Reply, Upstream, answer, closed_port, status};

const MILLISECOND: Duration = Duration::from_millis(1);
const BRIEF: Duration = Duration::from_millis(700);
const LONG: Duration = Duration::from_secs(60);

fn retry() -> RetryLayer<Http> {
    RetryLayer::http().backoff(MILLISECOND, MILLISECOND)
}

fn builder() -> ClientBuilder {
    ClientBuilder::new(reqwest_builder().build().unwrap())
}

/// The documented stack.
fn layers(attempt_time: Duration) -> impl Middleware {
    LayerMiddleware::new(
        ServiceBuilder::new()
            .layer(DeadlineLayer::http(LONG))
            .layer(retry())
            .layer(BreakerLayer::http().per_host())
            .layer(DeadlineLayer::http(attempt_time)),
    )
}

fn client(attempt_time: Duration) -> ClientWithMiddleware {
    builder().with(layers(attempt_time)).build()
}

fn meaning(error: Error) -> (Code, Class) {
    let failure = Failure::from(error);
    (failure.code(), failure.class())
}

#[tokio::test]
async fn a_read_is_retried_and_a_write_in_doubt_is_not() {
    let server = Upstream::start([Reply::Reset, status(503), answer(200, &[], "order 7")]).await;
    let url = format!("{}orders?page=2", server.url);
    let response = tokio::spawn(client(LONG).get(&url).bearer_auth("token").send());
    let response = response.await.unwrap().unwrap();
    assert_eq!(response.url().as_str(), url);
    assert_eq!(response.text().await.unwrap(), "order 7");
    assert_eq!(server.requests().len(), 3);
    assert_eq!(
        server.requests()[2].headers()["authorization"],
        "Bearer token"
    );

    let server = Upstream::start([Reply::Reset]).await;
    let error = client(LONG).post(&server.url).body("7").send().await;
    let error = error.unwrap_err();
    assert!(error.is_request() && !error.is_timeout() && !error.is_connect());
    assert_eq!(meaning(error), (Code::Failed, Class::Ambiguous));
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_refused_write_is_sent_again_unless_it_was_redirected() {
    let redirect = |to| answer(303, &[("location", to)], "");
    for (script, posts) in [
        ([status(429), status(200)], 2),
        ([Reply::Stall(429), status(200)], 2),
        ([redirect("/receipt"), status(429)], 1),
        ([redirect("/"), status(429)], 1),
    ] {
        let server = Upstream::start(script).await;
        let call = client(LONG).post(&server.url).body("order 7").send();
        call.await.unwrap();
        let mut seen = server.requests();
        seen.retain(|request| request.method() == "POST" && request.body() == "order 7");
        assert_eq!(seen.len(), posts);
    }
}

#[tokio::test]
async fn our_deadline_and_reqwest_s_own_are_timeouts() {
    for (ours, its_own) in [(BRIEF, LONG), (LONG, BRIEF)] {
        let server = Upstream::start([Reply::Hang]).await;
        let client = client(ours);
        let error = client.post(&server.url).timeout(its_own).send().await;
        let error = error.unwrap_err();
        assert!(error.is_timeout() && !error.is_connect());
        assert_eq!(error.url().unwrap().as_str(), server.url);
        assert_eq!(meaning(error), (Code::Timeout, Class::Ambiguous));
        assert_eq!(server.requests().len(), 1);
        assert!(server.sees_a_connection_close().await);
    }

    let server = Upstream::start([Reply::Stall(200)]).await;
    let response = client(BRIEF).get(&server.url).send().await.unwrap();
    assert!(response.text().await.unwrap_err().is_timeout());
}

#[tokio::test]
async fn a_refused_connection_is_a_connect_error_with_the_class_of_its_call() {
    let (_socket, closed) = closed_port();
    let url = format!("http://{closed}/");
    let direct = ClientBuilder::new(reqwest_builder().redirect(Policy::none()).build().unwrap())
        .with(LayerMiddleware::new((
            retry(),
            ClassifyLayer::http().no_redirects(),
        )))
        .build();
    for (request, class) in [
        (client(LONG).get(&url), Class::Retryable),
        (client(LONG).post(&url), Class::Ambiguous),
        (direct.post(&url), Class::Retryable),
    ] {
        let error = request.send().await.unwrap_err();
        assert!(error.is_connect() && !error.is_timeout());
        assert_eq!(meaning(error), (Code::Unavailable, class));
    }

    let through_anyhow = anyhow::Error::from(direct.post(&url).send().await.unwrap_err());
    assert_eq!(Failure::from(through_anyhow).class(), Class::Retryable);
}

#[tokio::test]
async fn doubt_outlasts_a_later_refusal() {
    let server = Upstream::start([Reply::Reset, status(401)]).await;
    let error = client(LONG).put(&server.url).send().await.unwrap_err();
    assert_eq!(meaning(error), (Code::Unauthorized, Class::Ambiguous));
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn calls_share_a_circuit() {
    let server = Upstream::start([status(500)]).await;
    let breaker = BreakerLayer::http().consecutive_failures(2);
    let client = builder().with(LayerMiddleware::new(breaker)).build();
    for _ in 0..2 {
        assert_eq!(client.get(&server.url).send().await.unwrap().status(), 500);
    }
    let error = client.get(&server.url).send().await.unwrap_err();
    assert!(error.is_middleware() && error.to_string().starts_with("CIRCUIT_OPEN"));
    assert_eq!(meaning(error), (Code::CircuitOpen, Class::Retryable));
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn the_ledger_and_tower_s_own_layers_work_in_it() {
    let server = Upstream::start([Reply::Reset, answer(200, &[], "refunded")]).await;
    let intent = |_: &Request| Intent::new("refund").forever().identity("order 7");
    let stack = ServiceBuilder::new()
        .layer(BufferLayer::new(4))
        .layer(IdempotentLayer::http_client(
            Ledger::new(MemoryStore::new()),
            intent,
        ))
        .layer(retry().honours_keys())
        .layer(ConcurrencyLimitLayer::new(1));
    let client = builder().with(LayerMiddleware::new(stack)).build();
    for _ in 0..2 {
        let response = client.post(&server.url).body("7").send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), "refunded");
    }
    let [first, second] = &server.requests()[..] else {
        panic!("one lost attempt and its repeat");
    };
    assert_eq!(
        first.headers()["idempotency-key"],
        second.headers()["idempotency-key"]
    );
}

#[derive(Clone)]
struct Label(&'static str);

#[derive(Clone, Default)]
struct Attempts(u32);

/// Notes what it sees on the way in and out, as a tracing middleware does.
#[derive(Clone)]
struct Trace {
    is_for_attempts: bool,
    log: Arc<Mutex<Vec<String>>>,
}

#[async_trait::async_trait]
impl Middleware for Trace {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let (label, note) = (extensions.get::<Label>().unwrap().0, |line| {
            self.log.lock().unwrap().push(line)
        });
        if self.is_for_attempts {
            assert!(tower_deadline::remaining().is_some());
            let attempts = extensions.get_or_insert_default::<Attempts>();
            attempts.0 += 1;
            note(format!("{label}: attempt {}", attempts.0));
            return next.run(request, extensions).await;
        }
        let response = next.run(request, extensions).await?;
        let (status, attempts) = (response.status(), extensions.get::<Attempts>().unwrap().0);
        note(format!("{label}: {status} after {attempts}"));
        Ok(response)
    }
}

async fn traced(layers: impl Middleware, server: &Upstream) -> Vec<String> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let trace = |is_for_attempts| Trace {
        is_for_attempts,
        log: log.clone(),
    };
    let client = builder().with(trace(false)).with(layers).with(trace(true));
    let request = client
        .build()
        .get(&server.url)
        .with_extension(Label("order"));
    request.send().await.unwrap();
    log.lock().unwrap().clone()
}

#[tokio::test]
async fn middleware_before_sees_the_call_and_middleware_after_sees_each_attempt() {
    let server = Upstream::start([status(503), Reply::Hang, status(200)]).await;
    assert_eq!(
        traced(layers(BRIEF), &server).await,
        [
            "order: attempt 1",
            "order: attempt 2",
            "order: attempt 3",
            "order: 200 OK after 3"
        ]
    );
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_hedge_runs_beside_its_attempt_and_the_loser_is_dropped() {
    let server = Upstream::start([Reply::Hang, status(200)]).await;
    let layers = (DeadlineLayer::http(LONG), retry().hedge_after(BRIEF));
    let log = traced(LayerMiddleware::new(layers), &server).await;
    assert_eq!((log.len(), server.requests().len()), (3, 2));
    assert!(server.sees_a_connection_close().await);
}

struct NoToken;

#[async_trait::async_trait]
impl Middleware for NoToken {
    async fn handle(&self, _: Request, _: &mut Extensions, _: Next<'_>) -> Result<Response, Error> {
        Err(Error::middleware(std::env::VarError::NotPresent))
    }
}

#[tokio::test]
async fn the_error_of_a_later_middleware_reaches_the_caller() {
    let server = Upstream::start([status(200)]).await;
    let client = builder().with(layers(LONG)).with(NoToken).build();
    let Err(Error::Middleware(untouched)) = client.post(&server.url).send().await else {
        panic!("a middleware's error");
    };
    assert!(untouched.is::<std::env::VarError>());
    let Err(Error::Middleware(retried)) = client.get(&server.url).send().await else {
        panic!("a middleware's error");
    };
    assert!(retried.chain().any(|it| it.is::<std::env::VarError>()));
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn two_stacks_in_one_client_do_not_multiply_retries() {
    for reply in [Reply::Reset, status(503)] {
        let server = Upstream::start([reply]).await;
        let client = builder().with(layers(LONG)).with(layers(LONG)).build();
        let _ = client.get(&server.url).send().await;
        assert_eq!(server.requests().len(), 3);
    }
}
