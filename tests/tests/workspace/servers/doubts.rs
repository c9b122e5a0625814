//! Ending a doubt: a server's status check, and a client that asks again.

use std::sync::Arc;

use axum::{Extension, Router, body::Body, response::IntoResponse, routing::post};
use examples::loopback::{reqwest_builder, serve};
use http::{Response, StatusCode};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::sleep};
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{DownstreamKey, IdempotentLayer, Intent, Ledger, Verdict};
use tower_retry_jitter::RetryLayer;

use super::{
    Effects, SECOND, doubts, header, is_replay, keyed, keys, ledger, request, send, send_body,
};

/// The keys of the payments that the bank has made.
type Bank = Arc<Mutex<Vec<DownstreamKey>>>;

/// A server whose first try ends in `failure`, after its payment or before it.
fn payments(ledger: Ledger, pays: bool, failure: fn() -> Response<Body>) -> (Router, Bank) {
    let (bank, tries) = (Bank::default(), Effects::default());
    let (paid, asked) = (bank.clone(), bank.clone());
    let handler = async move |Extension(key): Extension<DownstreamKey>| {
        let is_first = tries.add() == 1;
        if pays || !is_first {
            paid.lock().push(key);
        }
        match is_first {
            true => failure(),
            false => "paid".into_response(),
        }
    };
    let keys = keys(ledger).status_check(move |inquiry| {
        assert_eq!(inquiry.request.body(), "{}");
        let verdict = match asked.lock().contains(&inquiry.key) {
            true => Verdict::Applied((StatusCode::CREATED, "found").into_response()),
            false => Verdict::NotApplied,
        };
        async { Ok::<_, Failure>(verdict) }
    });
    (keyed(Router::new().route("/", post(handler)), keys), bank)
}

const FAILURES: [fn() -> Response<Body>; 3] = [
    || Failure::ambiguous("the bank hung up").into_response(),
    || StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    || StatusCode::REQUEST_TIMEOUT.into_response(),
];

#[tokio::test(start_paused = true)]
async fn what_a_status_check_finds_is_replayed() {
    for failure in FAILURES {
        let ledger = ledger();
        let (app, bank) = payments(ledger.clone(), true, failure);
        send(&app, request()).await;
        assert_eq!(doubts(&ledger).await, 1);
        assert_eq!(send_body(&app, request(), "other").await.status(), 422);
        for _ in 0..2 {
            let repeat = send(&app, request()).await;
            assert!(is_replay(&repeat));
            assert_eq!((repeat.status().as_u16(), &**repeat.body()), (201, "found"));
        }
        assert_eq!((bank.lock().len(), doubts(&ledger).await), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn not_applied_counts_after_the_time_that_the_409_names() {
    let ledger = ledger();
    let (app, bank) = payments(ledger.clone(), false, FAILURES[0]);
    send(&app, request()).await;
    sleep(SECOND * 100).await;
    let early = send(&app, request()).await;
    assert_eq!(early.status(), 409);
    assert_eq!(header(&early, "retry-after"), Some("200"));

    sleep(SECOND * 200).await;
    futures_util::future::join_all((0..10).map(|_| send(&app, request()))).await;
    assert_eq!(send(&app, request()).await.body(), "paid");
    assert_eq!((bank.lock().len(), doubts(&ledger).await), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_hangs_or_cannot_tell_ends_no_doubt() {
    let (effects, checks) = (Effects::default(), Effects::default());
    let counted = effects.clone();
    let handler = async move || Failure::ambiguous(counted.add().to_string());
    let keys = keys(ledger()).status_check(move |_| {
        let round = checks.add();
        async move {
            match round {
                1 => Err(Failure::retryable("the bank is down")),
                2 => std::future::pending().await,
                _ => Ok(Verdict::<Response<Body>>::Unknown),
            }
        }
    });
    let app = keyed(Router::new().route("/", post(handler)), keys);
    send(&app, request()).await;
    sleep(SECOND * 3600).await;
    for _ in 0..3 {
        let repeat = send(&app, request()).await;
        assert_eq!(repeat.status(), 409);
        assert_eq!(header(&repeat, "retry-after"), Some("1"));
    }
    assert_eq!(effects.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_409_names_a_wait_for_as_long_as_waiting_may_help() {
    let handler = async || {
        sleep(SECOND * 2).await;
        Failure::ambiguous("the bank hung up")
    };
    let app = keyed(Router::new().route("/", post(handler)), keys(ledger()));
    let _ = tokio::time::timeout(SECOND, send(&app, request())).await;
    for (pause, wait) in [
        (0, Some("1")),
        (21, Some("10")),
        (200, Some("60")),
        (200, None),
    ] {
        sleep(SECOND * pause).await;
        let repeat = send(&app, request()).await;
        assert_eq!(repeat.status(), 409);
        assert_eq!(header(&repeat, "retry-after"), wait);
    }
}

#[tokio::test]
async fn a_later_call_gets_the_response_that_its_client_gave_up_on() {
    for own_keys in [None, Some(["first", "second", "third", "fourth"])] {
        let (effects, go) = (Effects::default(), Arc::new(Semaphore::new(0)));
        let (counted, gate) = (effects.clone(), go.clone());
        let handler = async move || {
            let number = counted.add();
            drop(gate.acquire().await);
            format!("refund {number}")
        };
        let keys = keys(ledger());
        let routes = Router::new().route("/{version}", post(handler));
        let url = serve(keyed(routes, keys.clone())).await.unwrap();

        let (client, ledger) = (reqwest_builder().build().unwrap(), ledger());
        let intent = |_: &reqwest::Request| Intent::new("refund").forever().identity(&7);
        let refunds = ServiceBuilder::new()
            .layer(IdempotentLayer::http_client(ledger.clone(), intent).honours_keys())
            .layer(RetryLayer::http().honours_keys().max_attempts(1))
            .service(client.clone());
        let refund = |call: usize, path, limit| {
            let mut request = client.post(format!("{url}/{path}")).timeout(limit);
            if let Some(keys) = own_keys {
                request = request.header("idempotency-key", keys[call]);
            }
            refunds.clone().oneshot(request.build().unwrap())
        };

        let gave_up = refund(0, "v1", SECOND).await.unwrap_err();
        assert_eq!(gave_up.class(), Class::Ambiguous);
        let too_early = refund(1, "v1", SECOND * 30).await.unwrap_err();
        assert_eq!(too_early.code(), Code::InProgress);
        go.add_permits(1);
        keys.finished().await;

        let elsewhere = refund(2, "v2", SECOND * 30).await.unwrap_err();
        assert_eq!(elsewhere.code(), Code::InProgress);
        let response = refund(3, "v1", SECOND * 30).await.unwrap();
        assert_eq!(response.text().await.unwrap(), "refund 1");
        assert_eq!((effects.count(), doubts(&ledger).await), (1, 0));
    }
}
