//! How many requests a downstream that is wholly down gets for each call.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Invocation, Policy, Tool, ToolCall, ToolDefinition,
    policy::{Risk, ToolPolicy},
};

const CALLS: u32 = 10_000;
const INTERVAL: Duration = Duration::from_millis(10);
/// The calls made before a hang's first timeout, when nothing has failed yet.
const UNAWARE: usize = 1000;

#[derive(Clone, Copy, Debug)]
enum Outage {
    Refuses,
    Fails,
    Hangs,
}

/// For each kind of tool and of outage: its name, and the requests that each call made.
async fn loads(breaker_failures: u32) -> Vec<(String, Vec<u32>)> {
    let write = || ToolPolicy::write(Risk::Auto).identity(["order"]);
    let mut loads = Vec::new();
    for (name, rules) in [
        ("a read", ToolPolicy::read()),
        ("a write with a key", write().key_argument("key")),
        ("a write with a status check", write().status_check("check")),
        ("a write with neither", write()),
    ] {
        for outage in [Outage::Refuses, Outage::Fails, Outage::Hangs] {
            let policy = Policy::new()
                .store("memory:")
                .tool("work", rules.clone().breaker_failures(breaker_failures))
                .tool(
                    "check",
                    ToolPolicy::read().breaker_failures(breaker_failures),
                );
            loads.push((
                format!("{name}, {outage:?}"),
                requests(policy, outage).await,
            ));
        }
    }
    loads
}

/// Calls arrive at a steady rate, however slowly they are answered.
async fn requests(policy: Policy, outage: Outage) -> Vec<u32> {
    fastrand::seed(1);
    let counts: Arc<[AtomicU32]> = (0..CALLS).map(|_| AtomicU32::new(0)).collect();
    let tools = ["work", "check"].map(|name| {
        let counts = counts.clone();
        let service = service_fn(move |call: Invocation| {
            counts[call.arguments()["order"].as_u64().unwrap() as usize].fetch_add(1, Relaxed);
            async move {
                Err::<Value, _>(match outage {
                    Outage::Refuses => Failure::retryable("the connection was refused"),
                    Outage::Fails => Failure::ambiguous("503"),
                    Outage::Hangs => pending().await,
                })
            }
        });
        let schema = json!({ "type": "object", "properties": { "order": {}, "key": {} } });
        Tool::from_service(ToolDefinition::new(name, "", schema), service).trust_classes()
    });
    let harness = Harness::builder(policy).tools(tools).build().await.unwrap();
    let mut calls = Vec::new();
    for order in 0..CALLS {
        let call = ToolCall::new("work", json!({ "order": order }));
        calls.push(tokio::spawn(harness.answer(call)));
        sleep(INTERVAL).await;
    }
    for call in calls {
        assert!(call.await.unwrap().is_error());
    }
    counts.iter().map(|count| count.load(Relaxed)).collect()
}

fn mean(counts: &[u32]) -> f64 {
    f64::from(counts.iter().sum::<u32>()) / counts.len() as f64
}

#[tokio::test(start_paused = true)]
async fn retries_add_at_most_a_tenth() {
    for (case, counts) in loads(u32::MAX).await {
        let load = mean(&counts);
        println!("with no breaker, {case}: {load:.3}");
        assert!((1.0..=1.1).contains(&load), "{case}: {load}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_has_seen_a_failure_lets_at_most_a_tenth_through() {
    for (case, counts) in loads(5).await {
        let (all, load) = (mean(&counts), mean(&counts[UNAWARE..]));
        let verdict = if all <= 0.1 { "met" } else { "MISSED" };
        println!("with a breaker, {case}: {all:.3}, target 0.1 {verdict}");
        println!("  less the calls made before a hang's first timeout: {load:.3}");
        assert!(all > 0.0 && load <= 0.1, "{case}: {load}");
    }
}
