//! `gateway --record` and `--observe`, and `replay` on what they write.

mod desk;
mod files;
mod times;
mod verdicts;

use std::{env, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::rig::{Gateway, Site, call, program, until};
use crate::folder::Output;

const FILE: &str = "calls.jsonl";

const RULES: &str = r#"
[tools.find]
effect = "read"
risk = "auto"
timeout = "1m"

[tools.refund]
effect = "write"
risk = "auto"
identity = ["order"]
free_text = ["reason"]
timeout = "1m"

[tools.erase]
enabled = false
"#;

fn site(rules: &str) -> Site {
    let site = Site(TempDir::new().unwrap());
    set_rules(&site, rules);
    site
}

fn set_rules(site: &Site, rules: &str) {
    let (program, arguments) = (env::current_exe().unwrap(), desk::ARGUMENTS);
    let server = format!("command = {program:?}\nargs = {arguments:?}\nprotocol = '2025-06-18'");
    site.write(
        "harness.toml",
        &format!("{rules}\n[servers.desk]\n{server}"),
    );
}

fn command(site: &Site, arguments: &str) -> Command {
    let mut command = program();
    command
        .args(arguments.split_whitespace())
        .current_dir(site.0.path());
    command
}

fn observer(site: &Site) -> Gateway {
    Gateway::start(&mut command(site, "gateway --observe --record calls.jsonl"))
}

/// Ends its input, and waits until it has written all.
fn stop(mut gateway: Gateway) {
    gateway.child.stdin.take();
    until(|| gateway.child.try_wait().unwrap().is_some());
}

fn refund(order: u32) -> Value {
    call("refund", json!({ "order": order }), 60_000)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn replay(site: &Site) -> Output {
    Output::of(&mut command(site, "replay calls.jsonl"))
}

/// The calls as `replay --json` gives them, in the order of their arrival.
fn replayed(site: &Site) -> Vec<Value> {
    let output = Output::of(&mut command(site, "replay --json calls.jsonl"));
    let mut calls = lines(&output.success());
    calls.sort_by_key(|call| call["line"].as_u64());
    calls
}

fn verdicts(site: &Site) -> Vec<String> {
    let verdict = |call: &Value| call["verdict"].as_str().unwrap().to_owned();
    replayed(site).iter().map(verdict).collect()
}
