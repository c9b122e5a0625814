use http::StatusCode;
use serde_json::json;

use super::{rig::*, shop::Shop};

#[tokio::test]
async fn a_server_that_is_down_at_the_start_joins_later() {
    let remote = Remote::new(&Shop::new("shop"), OLD).await;
    remote.network.lock().refusal = Some(StatusCode::SERVICE_UNAVAILABLE);
    let client = connect(&remote.gateway("").await, OLD, User::default()).await;
    assert!(tool_names(&client).await.is_empty());

    remote.network.lock().refusal = None;
    let announced = |heard: &rmcp::model::ServerNotification| heard.method().contains("tools");
    until(async || client.service().heard.lock().iter().any(announced)).await;
    assert_eq!(
        verdict(&client.call_tool(call("search", json!({}))).await.unwrap()),
        "ok"
    );
}

#[tokio::test]
async fn a_write_to_a_server_that_has_gone_was_not_sent() {
    let remote = Remote::new(&Shop::new("shop"), NEW).await;
    let gateway = remote
        .gateway(&(refund_table("auto") + "max_attempts = 1"))
        .await;
    let client = connect(&gateway, NEW, User::default()).await;
    remote.task.abort();
    // Until its idle connections have been closed.
    tokio::time::sleep(std::time::Duration::from_millis(3500)).await;
    for _ in 0..2 {
        let result = client.call_tool(refund("")).await.unwrap();
        assert_eq!(verdict(&result), "UNAVAILABLE");
        assert!(
            text(&result).contains("Nothing was changed") && !text(&result).contains("127.0.0.1")
        );
    }
}

#[tokio::test]
async fn a_session_that_the_server_forgot_is_opened_again() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, OLD).await;
    let client = connect(
        &remote.gateway(&refund_table("auto")).await,
        OLD,
        User::default(),
    )
    .await;
    remote.sessions.sessions.write().await.clear();
    until(async || verdict(&client.call_tool(refund("")).await.unwrap()) == "ok").await;
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test]
async fn an_expired_credential_is_unauthorized_and_leaves_no_doubt() {
    for version in [OLD, NEW] {
        let shop = Shop::new("shop");
        let mut remote = Remote::new(&shop, version).await;
        remote
            .policy
            .headers
            .insert("Authorization".into(), "Bearer shop-secret".into());
        let gateway = remote
            .gateway(&(refund_table("auto") + "polled = true"))
            .await;
        let client = connect(&gateway, NEW, User::default()).await;
        assert_eq!(
            remote.network.lock().headers[0]["authorization"],
            "Bearer shop-secret"
        );

        remote.network.lock().refusal = Some(StatusCode::UNAUTHORIZED);
        for _ in 0..3 {
            let result = client.call_tool(refund("")).await.unwrap();
            assert_eq!(verdict(&result), "UNAUTHORIZED");
            assert!(text(&result).contains("A person") && !text(&result).contains("secret"));
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        remote.network.lock().refusal = None;
        until(async || {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            verdict(&client.call_tool(refund("")).await.unwrap()) == "ok"
        })
        .await;
        assert_eq!(shop.books().effects.len(), 1);
    }
}

#[tokio::test]
async fn a_setting_that_cannot_work_stops_the_start_and_shows_no_secret() {
    for (table, expected) in [
        (
            "command = 'no-such-program-here'",
            "cannot run no-such-program-here",
        ),
        (
            "command = 'a'\nenv.KEY = 'hunter2${NOT_SET_ANYWHERE}'",
            "NOT_SET_ANYWHERE is not set",
        ),
        (
            "command = '${NOT_SET_ANYWHERE:-hunter2}-program'",
            "cannot run its `command`",
        ),
        (
            "command = 'KEY=hunter2 shop --token hunter2'",
            "the rest in `args`",
        ),
        (
            "command = 'a'\ncwd = '${NOT_SET_ANYWHERE:-hunter2}'",
            "servers.shop.cwd",
        ),
        (
            "command = 'a'\nenv_file = '${NOT_SET_ANYWHERE:-hunter2}'",
            "servers.shop.env_file",
        ),
        (
            "url = 'http://localhost'\nheaders.'Key: hunter2' = ''",
            "servers.shop.headers",
        ),
        ("command = 'a'\nargs = ['${hunter2']", "servers.shop.args"),
        (
            "command = 'a'\nheaders.a = 'hunter2'",
            "only to a server with a `url`",
        ),
        ("url = 'ftp://user:hunter2@localhost'", "servers.shop.url"),
        ("url = 'http://localhost'\nprotocol = '2020'", "2026-07-28"),
    ] {
        let policy = policy(&format!("[servers.shop]\n{table}"));
        assert!(!format!("{policy:?}").contains("hunter2"));
        let error = tower_harness::mcp::Gateway::start(policy)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_setting_of_the_wrong_type_is_not_quoted() {
    for setting in [
        "args = '--token 24680'",
        "env = 'KEY=24680'",
        "env.PIN = 24680",
    ] {
        let policy = format!("[servers.shop]\n{setting}").parse::<tower_harness::Policy>();
        let error = policy.unwrap_err().to_string();
        assert!(
            error.contains("line 2: invalid type") && !error.contains("24680"),
            "{error}"
        );
    }
}
