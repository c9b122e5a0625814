//! A REST bridge, which reports every status as the tool's own error.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    rig::*,
    site::{Site, page},
};
use crate::shop::SECOND;

const POLICY: &str = "
    tools.post = { effect = 'write', risk = 'auto', identity = ['id'] }
    [defaults]
    stale_for = '1h'
    errors = [
        { match = 'status 429', class = 'retryable' },
        { match = 'status 4', class = 'fatal' },
        { match = 'status 5', class = 'ambiguous' },
    ]
";

fn error(text: &str) -> Value {
    let mut result = page(text);
    result["isError"] = true.into();
    result["structuredContent"] = json!({ "trace": 7 });
    result
}

fn thrown(text: &str) -> Value {
    json!({ "code": -32603, "message": text })
}

fn stating(class: &str, text: &str) -> Value {
    let mut result = error(text);
    result["_meta"] = json!({ "tower-harness/class": class, "tower-harness/retry-after-ms": 3000 });
    result
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_after_an_error_that_changed_nothing() {
    for (answer, expected, calls, repeat) in [
        (error("status 429"), "ok", 2, "replayed"),
        (error("status 404"), "REJECTED", 1, "ok"),
        (error("status 502"), "FAILED", 1, "IN_PROGRESS"),
        (error("it broke"), "TOOL_ERROR", 1, "IN_PROGRESS"),
        (stating("retryable", "busy"), "ok", 2, "replayed"),
        (stating("fatal", "sold out"), "REJECTED", 1, "ok"),
        (stating("ambiguous", "unsure"), "FAILED", 1, "IN_PROGRESS"),
        (stating("soon", "unsure"), "TOOL_ERROR", 1, "IN_PROGRESS"),
        (
            stating("retryable", "status 502"),
            "FAILED",
            1,
            "IN_PROGRESS",
        ),
    ] {
        let (site, client) = Site::connected(POLICY).await;
        site.answers([answer.clone()]);
        let post = || client.call_tool(call("post", json!({ "id": 7 })));
        let result = post().await.unwrap();
        assert_eq!((verdict(&result), site.calls()), (expected, calls));
        if expected != "ok" {
            let said = answer["content"][0]["text"].as_str().unwrap();
            assert_eq!(text(&result).matches(said).count(), 1, "{result:?}");
            assert_eq!(result.structured_content.unwrap()["trace"], 7);
            assert!(!result.meta.unwrap().contains_key("tower-harness/class"));
        }
        assert_eq!(verdict(&post().await.unwrap()), repeat, "{answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_says_ambiguous_outweighs_errors_change_nothing() {
    let (site, client) = Site::connected(&format!("{POLICY}errors_change_nothing = true")).await;
    site.answers(["it broke", "status 502"].map(error));
    for expected in ["TOOL_ERROR", "FAILED", "IN_PROGRESS"] {
        let result = client.call_tool(call("post", json!({ "id": 7 }))).await;
        assert_eq!(verdict(&result.unwrap()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_wait_is_kept() {
    let (site, client) = Site::connected(POLICY).await;
    site.answers([stating("retryable", "busy")]);
    let start = Instant::now();
    let result = client.call_tool(call("get", json!({}))).await.unwrap();
    assert_eq!(verdict(&result), "ok");
    assert!(start.elapsed() >= 3 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_served_from_the_cache_and_then_spared_by_the_breaker() {
    for status in ["status 429", "status 502"] {
        let (site, client) = Site::connected(POLICY).await;
        site.answers([page("sunny")].into_iter().chain(vec![error(status); 9]));
        let get = |id: u32| client.call_tool(call("get", json!({ "id": id })));
        get(1).await.unwrap();
        let stale = text(&get(1).await.unwrap());
        assert!(
            stale.contains("sunny") && stale.contains("DEGRADED"),
            "{stale}"
        );
        assert_eq!(site.calls(), 4);
        get(2).await.unwrap();
        assert_eq!(verdict(&get(2).await.unwrap()), "CIRCUIT_OPEN");
        assert_eq!(site.calls(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_throws_is_no_outage_but_a_lost_session_is() {
    let (site, client) = Site::connected("").await;
    let get = |id: usize| client.call_tool(call("get", json!({ "id": id })));
    for id in 1..=8 {
        site.answers([thrown("not found")]);
        let result = get(id).await.unwrap();
        assert_eq!((verdict(&result), site.calls()), ("TOOL_ERROR", id));
        assert!(text(&result).contains("not found"));
    }
    site.answers([thrown("Session expired (HTTP 404)")]);
    assert_eq!((verdict(&get(9).await.unwrap()), site.calls()), ("ok", 10));
}

#[tokio::test(start_paused = true)]
async fn only_a_rule_ends_the_doubt_of_a_write_that_throws() {
    for (said, harmless, expected, calls) in [
        ("it broke", false, ["TOOL_ERROR", "IN_PROGRESS"], 1),
        ("it broke", true, ["FAILED", "IN_PROGRESS"], 1),
        ("status 404", false, ["REJECTED", "ok"], 2),
        ("status 404", true, ["REJECTED", "ok"], 2),
        ("status 429", false, ["ok", "replayed"], 2),
    ] {
        let policy = format!("{POLICY}errors_change_nothing = {harmless}");
        let (site, client) = Site::connected(&policy).await;
        site.answers([thrown(said)]);
        for expected in expected {
            let result = client.call_tool(call("post", json!({ "id": 7 }))).await;
            assert_eq!(verdict(&result.unwrap()), expected, "{said} {harmless}");
        }
        assert_eq!(site.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_repeats_is_freed_from_its_own_error_as_its_advice_says() {
    for answer in [error("too long"), thrown("too long")] {
        let policy =
            "tools.post = { effect = 'write', risk = 'auto', identity = ['id'], scope = 'call' }";
        let (site, client) = Site::connected(policy).await;
        site.answers([answer]);
        let post = |id: u32| client.call_tool(call("post", json!({ "id": id })));
        let advice = text(&post(7).await.unwrap());
        assert!(advice.contains("another write has succeeded"), "{advice}");
        for (id, expected) in [(7, "IN_PROGRESS"), (8, "ok"), (7, "ok")] {
            assert_eq!(verdict(&post(id).await.unwrap()), expected);
        }
        assert_eq!(site.calls(), 3);
    }
}
