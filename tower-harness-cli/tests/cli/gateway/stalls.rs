//! A request that has not left the gateway when it is given up never leaves it.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use super::rig::*;

fn read(arguments: Value) -> Value {
    call("environment", arguments, 60_000)
}

fn cancellation(request: &Value) -> Value {
    let params = json!({ "requestId": request["id"] });
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params })
}

/// The shop stops reading, and part of a read that then times out fills its pipe.
fn stalled() -> (Site, Gateway) {
    let site = Site::new("[arguments]\nmax_bytes = 4000000");
    site.write("stall", "");
    let mut gateway = site.start();
    assert!(gateway.ask(&read(json!({}))).contains("PATH"));
    let long = call(
        "environment",
        json!({ "reason": "x".repeat(1 << 20) }),
        2000,
    );
    assert!(gateway.ask(&long).contains("TIMEOUT"));
    (site, gateway)
}

/// The shop reads again. It must get the rest of the long read, that read's cancellation, and then
/// only what is asked now.
fn resume(site: &Site, gateway: &mut Gateway) {
    site.remove("stall");
    assert!(gateway.ask(&read(json!({ "order": 0 }))).contains("PATH"));
    assert_eq!(site.read("calls").len(), 3);
    assert_eq!(site.read("cancellations").len(), 1);
    assert_eq!(site.effects(), 0);
}

fn until_logged(gateway: &Gateway, text: &str, times: usize) {
    until(|| gateway.log().matches(text).count() >= times);
}

#[test]
fn a_write_that_times_out_in_the_queue_is_never_sent_and_leaves_no_doubt() {
    let (site, mut gateway) = stalled();
    let answer = gateway.ask(&call("refund", json!({ "order": 7 }), 1000));
    assert!(
        answer.contains("TIMEOUT") && answer.contains("before the call was sent"),
        "{answer}"
    );
    resume(&site, &mut gateway);

    assert!(gateway.ask(&refund("again")).contains("refunded"));
    assert_eq!(site.effects(), 1);
}

#[test]
fn more_writes_than_the_queue_holds_are_never_sent() {
    let (site, mut gateway) = stalled();
    for order in 0..100 {
        gateway.send(&call("refund", json!({ "order": order }), 3000));
    }
    for _ in 0..100 {
        assert_eq!(gateway.message()["result"]["isError"], true);
    }
    resume(&site, &mut gateway);
}

#[test]
fn a_call_that_is_cancelled_in_the_queue_is_never_sent() {
    for request in [refund("broken"), read(json!({ "order": 7 }))] {
        let (site, mut gateway) = stalled();
        gateway.send(&request);
        until_logged(&gateway, "queued a request", 3);
        gateway.send(&cancellation(&request));
        until_logged(&gateway, "withdrew a request", 1);
        resume(&site, &mut gateway);
    }
}

#[test]
fn a_queued_write_is_never_sent_once_its_client_has_left() {
    let (site, mut gateway) = stalled();
    gateway.send(&refund("broken"));
    until_logged(&gateway, "queued a request", 3);
    drop(gateway.child.stdin.take());
    until_logged(&gateway, "withdrew a request", 1);
    site.remove("stall");
    assert!(gateway.child.wait().unwrap().success());
    assert_eq!(site.effects(), 0);

    assert!(site.start().ask(&refund("again")).contains("refunded"));
}

#[test]
fn a_queued_write_is_never_sent_once_its_gateway_has_been_frozen_past_its_lease() {
    let (site, mut frozen) = stalled();
    frozen.send(&refund("broken"));
    until_logged(&frozen, "queued a request", 3);
    frozen.signal("STOP");
    site.remove("stall");
    thread::sleep(Duration::from_secs(31));
    site.ledger(&["settle", "--tool", "refund", "--did-not-happen"]);
    assert!(site.start().ask(&refund("again")).contains("refunded"));

    frozen.signal("CONT");
    frozen.receive();
    assert!(frozen.ask(&read(json!({}))).contains("PATH"));
    assert_eq!(site.effects(), 1);
}

#[test]
fn a_list_that_is_given_up_in_the_queue_is_never_asked_for() {
    let (site, mut gateway) = stalled();
    let mut list = read(json!({}));
    list["method"] = "tools/list".into();
    list["params"] = json!({ "_meta": list["params"]["_meta"] });
    gateway.send(&list);
    assert!(gateway.message()["result"]["tools"].is_array());
    until_logged(&gateway, "withdrew a request", 1);
    resume(&site, &mut gateway);
    assert_eq!(site.read("lists").len(), 1);
}

#[test]
fn a_write_that_times_out_during_a_restart_is_never_sent() {
    let site = Site::new("");
    let mut gateway = site.start();
    assert!(gateway.ask(&read(json!({}))).contains("PATH"));
    site.write("crash", "");
    site.write("slow_start", "");
    gateway.ask(&call("refund", json!({ "order": 1 }), 2000));
    site.remove("crash");

    let answer = gateway.ask(&call("refund", json!({ "order": 2 }), 1000));
    assert!(answer.contains("Nothing was changed"), "{answer}");
    site.remove("slow_start");
    until(|| gateway.ask(&read(json!({}))).contains("PATH"));
    assert_eq!((site.read("calls").len(), site.effects()), (3, 1));
}
