//! The gateway beside a bare rmcp proxy, each in a process of its own.
//!
//! The client and the server do as little as they can, so that the proxy's own cost shows.

mod client;
mod proxies;
mod server;

use std::{env, fs, time::Duration};

use benches::Comparison;

use self::client::Client;

fn main() {
    let arguments: Vec<_> = env::args().collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[1..] {
        ["server"] => return server::serve(),
        ["proxy", kind, transport, folder] => {
            return proxies::serve(kind, transport, folder.as_ref());
        }
        _ => {}
    }
    for (work, transport, tool, in_flight, bytes, target) in [
        (
            "gateway read, stdio, one at a time",
            "stdio",
            "search",
            1,
            200,
            Some(0.9),
        ),
        (
            "gateway read, stdio, 32 in flight",
            "stdio",
            "search",
            32,
            200,
            Some(0.9),
        ),
        (
            "gateway read of 100 kB, stdio",
            "stdio",
            "search",
            4,
            100_000,
            Some(0.9),
        ),
        (
            "gateway read, HTTP, 8 connections",
            "http",
            "search",
            8,
            200,
            Some(0.9),
        ),
        (
            "gateway write on SQLite, stdio, 32 in flight",
            "stdio",
            "refund",
            32,
            200,
            None,
        ),
    ] {
        if Comparison::is_selected(work) {
            let contender = |kind| {
                let mut client = Client::start(kind, transport, tool, in_flight, bytes);
                move |calls| client.time(calls)
            };
            Comparison::new(work, contender("gateway"))
                .against("bare rmcp proxy", target, contender("bare"))
                .round_time(Duration::from_millis(100))
                .run();
        }
    }
    recording("200 B", 200);
    recording("100 kB", 100_000);
    if cfg!(target_os = "linux") && Comparison::is_selected("gateway memory") {
        memory();
    }
}

fn recording(size: &str, bytes: usize) {
    let work = format!("gateway read with --record, {size}");
    if Comparison::is_selected(&work) {
        let contender = |kind| {
            let mut client = Client::start(kind, "stdio", "search", 4, bytes);
            move |calls| client.time(calls)
        };
        Comparison::new(work, contender("recording"))
            .against("no recording", None, contender("gateway"))
            .run();
    }
}

fn memory() {
    let mut client = Client::start("gateway", "stdio", "search", 32, 200);
    // The loop guard remembers the last 10,000 runs, so the first reading comes when it is full.
    client.calls_per_run = 4;
    println!("gateway memory, in runs of {} reads", client.calls_per_run);
    for calls in (40_000..=600_000).step_by(40_000) {
        client.time(40_000);
        let status = fs::read_to_string(format!("/proc/{}/status", client.proxy_id())).unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        println!("  after {calls:>7} calls {:>12}", resident.unwrap().trim());
    }
}
