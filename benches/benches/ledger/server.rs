//! The time that each layer adds to an axum router.
//!
//! Each is set up as its README shows. The peer works only inside a cookie layer and a session
//! layer. It is measured against a bare router, which is what it costs a server with no sessions,
//! and against one that has those two. It neither claims a key nor compares requests.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderValue, Request, header},
    routing::post,
};
use axum_idempotent::IdempotentOptions;
use benches::Comparison;
use ruts::{CookieOptions, Session, SessionLayer, store::moka::MokaStore};
use tokio::runtime::Runtime;
use tower::{Service, ServiceBuilder};
use tower_classify::{RespondLayer, http::Buffered};
use tower_cookies::CookieManagerLayer;
use tower_idempotent::{IdempotentLayer, Ledger, http::IDEMPOTENCY_KEY};
use tower_state_store::MemoryStore;

use crate::in_batches;

const CHARGE: &str = r#"{"amount":1000,"currency":"usd","customer":"cus_9s6XKzkNRiz8i3"}"#;
/// Each caller makes this many requests, so that no session of the peer's grows large.
const PER_CALLER: u64 = 10;

pub(crate) fn compare(runtime: &Runtime) {
    for (work, replay) in [("first call", false), ("replay", true)] {
        let added = move |with: fn() -> Router, without: fn() -> Router, mark: &'static str| {
            move |n| {
                let time = |app: fn() -> Router, mark| {
                    in_batches(n, |n| runtime.block_on(time(app(), n, replay, mark)))
                };
                time(with, Some(mark)).saturating_sub(time(without, None))
            }
        };
        Comparison::new(
            format!("server layer, time added to a {work}"),
            added(ours, bare, "idempotent-replayed"),
        )
        .against(
            "axum-idempotent 0.6",
            1.0,
            added(peer, bare, "idempotency-replayed"),
        )
        .against(
            "the same, less its session layers",
            None,
            added(peer, sessions, "idempotency-replayed"),
        )
        .against("a layer that only maps the bodies", None, move |n| {
            let time = |app: fn() -> Router| {
                in_batches(n, |n| runtime.block_on(time(app(), n, false, None)))
            };
            time(idle).saturating_sub(time(bare))
        })
        .run();
    }
}

fn bare() -> Router {
    Router::new().route("/charges", post(async |body: String| body))
}

fn ours() -> Router {
    let layer = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |request| {
        request.headers[header::COOKIE].to_str().unwrap().to_owned()
    });
    bare().layer(
        ServiceBuilder::new()
            .layer(RespondLayer::http())
            .layer(layer),
    )
}

/// What axum charges for any layer that wraps the bodies.
fn idle() -> Router {
    bare().layer(
        ServiceBuilder::new()
            .layer(RespondLayer::http())
            .map_request(|request: Request<Body>| request.map(Buffered::new)),
    )
}

fn peer() -> Router {
    let options =
        IdempotentOptions::default().use_idempotency_key_header(Some("idempotency-key"), true);
    with_sessions(bare().layer(axum_idempotent::IdempotentLayer::<MokaStore>::new(options)))
}

fn sessions() -> Router {
    with_sessions(bare())
}

fn with_sessions(app: Router) -> Router {
    let log_in = async |session: Session<MokaStore>| {
        session
            .set("user", &1, ruts::store::Ttl::new(3600).unwrap(), None)
            .await
            .unwrap();
    };
    let sessions = SessionLayer::new(Arc::new(MokaStore::builder().build()))
        .with_cookie_options(CookieOptions::build().name("session"));
    app.route("/log-in", post(log_in))
        .layer(sessions)
        .layer(CookieManagerLayer::new())
}

/// Times the first pass over `n` keys, or the second if `replay`. A replay must carry `mark`.
async fn time(app: Router, n: u64, replay: bool, mark: Option<&str>) -> Duration {
    let mut app: Router = app.with_state(());
    let mut cookies = Vec::new();
    for caller in 0..n.div_ceil(PER_CALLER) {
        let request = Request::post("/log-in")
            .header(header::COOKIE, "")
            .body(Body::empty());
        let Ok(response) = app.call(request.unwrap()).await;
        let cookie = match response.headers().get(header::SET_COOKIE) {
            Some(set) => set.to_str().unwrap().split(';').next().unwrap().to_owned(),
            None => format!("session={caller:022}"),
        };
        cookies.push(HeaderValue::try_from(cookie).unwrap());
    }

    let keys: Vec<_> = (0..n)
        .map(|key| HeaderValue::try_from(format!("{key:036}")).unwrap())
        .collect();

    let mut began = Instant::now();
    for pass in 0..=u8::from(replay) {
        began = Instant::now();
        for key in 0..n {
            let request = Request::post("/charges")
                .header(header::COOKIE, &cookies[(key / PER_CALLER) as usize])
                .header(IDEMPOTENCY_KEY, &keys[key as usize]);
            let Ok(response) = app.call(request.body(Body::from(CHARGE)).unwrap()).await;
            assert!(mark.is_none_or(|mark| response.headers().contains_key(mark) == (pass == 1)));
            assert_eq!(
                to_bytes(response.into_body(), usize::MAX).await.unwrap(),
                CHARGE
            );
        }
    }
    began.elapsed()
}
