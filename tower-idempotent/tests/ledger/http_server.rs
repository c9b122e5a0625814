//! `Idempotency-Key` on a server.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tokio::time::{Instant, sleep, timeout};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneService};
use tower_classify::{Code, Failure, RespondLayer, http::Buffered};
use tower_idempotent::{
    IdempotentLayer, Ledger,
    http::{NotRun, ServerIdempotentLayer},
};

use crate::payments::{DAY, ledger, secs};

type Body = UnsyncBoxBody<Bytes, Infallible>;

struct Server {
    service: BoxCloneService<Request<Body>, Response<Buffered<Buffered<Body>>>, Infallible>,
    effects: Arc<AtomicUsize>,
}

fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed_unsync()
}

fn drip(chunks: usize, pause: u64) -> Body {
    StreamBody::new(stream::iter(0..chunks).then(move |_| async move {
        sleep(std::time::Duration::from_millis(pause)).await;
        Ok(Frame::data(Bytes::from("drip")))
    }))
    .boxed_unsync()
}

async fn handle(
    request: Request<Buffered<Body>>,
    effects: Arc<AtomicUsize>,
) -> Result<Response<Body>, Failure> {
    let path = request.uri().path().to_owned();
    let sent = request.into_body().collect().await.unwrap().to_bytes();
    sleep(secs(1)).await;
    let number = effects.fetch_add(1, Relaxed) + 1;
    let response = Response::builder()
        .header("number", number)
        .header("set-cookie", "id=1");
    let response = match &*path {
        "/404" | "/500" => response.status(&path[1..]).body(full("sorry")),
        "/not-run" => response.status(400).extension(NotRun).body(full("")),
        "/refused" => return Err(Failure::new(Code::CircuitOpen, "open")),
        "/unknown" => return Err(Failure::ambiguous("reset")),
        "/panic" => panic!("after the commit"),
        "/large" => response.body(full(vec![b'x'; 2 << 20])),
        "/stream" => response.body(drip(5, 1000)),
        "/slow-json" => response
            .header("content-type", "application/problem+JSON; charset=utf-8")
            .body(drip(5, 1000)),
        "/slow-proxied" => response.header("content-length", 20).body(drip(5, 1000)),
        "/chunked" => response.body(drip(5, 1)),
        _ => {
            let odd = HeaderValue::from_bytes(b"\xff").unwrap();
            let trailers = HeaderMap::from_iter([("end".parse().unwrap(), odd.clone())]);
            let body = full(sent).with_trailers(async { Some(Ok(trailers)) });
            response
                .header("two", "a")
                .header("two", odd)
                .body(body.boxed_unsync())
        }
    };
    Ok(response.unwrap())
}

fn layer(ledger: Ledger) -> ServerIdempotentLayer {
    IdempotentLayer::http(ledger, |head| {
        format!("{:?}", head.headers.get("authorization"))
    })
}

impl Server {
    fn new(layer: ServerIdempotentLayer) -> Self {
        let effects = Arc::<AtomicUsize>::default();
        let count = effects.clone();
        let service = ServiceBuilder::new()
            .layer(RespondLayer::http())
            .layer(layer)
            .service_fn(move |request| handle(request, count.clone()))
            .boxed_clone();
        Self { service, effects }
    }

    async fn send(
        &self,
        request: http::request::Builder,
        body: impl Into<Bytes>,
    ) -> Response<Bytes> {
        let Ok(response) = self
            .service
            .clone()
            .oneshot(request.body(full(body)).unwrap())
            .await;
        let (mut head, body) = response.into_parts();
        let Ok(body) = body.collect().await;
        head.headers
            .extend(body.trailers().cloned().unwrap_or_default());
        Response::from_parts(head, body.to_bytes())
    }

    async fn status(&self, request: http::request::Builder) -> u16 {
        self.send(request, "").await.status().as_u16()
    }

    fn effects(&self) -> usize {
        self.effects.load(Relaxed)
    }
}

fn server() -> Server {
    Server::new(layer(ledger()))
}

fn post(path: &str) -> http::request::Builder {
    Request::post(path).header("idempotency-key", "key")
}

#[tokio::test(start_paused = true)]
async fn every_completed_response_is_replayed_exactly_but_for_its_cookie() {
    for (path, body) in [
        ("/", &b"text \"\n"[..]),
        ("/", b"\0\xff"),
        ("/404", b""),
        ("/500", b""),
        ("/chunked", b""),
    ] {
        let server = server();
        let mut first = server.send(post(path), body).await;
        let mut second = server.send(post(path), body).await;

        assert!(first.headers_mut().remove("set-cookie").is_some());
        assert_eq!(
            second.headers_mut().remove("idempotent-replayed").unwrap(),
            "true"
        );
        assert_eq!(
            (first.status(), first.headers(), first.body()),
            (second.status(), second.headers(), second.body())
        );
        assert_eq!(server.effects(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn fifty_requests_at_once_run_the_handler_once() {
    let server = server();
    let mut statuses = join_all((0..50).map(|_| server.status(post("/")))).await;
    statuses.sort_unstable();
    assert_eq!(
        (statuses[0], &statuses[1..], server.effects()),
        (200, &[409; 49][..], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn another_method_target_or_body_is_unprocessable() {
    let server = server();
    server.status(post("/")).await;
    for (request, body) in [
        (post("/").method("PUT"), ""),
        (post("/b"), ""),
        (post("/?b"), ""),
        (post("/"), "b"),
    ] {
        assert_eq!(server.send(request, body).await.status(), 422);
    }
    assert_eq!(server.effects(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_caller_gets_anothers_response_or_is_stored() {
    let ledger = ledger();
    let server = Server::new(layer(ledger.clone()));
    for (caller, number) in [("a", "1"), ("b", "2"), ("a", "1"), ("b", "2")] {
        let response = server
            .send(post("/").header("authorization", caller), "")
            .await;
        assert_eq!(response.headers()["number"], number);
    }

    server
        .status(post("/unknown?secret").header("authorization", "c"))
        .await;
    let record = ledger.in_doubt(None, 1).await.unwrap().records.remove(0);
    assert_eq!(
        (record.caller(), record.request().unwrap().get()),
        (None, r#"["POST","/unknown"]"#)
    );
}

#[tokio::test(start_paused = true)]
async fn the_handler_runs_to_its_end_when_the_client_goes_away() {
    let server = server();
    timeout(secs(1) / 2, server.status(post("/")))
        .await
        .unwrap_err();
    sleep(secs(1)).await;
    assert_eq!(server.effects(), 1);
    assert_eq!((server.status(post("/")).await, server.effects()), (200, 1));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_did_not_run_leaves_its_key_free() {
    for (path, status) in [("/not-run", 400), ("/refused", 503)] {
        let server = server();
        assert_eq!(server.status(post(path)).await, status);
        assert_eq!(server.status(post("/")).await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_lasts_a_day_and_a_doubt_for_ever() {
    for (path, effects) in [("/", 2), ("/unknown", 1), ("/panic", 1)] {
        let server = server();
        for _ in 0..2 {
            let _ = tokio::spawn(
                server
                    .service
                    .clone()
                    .oneshot(post(path).body(full("")).unwrap()),
            )
            .await;
            sleep(DAY).await;
        }
        assert_eq!(server.effects(), effects, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_or_streamed_response_arrives_whole_and_never_runs_twice() {
    for (path, length) in [("/large", 2 << 20), ("/stream", 20)] {
        let (server, began) = (server(), Instant::now());
        let Ok(response) = server
            .service
            .clone()
            .oneshot(post(path).body(full("")).unwrap())
            .await;
        assert!(began.elapsed() < secs(2), "a stream is not held back");
        assert_eq!(response.collect().await.unwrap().to_bytes().len(), length);

        let repeat = server.send(post(path), "").await;
        assert_eq!(repeat.headers()["tower-failure-code"], "RESULT_UNAVAILABLE");
        assert_eq!(server.effects(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_document_is_not_taken_for_a_stream() {
    for path in ["/slow-json", "/slow-proxied"] {
        let server = server();
        let first = server.send(post(path), "").await;
        let repeat = server.send(post(path), "").await;
        assert_eq!(repeat.headers()["idempotent-replayed"], "true");
        assert_eq!((repeat.body(), server.effects()), (first.body(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_oversized_or_stalled_request_does_not_run() {
    let server = Server::new(layer(ledger()).max_request_size(8));
    for (body, status) in [
        (full("123456789"), 413),
        (drip(3, 1), 413),
        (drip(1, 99_000), 400),
        (drip(2, 1), 200),
    ] {
        assert_eq!(server.effects(), 0);
        let Ok(response) = server
            .service
            .clone()
            .oneshot(post("/").body(body).unwrap())
            .await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_malformed_key_is_a_bad_request() {
    let server = server();
    for key in [
        "",
        " ",
        r#""""#,
        r#""open"#,
        r#""a"b"#,
        r#""\n""#,
        "é",
        "a\tb",
        &"k".repeat(256),
    ] {
        assert_eq!(
            server
                .status(Request::post("/").header("idempotency-key", key.as_bytes()))
                .await,
            400,
            "{key}"
        );
    }
    assert_eq!(
        server
            .status(post("/").header("idempotency-key", "again"))
            .await,
        400
    );
    assert_eq!(server.effects(), 0);
}

#[tokio::test(start_paused = true)]
async fn safe_and_keyless_requests_pass_unless_a_key_is_required() {
    for (layer, keyless) in [(layer(ledger()), 200), (layer(ledger()).require_key(), 400)] {
        let server = Server::new(layer);
        for request in [
            post("/").method("GET"),
            post("/").method("GET"),
            Request::get("/"),
        ] {
            server.status(request).await;
        }
        assert_eq!(server.effects(), 3);
        assert_eq!(server.status(Request::post("/")).await, keyless);
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn statuses_and_effects(keys: [&str; 2]) -> ([u16; 2], usize) {
    let (server, mut statuses) = (server(), [0; 2]);
    for (key, status) in keys.into_iter().zip(&mut statuses) {
        *status = server
            .status(Request::post("/").header("idempotency-key", key.as_bytes()))
            .await;
    }
    (statuses, server.effects())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_quoted_key_is_the_same_as_a_bare_one(key in r#"[!#-~][ -~"\\]{0,253}[!-~]"#) {
        let quoted = format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""));
        prop_assert_eq!(statuses_and_effects([&key, &quoted]), ([200; 2], 1));
    }

    #[test]
    fn any_key_runs_once_or_is_refused(key in r#"["\\a é]{0,6}"#) {
        let outcome = statuses_and_effects([&key, &key]);
        prop_assert!([([200; 2], 1), ([400; 2], 0)].contains(&outcome));
    }
}
