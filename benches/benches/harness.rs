//! What the whole harness adds to a call, beside jsonschema's bare check of the same arguments; and
//! the fingerprint that its ledger rests on.

use std::{
    future::ready,
    hint::black_box,
    time::{Duration, Instant},
};

use benches::{
    Comparison,
    work::{order, order_schema, repeat},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower::service_fn;
use tower_classify::Fingerprint;
use tower_harness::{
    Failure, Harness, Policy, Tool, ToolCall, ToolDefinition,
    policy::{Risk, RiskRule, ToolPolicy},
};

const CALLS_IN_A_RUN: u64 = 20;

fn main() {
    let bare = jsonschema::validator_for(&order_schema()).unwrap();
    let read = ToolPolicy::read();
    let write = ToolPolicy::write(Risk::Auto)
        .identity(["order_id"])
        .free_text(["reason"]);

    for (size, lines) in [("200 B", 1), ("10 kB", 250), ("1 MB", 25_000)] {
        let order = order(lines);
        for (kind, policy) in [("read", &read), ("write", &write)] {
            Comparison::new(
                format!("harness: time added to a {kind}, {size}"),
                added(policy, 10, &order),
            )
            .against(
                "jsonschema is_valid",
                None,
                repeat(|| bare.is_valid(black_box(&order))),
            )
            .run();
        }
        let jcs = || Sha256::digest(serde_jcs::to_vec(black_box(&order)).unwrap());
        Comparison::new(
            format!("fingerprint: {size}"),
            repeat(|| Fingerprint::of(black_box(&order))),
        )
        .against("serde_jcs, then SHA-256", 1.0, repeat(jcs))
        .run();
    }

    rules(&write);

    let order = order(1);
    Comparison::new(
        "harness: a read among 1,000 tools",
        added(&read, 1000, &order),
    )
    .against("among 10 tools", 0.9, added(&read, 10, &order))
    .run();
}

/// A write that a rule lets run, beside one that needs no rule.
fn rules(write: &ToolPolicy) {
    let (field, each) = ("args.cents < 50000", "args.lines.all(it, it.quantity < 9)");
    for (case, when, lines) in [
        ("one field, 200 B", field, 1),
        ("one field, 10 kB", field, 250),
        ("one field, 1 MB", field, 25_000),
        ("each item, 10 kB", each, 250),
    ] {
        let mut ruled = write.clone().rules([RiskRule::new(when, Risk::Auto)]);
        ruled.risk = Risk::Review;
        let order = order(lines);
        let work = format!("harness: a write with a rule on {case}");
        Comparison::new(work, added(&ruled, 1, &order))
            .against("no rule", None, added(write, 1, &order))
            .run();
    }
}

/// Times calls with new arguments each, in runs of 20, less the time that it takes to free the
/// arguments and make the result, which any caller spends.
fn added<'a>(
    policy: &'a ToolPolicy,
    tools: usize,
    order: &'a Value,
) -> impl FnMut(u64) -> Duration + 'a {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    move |repeats| {
        runtime.block_on(async {
            let harness = harness(policy, tools).await;
            let (mut through, mut direct) = (Duration::ZERO, Duration::ZERO);
            for first in (0..repeats).step_by(CALLS_IN_A_RUN as usize) {
                let calls = || -> Vec<_> {
                    (first..repeats.min(first + CALLS_IN_A_RUN))
                        .map(|n| call(order, n))
                        .collect()
                };
                let (calls_through, calls_direct) = (calls(), calls());
                let id = format!("run-{first}");

                let start = Instant::now();
                let run = harness.run(id).unwrap();
                for call in calls_through {
                    black_box(run.call(call).await.outcome.unwrap());
                }
                black_box(run.finish().await);
                through += start.elapsed();

                let start = Instant::now();
                calls_direct
                    .into_iter()
                    .for_each(|call| drop(black_box((call, result()))));
                direct += start.elapsed();
            }
            through.saturating_sub(direct)
        })
    }
}

fn call(order: &Value, number: u64) -> ToolCall {
    let mut arguments = order.clone();
    arguments["order_id"] = format!("ORD-{number:011}").into();
    ToolCall::new("tool-0", arguments)
}

fn result() -> Value {
    json!({ "status": "ok" })
}

async fn harness(policy: &ToolPolicy, tools: usize) -> Harness {
    let names = (0..tools).map(|n| format!("tool-{n}"));
    let mut rules = names.clone().fold(Policy::new(), |rules, name| {
        rules.tool(name, policy.clone())
    });
    rules.arguments.max_bytes = 2 << 20;
    rules.store.url = Some("memory:".into());
    let tool = |name| {
        let definition = ToolDefinition::new(name, "", order_schema())
            .with_result(json!({ "required": ["status"] }));
        Tool::from_service(
            definition,
            service_fn(|_| ready(Ok::<_, Failure>(result()))),
        )
    };
    Harness::builder(rules)
        .tools(names.map(tool))
        .build()
        .await
        .unwrap()
}
