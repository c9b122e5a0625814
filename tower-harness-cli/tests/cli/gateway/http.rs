use std::{env, process::Command, thread};

use serde_json::json;

use super::rig::*;

const ANY_PORT: &str = "127.0.0.1:0";

fn listening(mut command: Command) -> (Gateway, String) {
    let gateway = Gateway::start(command.args(["--listen", ANY_PORT]));
    let address = gateway.address("MCP");
    (gateway, address)
}

#[test]
fn http_does_not_start_without_a_token() {
    let output = Site::new("")
        .command()
        .env_remove("TOWER_HARNESS_TOKEN")
        .args(["--listen", ANY_PORT])
        .output()
        .unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && error.contains("TOWER_HARNESS_TOKEN is not set"),
        "{error}"
    );
}

#[test]
fn metrics_count_the_calls() {
    let site = Site::new("");
    let mut command = site.command();
    command.args(["--metrics", ANY_PORT]);
    let (gateway, address) = listening(command);
    for reason in ["broken", "it is broken"] {
        assert!(post(&address, &refund(reason)).contains("refunded"));
    }
    let metrics = http(&gateway.address("metrics"), "GET /metrics", "", "");
    assert!(
        metrics.contains("tool_duplicates_suppressed_total{tool=\"refund\"} 1"),
        "{metrics}"
    );
    assert!(metrics.contains("tool_call_duration_seconds_bucket"));
    assert!(!gateway.log().contains(TOKEN));
}

#[test]
fn a_client_s_token_is_never_good_for_the_review_page() {
    let site = Site::new("");
    let reviewing = |password| {
        let mut command = site.command();
        command
            .args(["--review", ANY_PORT])
            .env("TOWER_HARNESS_REVIEW_TOKEN", password);
        command
    };
    let shared = reviewing(TOKEN).output().unwrap();
    assert!(
        !shared.status.success()
            && String::from_utf8_lossy(&shared.stderr).contains("approve its own")
    );

    let (gateway, _) = listening(reviewing("the-token-of-a-person"));
    let page = gateway.address("the review page");
    for (credentials, status) in [
        (&*format!("Bearer {TOKEN}"), "401"),
        // `reviewer` with the client's token, and with its own.
        ("Basic cmV2aWV3ZXI6dGhlLXRva2VuLW9mLXRoZS1nYXRld2F5", "401"),
        ("Basic cmV2aWV3ZXI6dGhlLXRva2VuLW9mLWEtcGVyc29u", "200"),
    ] {
        let response = http(
            &page,
            "GET /queue",
            &format!("Authorization: {credentials}\r\n"),
            "",
        );
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{response}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_write_is_answered_over_http_after_a_signal() {
    let site = Site::new("");
    site.write("hold", "");
    let (mut gateway, address) = listening(site.command());
    let answer = thread::spawn(move || post(&address, &refund("broken")));
    until(|| site.effects() == 1);
    gateway.terminate();
    site.remove("hold");
    assert!(answer.join().unwrap().contains("refunded"));
    assert!(gateway.child.wait().unwrap().success());
}

/// Each order is refunded at both gateways at once, in different words.
fn race(site: &Site, command: impl Fn() -> Command) {
    let gateways = [listening(command()), listening(command())];
    let first = fastrand::u64(..1 << 48);
    for order in first..first + 20 {
        let answers = thread::scope(|scope| {
            let refund = |(_, address): &(Gateway, String)| {
                let (address, request) = (
                    address.clone(),
                    call(
                        "refund",
                        json!({ "order": order, "reason": address }),
                        60_000,
                    ),
                );
                scope.spawn(move || post(&address, &request))
            };
            gateways
                .each_ref()
                .map(refund)
                .map(|thread| thread.join().unwrap())
        });
        assert!(
            answers.iter().all(|answer| answer.contains("refunded")),
            "{answers:?}"
        );
    }
    assert_eq!(site.effects(), 20);
}

#[test]
fn two_gateways_on_one_sqlite_file_make_one_effect() {
    let site = Site::new("");
    race(&site, || site.command());
}

#[test]
#[ignore = "needs TEST_POSTGRES_URL"]
fn two_gateways_on_one_postgres_make_one_effect() {
    let site = Site::new("[store]\nurl_env = 'TEST_POSTGRES_URL'");
    env::var("TEST_POSTGRES_URL").unwrap();
    race(&site, || site.command());
    assert!(!site.0.path().join("harness.db").exists());
}

#[test]
fn a_client_s_token_cannot_decide_at_a_page_that_never_saw_its_variable() {
    let site = Site::new("[review.token_env]\nal = 'AL_TOKEN'");
    let (_gateway, address) = listening(site.command());
    assert!(post(&address, &refund("broken")).contains("refunded"));

    let mut review = program();
    review.arg("review").current_dir(site.0.path());
    review
        .env_remove("TOWER_HARNESS_TOKEN")
        .env("AL_TOKEN", TOKEN);
    let mut page = Gateway::start(&mut review);
    let line = page.line();
    let (address, bearer) = (
        line.split('/').nth(2).unwrap(),
        format!("Authorization: Bearer {TOKEN}\r\n"),
    );
    let answer = http(address, "GET /api/requests", &bearer, "");
    assert!(
        answer.starts_with("HTTP/1.1 403") && answer.contains("also a caller's"),
        "{answer}"
    );
}
