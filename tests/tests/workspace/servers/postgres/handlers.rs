//! Handlers that behave, and handlers that do not. All use tokio-postgres.

use axum::response::IntoResponse;
use futures_util::future::join_all;
use http::{Request, StatusCode};
use tokio::time::sleep;
use tower_classify::Failure;
use tower_idempotent::{Ledger, http::Completion};
use tower_state_store::PostgresStore;

use super::{Shop, created, insist, record};
use crate::servers::{SECOND, header, is_replay, request, send, send_body};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn racing_servers_make_one_order_and_replay_it() {
    let shop = Shop::new().await;
    let apps = [shop.sound_app().await, shop.sound_app().await];
    let responses = join_all((0..20).map(|n| insist(&apps[n % 2]))).await;
    for response in &responses {
        assert_eq!(
            (response.status().as_u16(), &**response.body()),
            (201, "order 1")
        );
    }
    assert_eq!(responses.iter().filter(|it| !is_replay(it)).count(), 1);
    assert_eq!(send_body(&apps[0], request(), "other").await.status(), 422);
    assert_eq!(shop.orders().await, ["order 1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_request_with_no_key_runs_each_time() {
    let shop = Shop::new().await;
    let app = shop.sound_app().await;
    for _ in 0..2 {
        assert_eq!(send(&app, Request::post("/")).await.status(), 201);
    }
    assert_eq!(shop.orders().await.len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_failed_transaction_is_no_success_without_a_key_either() {
    let shop = Shop::new().await;
    let own = shop.clone();
    let app = shop.app(async move |completion: Completion| {
        let (client, id) = own.begin().await;
        client.batch_execute("SELECT 1 / 0").await.unwrap_err();
        let response = record(&completion, &client, id).await;
        client.batch_execute("COMMIT").await.unwrap();
        response
    });
    assert_eq!(send(&app.await, Request::post("/")).await.status(), 503);
    assert!(shop.orders().await.is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn whatever_is_not_committed_leaves_the_key_free() {
    for (fault, status) in [
        ("rolls back and says that all is well", 503),
        ("commits a transaction that has failed", 503),
        ("loses its connection", 503),
        ("fails in doubt", 503),
        ("answers 500", 500),
        ("answers 404", 404),
    ] {
        let shop = Shop::new().await;
        let own = shop.clone();
        let app = shop.app(async move |completion: Completion| {
            let (client, id) = own.begin().await;
            let sql = match fault {
                "fails in doubt" => return Failure::ambiguous("reset").into_response(),
                "answers 500" => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
                "answers 404" => return StatusCode::NOT_FOUND.into_response(),
                "commits a transaction that has failed" => "SELECT 1 / 0",
                "loses its connection" => "SELECT pg_terminate_backend(pg_backend_pid())",
                _ => "ROLLBACK",
            };
            let response = record(&completion, &client, id).await.unwrap();
            let _ = client.batch_execute(sql).await;
            let _ = client.batch_execute("COMMIT").await;
            response.into_response()
        });
        assert_eq!(
            send(&app.await, request()).await.status(),
            status,
            "{fault}"
        );
        assert!(shop.orders().await.is_empty(), "{fault}");

        let repeat = send(&shop.sound_app().await, request()).await;
        assert_eq!(shop.orders().await, [repeat.into_body()], "{fault}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_a_panic_the_repeat_runs_or_replays_as_the_commit_went() {
    for (commits, order) in [(false, "order 2"), (true, "order 1")] {
        let shop = Shop::new().await;
        let own = shop.clone();
        let app = shop.app(async move |completion: Completion| -> () {
            let (client, id) = own.begin().await;
            record(&completion, &client, id).await.unwrap();
            if commits {
                client.batch_execute("COMMIT").await.unwrap();
            }
            panic!("in the handler");
        });
        let app = app.await;
        let first = tokio::spawn(async move { send(&app, request()).await });
        assert!(first.await.unwrap_err().is_panic());

        let repeat = insist(&shop.sound_app().await).await;
        assert_eq!((&**repeat.body(), is_replay(&repeat)), (order, commits));
        assert_eq!(shop.orders().await, [order]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_answer_is_lost_gives_the_client_its_response() {
    // The second is still on its way when the handler gives up.
    for commit in ["COMMIT", "SELECT pg_sleep(0.5); COMMIT"] {
        let shop = Shop::new().await;
        let own = shop.clone();
        let app = shop.app(async move |completion: Completion| {
            let (client, id) = own.begin().await;
            record(&completion, &client, id).await.unwrap();
            tokio::spawn(async move { client.batch_execute(commit).await });
            sleep(SECOND / 10).await;
            StatusCode::INTERNAL_SERVER_ERROR
        });
        let response = insist(&app.await).await;
        assert_eq!(
            (response.status().as_u16(), &**response.body()),
            (201, "order 1")
        );
        assert_eq!(shop.orders().await, ["order 1"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_handler_that_tries_again_after_a_commit_cannot_commit_twice() {
    let shop = Shop::new().await;
    let own = shop.clone();
    let app = shop.app(async move |completion: Completion| {
        for _ in 0..2 {
            let (client, id) = own.begin().await;
            let _ = record(&completion, &client, id).await;
            client.batch_execute("COMMIT").await.unwrap();
        }
        created(2)
    });
    assert_eq!(send(&app.await, request()).await.body(), "order 1");
    assert_eq!(shop.orders().await, ["order 1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_handler_that_forgets_its_completion_still_runs_once() {
    let shop = Shop::new().await;
    let own = shop.clone();
    let app = shop.app(async move || {
        let (client, id) = own.begin().await;
        client.batch_execute("COMMIT").await.unwrap();
        created(id)
    });
    let app = app.await;
    for replayed in [false, true] {
        let response = send(&app, request()).await;
        assert_eq!(
            (&**response.body(), is_replay(&response)),
            ("order 1", replayed)
        );
    }
    assert_eq!(shop.orders().await, ["order 1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slow_serializable_handler_keeps_its_key_among_repeats() {
    let shop = Shop::new().await;
    let own = shop.clone();
    let app = shop.app(async move |completion: Completion| {
        let client = own.connect().await;
        let begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO orders DEFAULT VALUES";
        client.batch_execute(begin).await.unwrap();
        sleep(SECOND * 7).await;
        let response = record(&completion, &client, 1).await;
        client.batch_execute("COMMIT").await.unwrap();
        response
    });
    let app = app.await;
    join_all((0..2).map(|_| insist(&app))).await;
    assert_eq!(shop.orders().await, ["order 1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_response_too_large_to_keep_is_still_recorded() {
    let shop = Shop::new().await;
    let own = shop.clone();
    let ledger = shop.ledger().await.max_result_size(3);
    let app = shop.app_on(ledger, async move |completion: Completion| {
        let (client, id) = own.begin().await;
        let response = record(&completion, &client, id).await;
        client.batch_execute("COMMIT").await.unwrap();
        response
    });
    assert_eq!(send(&app, request()).await.body(), "order 1");
    let repeat = send(&app, request()).await;
    assert_eq!(
        header(&repeat, "tower-failure-code"),
        Some("RESULT_UNAVAILABLE")
    );
    assert_eq!(shop.orders().await, ["order 1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_transaction_in_another_database_commits_nothing_and_is_told_why() {
    for has_the_table in [false, true] {
        let shop = Shop::new().await;
        let create = format!("CREATE DATABASE {}", shop.schema);
        shop.connect().await.batch_execute(&create).await.unwrap();
        let (server, _) = shop.server.rsplit_once('/').unwrap();
        let elsewhere = format!("{server}/{0}?schema={0}", shop.schema);
        let ledger = Ledger::new(PostgresStore::connect(&elsewhere).await.unwrap());
        if has_the_table {
            shop.ledger().await;
        }

        let own = shop.clone();
        let app = shop.app_on(ledger, async move |completion: Completion| {
            let (client, id) = own.begin().await;
            let failure = record(&completion, &client, id).await.unwrap_err();
            assert!(failure.message().contains("database of the ledger's store"));
            client.batch_execute("COMMIT").await.unwrap();
            created(id)
        });
        for _ in 0..2 {
            assert_eq!(send(&app, request()).await.status(), 503);
        }
        assert!(shop.orders().await.is_empty());
    }
}
