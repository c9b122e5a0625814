//! tower-http's layers on either side of the ledger.

use std::convert::Infallible;

use axum::{Router, body::Body, routing::post};
use examples::loopback::{reqwest_builder, serve};
use futures_util::stream;
use http::{HeaderValue, StatusCode};
use tower::ServiceBuilder;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_classify::RespondLayer;
use tower_http::{
    catch_panic::CatchPanicLayer, compression::CompressionLayer, cors::CorsLayer,
    limit::RequestBodyLimitLayer, timeout::TimeoutLayer,
};
use tower_state_store::MemoryStore;

use super::{Effects, SECOND, header, is_replay, keyed, keys, ledger, request, send, send_body};

const TEXT: &str = "a response that is long enough for it to be worth compressing";

fn routes(effects: &Effects) -> Router {
    let effects = effects.clone();
    let handler = async move || {
        effects.add();
        tokio::time::sleep(SECOND).await;
        TEXT
    };
    // It takes any method, so a preflight that reached it would be counted.
    Router::new().route("/", axum::routing::any(handler))
}

#[tokio::test(start_paused = true)]
async fn a_timeout_inside_frees_no_key() {
    let effects = Effects::default();
    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, SECOND / 2);
    let app = keyed(routes(&effects).layer(timeout), keys(ledger()));
    for _ in 0..2 {
        assert_eq!(send(&app, request()).await.status(), 408);
    }
    assert_eq!(effects.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_timeout_outside_a_repeat_gets_the_response() {
    let effects = Effects::default();
    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, SECOND / 2);
    let app = keyed(routes(&effects), keys(ledger())).layer(timeout);
    assert_eq!(send(&app, request()).await.status(), 408);
    tokio::time::sleep(SECOND).await;
    assert_eq!(send(&app, request()).await.body(), TEXT);
    assert_eq!(effects.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_reaches_a_catcher_outside() {
    async fn handler() {
        tokio::time::sleep(SECOND).await;
        panic!("after the effect");
    }
    let app = keyed(Router::new().route("/", post(handler)), keys(ledger()));
    let app = app.layer(CatchPanicLayer::new());
    for status in [500, 409] {
        assert_eq!(send(&app, request()).await.status(), status);
    }
}

fn chunks() -> impl futures_util::Stream<Item = Result<&'static str, Infallible>> {
    stream::iter([Ok("12345"), Ok("67890")])
}

#[tokio::test]
async fn a_chunked_body_past_an_outer_limit_is_too_large() {
    let effects = Effects::default();
    let gate = ApprovalLayer::http(Approvals::new(MemoryStore::new()), |_| {
        Action::new("refund", Risk::Review)
    });
    let gate = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(gate);
    for app in [
        keyed(routes(&effects), keys(ledger())),
        routes(&effects).layer(gate),
    ] {
        let url = serve(app.layer(RequestBodyLimitLayer::new(8))).await;
        let request = reqwest_builder().build().unwrap().post(url.unwrap());
        let request = request.header("idempotency-key", "key");
        let response = request.body(reqwest::Body::wrap_stream(chunks())).send();
        assert_eq!(response.await.unwrap().status(), 413);
    }
    assert_eq!(effects.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_breaks_off_is_a_bad_request_and_leaves_its_key_free() {
    let app = keyed(routes(&Effects::default()), keys(ledger()));
    let broken = stream::iter([Ok("1"), Err(std::io::Error::other("reset"))]);
    let response = send_body(&app, request(), Body::from_stream(broken)).await;
    assert_eq!(response.status(), 400);
    assert_eq!(send(&app, request()).await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_can_read_the_response_wherever_compression_is() {
    let (effects, gzip) = (Effects::default(), CompressionLayer::new());
    let inside = keyed(routes(&effects).layer(gzip.clone()), keys(ledger()));
    let outside = keyed(routes(&effects), keys(ledger())).layer(gzip);
    for (app, first_encoding) in [(inside, None), (outside, Some("gzip"))] {
        let first = send(&app, request().header("accept-encoding", "gzip")).await;
        assert_eq!(header(&first, "content-encoding"), first_encoding);
        let repeat = send(&app, request()).await;
        assert!(is_replay(&repeat));
        assert_eq!(header(&repeat, "content-encoding"), None);
        assert_eq!(repeat.body(), TEXT);
    }
    assert_eq!(effects.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_granted_what_its_own_origin_is_wherever_cors_is() {
    let (a, b, stranger) = (
        "https://a.example",
        "https://b.example",
        "https://c.example",
    );
    let cors = CorsLayer::new()
        .allow_origin([a, b].map(HeaderValue::from_static))
        .allow_credentials(true);
    for first in [Some(a), Some(stranger), None] {
        let effects = Effects::default();
        for app in [
            keyed(routes(&effects).layer(cors.clone()), keys(ledger())),
            keyed(routes(&effects), keys(ledger())).layer(cors.clone()),
        ] {
            let from = |origin| request().header("origin", origin);
            send(&app, first.map_or_else(request, from)).await;
            for (origin, granted) in [(b, Some(b)), (stranger, None), (a, Some(a))] {
                let repeat = send(&app, from(origin)).await;
                assert_eq!(header(&repeat, "access-control-allow-origin"), granted);
                assert_eq!(repeat.body(), TEXT);
            }
        }
        assert_eq!(effects.count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_grants_one_origin_itself_is_not_run_for_another() {
    let effects = Effects::default();
    let counted = effects.clone();
    let granted = [("access-control-allow-origin", "https://a.example")];
    let handler = async move || (granted, counted.add().to_string());
    let routes = Router::new().route("/", axum::routing::any(handler));
    let app = keyed(routes, keys(ledger()));
    for _ in 0..3 {
        let response = send(&app, request().header("origin", "https://b.example")).await;
        assert_eq!((&**response.body(), effects.count()), ("1", 1));
    }
}
