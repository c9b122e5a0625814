use std::{thread, time::Duration};

use super::*;
use crate::folder::Output;

const IN_DOUBT: &str = r#"tool_records_in_doubt{tool="refund"}"#;
const PENDING: &str = r#"tool_approvals_pending{tool="refund"}"#;

fn operate(site: &Site, words: &[&str]) {
    Output::of(program().args(words).current_dir(site.0.path())).success();
}

/// The value of a field in a line of the log.
fn field<'a>(line: &'a str, name: &str) -> &'a str {
    let mut values = line.split(' ').filter_map(|it| it.strip_prefix(name));
    values.next().unwrap()
}

#[test]
fn a_doubt_is_told_and_counted_after_a_restart_until_it_is_settled_elsewhere() {
    let site = Site::new("");
    let first = Watched::start(&mut site.command());
    assert_eq!(first.gauge(IN_DOUBT), 0);
    site.write("crash", "");
    for _ in 0..3 {
        first.refund(7);
    }
    let [warning] = first.warnings("in doubt").try_into().unwrap();
    assert_eq!(field(&warning, "tool="), r#""refund""#);
    assert_eq!((site.effects(), first.gauge(IN_DOUBT)), (1, 1));
    drop(first);

    let second = Watched::start(&mut site.command());
    assert_eq!(second.gauge(IN_DOUBT), 1);
    let record = field(&warning, "record=");
    operate(&site, &["ledger", "settle", record, "--happened"]);
    assert_eq!((second.gauge(IN_DOUBT), second.gauge("store_up")), (0, 1));
}

#[test]
fn requests_are_told_at_a_bounded_rate_and_counted_until_they_are_decided_elsewhere() {
    let site = Site::new("[approval]\nwait = '0s'");
    let policy = site.read("harness.toml");
    let policy = policy.replace("risk = 'auto'\nidentity", "risk = 'review'\nidentity");
    site.write("harness.toml", &policy);
    let first = Watched::start(&mut site.command());
    assert_eq!(first.gauge(PENDING), 0);
    assert!((0..15).all(|order| first.refund(order).contains("APPROVAL_PENDING")));
    let warnings = first.warnings("waits for a person");
    assert_eq!(warnings.len(), 10);
    drop(first);

    let second = Watched::start(&mut site.command());
    assert_eq!(second.gauge(PENDING), 15);
    operate(&site, &["approvals", "deny", field(&warnings[0], "id=")]);
    assert_eq!(second.gauge(PENDING), 14);
}

/// Prometheus puts a quantile between the bounds of its bucket, so those are what is checked.
#[test]
fn the_buckets_put_a_three_second_tool_near_three_seconds() {
    let site = Site::new("");
    let watched = Watched::start(&mut site.command());
    site.write("hold", "");
    thread::scope(|scope| {
        scope.spawn(|| watched.refund(7));
        until(|| site.effects() == 1);
        thread::sleep(Duration::from_secs(3));
        site.remove("hold");
    });
    let text = watched.scrape();
    let samples = |kind| {
        let series = format!(r#"tool_call_duration_seconds_{kind}{{tool="refund""#);
        let lines = text.lines();
        lines.filter_map(move |line| line.strip_prefix(&series)?.split_once("} "))
    };
    let took: f64 = samples("sum").next().unwrap().1.parse().unwrap();
    let bound = |labels: &str| labels.split('"').nth(1).unwrap().parse::<f64>().unwrap();
    let buckets: Vec<_> = samples("bucket").map(|it| (bound(it.0), it.1)).collect();
    let p95 = buckets.iter().find(|it| it.1 == "1").unwrap().0;
    assert!((took..took * 1.3).contains(&p95), "{p95} for {took}");
    let of_three = buckets.iter().find(|it| it.0 > 3.01).unwrap().0;
    assert!(of_three < 3.2, "{of_three}");
}
