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
