//! Numbers that a `Value` cannot hold, so the requests here are text.

use serde_json::json;

use super::rig::*;

/// The reason is long, so that the request arrives in pieces.
fn refund_of(order: &str) -> String {
    let arguments = json!({ "order": "ORDER", "reason": "x".repeat(100_000) });
    let request = call("refund", arguments, 60_000).to_string();
    request.replace(r#""ORDER""#, order)
}

fn assert_exact_or_refused(site: &Site, mut ask: impl FnMut(&str) -> String) {
    for order in [
        "98765432109876543210",
        "98765432109876543211",
        "0.12345678901234567890",
    ] {
        let answer = ask(&refund_of(order));
        for part in ["INVALID_ARGUMENTS", "`order` would be rounded", order] {
            assert!(answer.contains(part), "{answer}");
        }
    }
    assert_eq!(site.effects(), 0);

    let kept = [
        "6.02e23",
        "0.10000000000000001",
        "18446744073709551614",
        "18446744073709551615",
        r#""98765432109876543210""#,
    ];
    for order in kept {
        let answer = ask(&refund_of(order));
        assert!(answer.contains("refunded"), "{order}: {answer}");
    }
    assert_eq!(site.effects(), kept.len());
}

#[test]
fn a_number_on_stdio_is_exact_or_refused() {
    let site = Site::new("");
    let mut gateway = site.start();
    assert_exact_or_refused(&site, |request| {
        gateway.send(&request);
        gateway.receive()
    });

    gateway.send(&refund_of("1e999"));
    let refusal = gateway.message();
    assert!(refusal["id"].is_number() && refusal["error"]["code"] == -32600);
}

#[test]
fn a_number_over_http_is_exact_or_refused() {
    let site = Site::new("");
    let gateway = Gateway::start(site.command().args(["--listen", "127.0.0.1:0"]));
    let address = gateway.address("MCP");
    assert_exact_or_refused(&site, |request| post_text(&address, "refund", request));
}
