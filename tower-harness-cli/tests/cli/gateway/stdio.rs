use std::{thread, time::Duration};

use serde_json::json;

use super::rig::*;

#[test]
fn a_gateway_that_is_killed_in_a_write_does_not_repeat_it() {
    let site = Site::new("");
    site.write("hold", "");
    let mut gateway = site.start();
    gateway.send(&refund("broken"));
    until(|| site.effects() == 1);
    drop(gateway);
    site.remove("hold");

    let reworded = call(
        "refund",
        json!({ "order": 7, "reason": "it arrived broken" }),
        1000,
    );
    let answer = site.start().ask(&reworded);
    assert!(answer.contains("IN_PROGRESS"), "{answer}");
    assert_eq!(site.effects(), 1);
}

#[test]
fn a_write_finishes_after_the_client_has_closed_its_end() {
    let site = Site::new("");
    site.write("hold", "");
    let mut gateway = site.start();
    gateway.send(&refund("broken"));
    until(|| site.effects() == 1);
    drop(gateway.child.stdin.take());
    // Longer than rmcp waits for a handler.
    thread::sleep(Duration::from_secs(6));
    site.remove("hold");
    assert!(gateway.child.wait().unwrap().success());

    assert!(site.start().ask(&refund("again")).contains("REPLAYED"));
    assert_eq!(site.effects(), 1);
}

#[test]
fn a_write_that_is_approved_after_the_client_has_closed_its_end_is_not_sent() {
    let site = Site::new("[approval]\nwait = '1h'");
    let policy = site.read("harness.toml");
    site.write(
        "harness.toml",
        &policy.replace("'auto'\nidentity", "'review'\nidentity"),
    );
    let approvals = |words: &[&str]| {
        let mut command = program();
        command.current_dir(site.0.path()).arg("approvals");
        command.args(words).output().unwrap()
    };
    let waiting = || serde_json::from_slice(&approvals(&["list", "--json"]).stdout).ok();
    let mut gateway = site.start();
    gateway.send(&refund("broken"));
    until(|| waiting().is_some());
    let request: serde_json::Value = waiting().unwrap();

    drop(gateway.child.stdin.take());
    thread::sleep(Duration::from_millis(300));
    let approved = approvals(&["approve", request["id"].as_str().unwrap()]);
    assert!(approved.status.success() && gateway.child.wait().unwrap().success());
    assert_eq!(site.effects(), 0);

    assert!(site.start().ask(&refund("broken")).contains("refunded"));
    assert_eq!(site.effects(), 1);
}

#[cfg(unix)]
#[test]
fn a_write_finishes_and_is_answered_after_a_signal() {
    let site = Site::new("");
    site.write("hold", "");
    let mut gateway = site.start();
    gateway.send(&refund("broken"));
    until(|| site.effects() == 1);
    gateway.terminate();
    site.remove("hold");

    assert!(gateway.receive().contains("refunded"));
    until(|| {
        gateway
            .child
            .try_wait()
            .unwrap()
            .is_some_and(|status| status.success())
    });
}

#[test]
fn a_result_that_comes_despite_a_cancellation_is_kept() {
    let site = Site::new("");
    site.write("hold", "");
    let (mut gateway, request) = (site.start(), refund("broken"));
    gateway.send(&request);
    until(|| site.effects() == 1);
    let params = json!({ "requestId": request["id"] });
    gateway
        .send(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
    until(|| site.read("cancellations") == ".");
    site.remove("hold");

    assert!(gateway.ask(&refund("again")).contains("REPLAYED"));
    assert_eq!(site.effects(), 1);
}

#[test]
fn a_server_that_dies_in_a_write_leaves_doubt_and_is_restarted_while_another_serves() {
    let other = format!(
        "{}\nprefix = 'b_'\ncwd = 'b'\n[tools.b_environment]\neffect = 'read'\nrisk = 'auto'",
        Site::server("b")
    );
    let site = Site::new(&other);
    std::fs::create_dir(site.0.path().join("b")).unwrap();
    let mut gateway = site.start();
    let mut ask = |tool, order: u8| gateway.ask(&call(tool, json!({ "order": order }), 5000));
    assert!(ask("environment", 0).contains("PATH"));

    site.write("crash", "");
    site.write("down", "");
    assert!(ask("refund", 1).contains("may still have taken effect"));
    assert!(ask("refund", 2).contains("Nothing was changed"));
    assert!(ask("b_environment", 0).contains("PATH"));

    site.remove("crash");
    site.remove("down");
    until(|| ask("environment", 0).contains("PATH"));
    assert!(ask("refund", 1).contains("IN_PROGRESS"));
    assert!(ask("refund", 2).contains("refunded"));
    assert_eq!(site.effects(), 2);
}

#[test]
fn a_server_gets_only_its_own_secrets_and_the_log_gets_none() {
    let site =
        Site::new("env = { KEY = '${SHOP_KEY}', MODE = '${UNSET_MODE:-test}', TEXT = '$${kept}' }");
    let mut gateway = Gateway::start(
        site.command()
            .env("SHOP_KEY", "own-secret")
            .env("OTHER", "other-secret"),
    );
    let seen = gateway.ask(&call(
        "environment",
        json!({ "reason": "an-argument" }),
        60_000,
    ));
    assert!(
        ["own-secret", "test", "${kept}"]
            .iter()
            .all(|it| seen.contains(it)),
        "{seen}"
    );
    assert!(!seen.contains("other-secret") && !seen.contains(TOKEN));
    let log = gateway.log();
    assert!(
        log.contains("connected") && !log.contains("-secret") && !log.contains("an-argument"),
        "{log}"
    );
}
