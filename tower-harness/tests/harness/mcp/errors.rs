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
