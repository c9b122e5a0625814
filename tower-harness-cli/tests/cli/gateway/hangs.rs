//! A child that stops answering.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use serde_json::json;

use super::rig::*;

const SECOND: Duration = Duration::from_secs(1);

/// `files` steer the shop.
fn started(files: &[&str]) -> (Site, Gateway) {
    let site = Site::new("protocol = '2025-06-18'");
    files.iter().for_each(|file| site.write(file, ""));
    let mut gateway = site.start();
    assert!(
        gateway
            .ask(&call("environment", json!({}), 60_000))
            .contains("PATH")
    );
    (site, gateway)
}

fn starts(site: &Site) -> usize {
    site.read("starts").len()
}

/// Each case waits for about twenty seconds, so they run at once.
#[test]
fn a_server_is_restarted_if_it_hangs_and_only_then() {
    thread::scope(|cases| {
        cases.spawn(a_hang_is_found_by_a_ping_and_the_next_write_waits_for_the_restart);
        cases.spawn(a_stream_of_calls_does_not_put_the_restart_off);
        cases.spawn(calls_that_wait_for_a_busy_server_open_no_circuit);
        cases.spawn(a_server_that_ignores_pings_is_left_alone);
        cases.spawn(|| a_single_thread_gets_the_whole_of_its_tool_s_timeout(60_000));
        cases.spawn(|| a_single_thread_gets_the_whole_of_its_tool_s_timeout(1000));
    });
}

fn a_hang_is_found_by_a_ping_and_the_next_write_waits_for_the_restart() {
    let (site, mut gateway) = started(&["answer_pings"]);
    site.write("hang", "");
    until(|| gateway.log().contains("answers no ping"));
    assert!(gateway.ask(&refund("broken")).contains("refunded"));
    assert_eq!((starts(&site), site.effects()), (2, 1));
    let log = gateway.log();
    let warning = log.lines().find(|line| line.contains("it hangs")).unwrap();
    assert!(
        warning.contains("WARN") && warning.contains("shop"),
        "{warning}"
    );
}

fn a_stream_of_calls_does_not_put_the_restart_off() {
    let (site, mut gateway) = started(&["answer_pings"]);
    site.write("hang", "");
    // A refund has a minute, so any that reached the server would keep it for as long.
    for order in 0..120 {
        match gateway.log().contains("answers no ping") {
            false => gateway.send(&call("environment", json!({ "order": order }), 60_000)),
            true => gateway.send(&call("refund", json!({ "order": order }), 60_000)),
        }
        sleep(SECOND / 2);
        if starts(&site) == 2 {
            return;
        }
    }
    panic!("it was not restarted");
}

fn calls_that_wait_for_a_busy_server_open_no_circuit() {
    let (site, mut gateway) = started(&["answer_pings"]);
    site.write("hold", "");
    site.write("stall", "");
    gateway.send(&refund("broken"));
    until(|| gateway.log().contains("answers no ping"));
    for order in 0..6 {
        gateway.send(&call("environment", json!({ "order": order }), 12_000));
    }
    for _ in 0..6 {
        let answer = gateway.receive();
        assert!(answer.contains("is busy"), "{answer}");
    }
    site.remove("hold");
    site.remove("stall");
    assert!(gateway.receive().contains("refunded"));
    let answer = gateway.ask(&call("environment", json!({}), 60_000));
    assert!(answer.contains("PATH"), "{answer}");
}

fn a_server_that_ignores_pings_is_left_alone() {
    let (site, mut gateway) = started(&[]);
    sleep(SECOND * 24);
    assert!(gateway.ask(&refund("broken")).contains("refunded"));
    assert_eq!((starts(&site), site.read("pings").len()), (1, 1));
}

fn a_single_thread_gets_the_whole_of_its_tool_s_timeout(client_waits: u64) {
    let (site, mut gateway) = started(&["answer_pings"]);
    site.write("hold", "");
    site.write("stall", "");
    gateway.send(&call("refund", json!({ "order": 7 }), client_waits));
    sleep(SECOND * 24);
    site.remove("hold");
    site.remove("stall");
    assert_eq!(
        gateway.receive().contains("refunded"),
        client_waits > 24_000
    );
    assert!(
        gateway
            .ask(&call("environment", json!({}), 60_000))
            .contains("PATH")
    );
    assert_eq!((starts(&site), site.effects()), (1, 1));
}

#[test]
fn a_server_that_keeps_dying_is_warned_of_twice_a_minute() {
    let (site, mut gateway) = started(&[]);
    site.write("down", "");
    gateway.send(&call("environment", json!({ "quit": true }), 1000));
    until(|| gateway.log().matches("down: ").count() >= 5);
    let is_warning = |line: &&str| line.contains("WARN") && line.contains("down: ");
    assert_eq!(gateway.log().lines().filter(is_warning).count(), 2);
}

#[test]
fn a_flood_on_standard_error_is_cut_short_and_stops_nothing() {
    let (_site, mut gateway) = started(&[]);
    let noisy = call("environment", json!({ "stderr_lines": 3000 }), 60_000);
    assert!(gateway.ask(&noisy).contains("PATH"));
    let log = gateway.log();
    assert!((1000..2200).contains(&log.matches("noise").count()));
    assert!(log.contains("to standard error, so some is left out"));
}
