//! What the log shows at its most detailed.

use std::env;

use serde_json::json;

use super::rig::*;

/// The argument and the result that must not be logged.
const PRIVATE: [&str; 2] = ["a private reason", "refunded"];

/// Sends a write and its duplicate over HTTP, through a second gateway that is a URL to the first.
fn assert_only_decisions_are_logged(store: &str) {
    let (outer, inner) = (Site::new(""), Site::new(store));
    let listen = ["--listen", "127.0.0.1:0"];
    let behind = Gateway::start(inner.command().args(listen));
    let policy = format!(
        "[tools.refund]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']\nfree_text = ['reason']\n\
         [servers.inner]\nurl = 'http://{}/mcp'\nheaders.Authorization = 'Bearer ${{TOWER_HARNESS_TOKEN}}'",
        behind.address("MCP")
    );
    outer.write("harness.toml", &policy);
    let mut front = outer.start();
    let arguments = json!({ "order": fastrand::u32(..), "reason": PRIVATE[0] });
    let write = call("refund", arguments, 60_000);
    assert!(front.ask(&write).contains(PRIVATE[1]));
    assert!(front.ask(&write).contains("REPLAYED"));

    assert!(front.log().contains("replayed=true"));
    for log in [front.log(), behind.log()] {
        assert!(log.contains("replayed=false"), "{log}");
        for text in PRIVATE.into_iter().chain([TOKEN]) {
            // A database's client prints bytes as numbers.
            let numbers = format!("{:?}", text.as_bytes());
            let numbers = numbers.trim_matches(['[', ']']);
            assert!(
                !log.contains(text) && !log.contains(numbers),
                "{text}: {log}"
            );
        }
    }
}

#[test]
fn the_log_has_decisions_and_no_argument_or_result() {
    assert_only_decisions_are_logged("");
}

#[test]
#[ignore = "needs TEST_POSTGRES_URL"]
fn the_log_has_no_record_that_goes_to_postgres() {
    env::var("TEST_POSTGRES_URL").unwrap();
    assert_only_decisions_are_logged("[store]\nurl_env = 'TEST_POSTGRES_URL'");
}

const STORY_TOOLS: &str = "
[tools.environment]
effect = 'read'
risk = 'auto'
max_attempts = 1

[tools.refund_applied]
effect = 'read'
risk = 'auto'

[tools.refund]
effect = 'write'
risk = 'auto'
identity = ['order']
free_text = ['reason']
status_check = 'refund_applied'
timeout = '3s'
total_timeout = '1m'
max_attempts = 10
breaker_failures = 100
";

#[test]
fn the_log_tells_of_a_call_that_is_retried_lost_recovered_and_replayed() {
    let site = Site::new("");
    let policy = format!("{STORY_TOOLS}{}", Site::server("shop"));
    site.write("harness.toml", &policy);
    site.write("offer_check", "");
    let mut gateway = Gateway::start(site.command().env("RUST_LOG", "debug"));
    until(|| !site.read("lists").is_empty());

    // The shop is away for the first attempt. Once back, it refunds and does not answer.
    site.write("down", "");
    gateway.ask(&call("environment", json!({ "quit": true }), 60_000));
    site.write("hold", "");
    let before = gateway.log().len();
    let order = "a private order";
    let arguments = json!({ "order": order, "reason": PRIVATE[0] });
    let write = call("refund", arguments, 60_000);
    gateway.send(&write);
    until(|| gateway.log()[before..].contains(": retrying"));
    site.remove("down");
    assert!(gateway.receive().contains(PRIVATE[1]));
    assert!(gateway.ask(&write).contains("REPLAYED"));
    assert_eq!(site.effects(), 1);

    let log = gateway.log();
    let mut lines = log[before..].lines();
    for event in [
        "claimed the action",
        "a request finds its server not connected",
        ": retrying",
        "queued a request",
        "timed out",
        "not retrying: the write may have happened",
        "state=in_doubt",
        "the status check found the effect",
        "state=done",
        "replayed=false",
        "replayed the recorded result",
        "replayed=true",
    ] {
        let is_told = lines.any(|line| line.contains(event) && line.contains("refund"));
        assert!(is_told, "{event:?} is missing or out of order:\n{log}");
    }
    for text in PRIVATE.into_iter().chain([order]) {
        assert!(!log.contains(text), "{text}: {log}");
    }
}
