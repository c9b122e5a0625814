//! A keyed handler that outlives its client.

use std::time::Duration;

use axum::{Router, extract::Request, middleware::Next, routing::post};
use examples::loopback::reqwest_builder;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tower::ServiceBuilder;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_classify::RespondLayer;
use tower_deadline::DeadlineLayer;
use tower_idempotent::http::ServerIdempotentLayer;
use tower_state_store::MemoryStore;

use super::{Effects, SECOND, doubts, header, is_replay, keyed, keys, ledger, request, send};

fn with_deadline(routes: Router, limit: Duration, keys: ServerIdempotentLayer) -> Router {
    let layers = ServiceBuilder::new().layer(RespondLayer::http());
    routes.layer(layers.layer(DeadlineLayer::http(limit)).layer(keys))
}

/// As a program's `main` does, this drops the runtime, and all its tasks, when it has shut down.
#[test]
fn a_handler_that_runs_on_after_a_504_can_be_waited_for() {
    let (effects, ledger) = (Effects::default(), ledger());
    let counted = effects.clone();
    let handler = async move || {
        sleep(SECOND / 2).await;
        counted.add().to_string()
    };
    let keys = keys(ledger);
    let routes = Router::new().route("/", post(handler));
    let app = with_deadline(routes, SECOND / 10, keys.clone());
    let runtime = || tokio::runtime::Runtime::new().unwrap();

    runtime().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (stop, stopped) = oneshot::channel::<()>();
        let server = axum::serve(listener, app.clone())
            .with_graceful_shutdown(async { drop(stopped.await) });
        let server = tokio::spawn(server.into_future());

        let request = reqwest_builder().build().unwrap().post(url).body("{}");
        let response = request.header("idempotency-key", "key").send().await;
        assert_eq!(response.unwrap().status(), 504);
        drop(stop);
        server.await.unwrap().unwrap();
        timeout(SECOND * 30, keys.finished()).await.unwrap();
    });

    let repeat = runtime().block_on(send(&app, request()));
    assert!(is_replay(&repeat));
    assert_eq!((&**repeat.body(), effects.count()), ("1", 1));
}

#[tokio::test(start_paused = true)]
async fn the_wait_ends_with_the_last_handler_of_any_clone() {
    let keys = keys(ledger());
    let began = tokio::time::Instant::now();
    keys.finished().await;
    for seconds in [3, 5] {
        let routes = Router::new().route("/", post(async move || sleep(SECOND * seconds).await));
        let app = keyed(routes, keys.clone().named(seconds.to_string()));
        timeout(SECOND / 2, send(&app, request()))
            .await
            .unwrap_err();
    }
    keys.finished().await;
    assert_eq!(began.elapsed(), SECOND * 11 / 2);
}

tokio::task_local! {
    static TENANT: &'static str;
}

#[tokio::test(start_paused = true)]
async fn a_task_local_is_the_same_whether_or_not_the_client_stays() {
    for (is_carried, expected) in [(false, None), (true, Some("acme"))] {
        for patience in [SECOND / 2, SECOND * 2] {
            let (tell, mut seen) = mpsc::unbounded_channel();
            let handler = async move || {
                sleep(SECOND).await;
                tell.send(TENANT.try_with(|it| *it).ok()).unwrap();
            };
            let keys = match is_carried {
                true => keys(ledger()).carry(&TENANT),
                false => keys(ledger()),
            };
            let log_in = |request: Request, next: Next| TENANT.scope("acme", next.run(request));
            let app = keyed(Router::new().route("/", post(handler)), keys);
            let app = app.layer(axum::middleware::from_fn(log_in));

            let _ = timeout(patience, send(&app, request())).await;
            assert_eq!(seen.recv().await.unwrap(), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn so_is_the_deadline_which_holds_until_it_has_passed() {
    for patience in [SECOND / 2, SECOND * 9] {
        let handler = async || {
            sleep(SECOND).await;
            let before = tower_deadline::remaining().map(|left| left.as_secs_f64().round());
            sleep(SECOND * 3).await;
            format!("{before:?} {:?}", tower_deadline::remaining())
        };
        let keys = keys(ledger());
        let routes = Router::new().route("/", post(handler));
        let app = with_deadline(routes, SECOND * 3, keys.clone());
        let _ = timeout(patience, send(&app, request())).await;
        keys.finished().await;
        assert_eq!(send(&app, request()).await.body(), "Some(2.0) None");
    }
}

#[tokio::test(start_paused = true)]
async fn a_gate_inside_says_in_time_that_nobody_has_decided() {
    let ledger = ledger();
    let gate = ApprovalLayer::http(Approvals::new(MemoryStore::new()), |_| {
        Action::new("refund", Risk::Review)
    });
    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(DeadlineLayer::http(SECOND))
        .layer(keys(ledger.clone()))
        .layer(gate);
    let app = Router::new().route("/", post(async || ())).layer(layers);
    for _ in 0..2 {
        let response = send(&app, request()).await;
        assert_eq!(
            header(&response, "tower-failure-code"),
            Some("APPROVAL_PENDING")
        );
    }
    assert_eq!(doubts(&ledger).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_longer_timeout_inside_limits_the_handler() {
    for (seconds, status) in [(2, 200), (4, 409)] {
        let layers = ServiceBuilder::new()
            .layer(RespondLayer::http())
            .layer(DeadlineLayer::http(SECOND))
            .layer(keys(ledger()))
            .timeout(SECOND * 3);
        let handler = async move || sleep(SECOND * seconds).await;
        let app = Router::new().route("/", post(handler)).layer(layers);
        assert_eq!(send(&app, request()).await.status(), 504);
        sleep(SECOND * 5).await;
        assert_eq!(send(&app, request()).await.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_hangs_is_cut_off_some_time_after_its_client_has_left() {
    let ledger = ledger();
    let keys = keys(ledger.clone());
    let routes = Router::new().route("/", post(std::future::pending::<()>));
    let app = with_deadline(routes, SECOND, keys.clone());
    assert_eq!(send(&app, request()).await.status(), 504);

    assert!(timeout(SECOND * 590, keys.finished()).await.is_err());
    timeout(SECOND * 20, keys.finished()).await.unwrap();
    sleep(SECOND).await;
    assert_eq!(doubts(&ledger).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_handler_whose_client_stays_is_not_cut_off() {
    let routes = Router::new().route("/", post(async || sleep(SECOND * 60).await));
    let app = keyed(routes, keys(ledger()).run_on_for(SECOND));
    assert_eq!(send(&app, request()).await.status(), 200);
}
