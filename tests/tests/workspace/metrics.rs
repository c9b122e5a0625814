//! Holds the metrics page to what a real harness reports, in both directions.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use metrics_exporter_prometheus::PrometheusBuilder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::{ServiceBuilder, service_fn};
use tower_fault_inject::{Fault, FaultLayer, Plan};
use tower_harness::{
    Effect, Failure, Harness, Invocation, Tool, ToolCall, ToolDefinition,
    format::Reply,
    model::{Model, Schema},
};
use tower_retry_jitter::RetryLayer;
use tracing::{Subscriber, field::Field, span};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

const PAGE: &str = include_str!("../../../docs/metrics.md");

const POLICY: &str = r#"
    [tools]
    slow = { effect = "read", risk = "auto" }
    hedged = { effect = "read", risk = "auto" }
    cached = { effect = "read", risk = "auto", stale_for = "1h", breaker_failures = 3 }
    down = { effect = "read", risk = "auto", max_attempts = 1000, breaker_failures = 1000, total_timeout = "1h" }
    refund = { effect = "write", risk = "review", identity = ["order"] }

    [store]
    url = "memory:"

    [run]
    deadline = "1h"
"#;

/// The cells of each row in the tables under these headings.
fn rows(headings: &[&str]) -> Vec<Vec<String>> {
    let sections = PAGE
        .split("\n## ")
        .filter(|section| headings.iter().any(|it| section.starts_with(it)));
    let rows = sections
        .flat_map(str::lines)
        .filter(|line| line.starts_with("| `"));
    let cell = |cell: &str| cell.trim().replace('`', "");
    rows.map(|row| row.split('|').skip(1).map(cell).collect())
        .collect()
}

async fn harness() -> Harness {
    let busy = || Some(Fault::refuse(Failure::retryable("busy")));
    let definition = |name| {
        let parameters = json!({"type": "object", "properties": {"order": {"type": "integer"}}});
        ToolDefinition::new(name, "", parameters)
    };
    let faulty = |name, script: Vec<_>| {
        ServiceBuilder::new()
            .layer(FaultLayer::new(Plan::seeded(0).script(script)).named(name))
            .service_fn(async |_: Invocation| Ok::<Value, Failure>(json!("secret result")))
    };
    let tool = |name, script| Tool::from_service(definition(name), faulty(name, script));
    let hedge = RetryLayer::new()
        .effect(Effect::Read)
        .hedge_after(Duration::from_secs(1));
    let hedged = ServiceBuilder::new()
        .layer(hedge.named("hedged"))
        .service(faulty("hedged", vec![Some(Fault::hang())]));
    let builder = Harness::builder(POLICY.parse().unwrap())
        .tool(tool("slow", vec![Some(Fault::hang())]))
        .tool(Tool::from_service(definition("hedged"), hedged))
        .tool(tool("cached", vec![None, busy(), busy(), busy()]))
        .tool(tool("down", (0..1000).map(|_| busy()).collect()))
        .tool(tool("refund", vec![None, Some(Fault::lose_reply())]))
        .approvals(|approvals| approvals.grant_all("test"));
    builder.build().await.unwrap()
}

fn call(tool: &str, order: impl Into<Value>) -> ToolCall {
    ToolCall::new(tool, json!({"order": order.into()}))
}

/// Everything that can be counted happens at least once.
async fn exercise() -> String {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&[1.0])
        .unwrap()
        .build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let harness = harness().await;

    let run = harness.run("ordinary").unwrap();
    for tool in [
        "slow", "hedged", "cached", "cached", "refund", "refund", "made_up",
    ] {
        run.call(call(tool, 1)).await;
    }
    run.call(call("refund", 2)).await;
    run.call(call("refund", "secret")).await;
    let answer = async |text: &str| Ok::<_, Failure>(Reply::new(text));
    let model =
        Model::new("m", service_fn(answer)).output(Schema::of::<u8>().unwrap(), |_, _, _| "7");
    model.call(&run, "seven").await.unwrap();
    run.finish().await;

    let run = harness.run("stuck").unwrap();
    for _ in 0..4 {
        run.call(call("hedged", 1)).await;
    }
    run.finish().await;

    harness.answer(call("down", 1)).await;
    harness.update_gauges().await;
    recorder.handle().render()
}

#[tokio::test(start_paused = true)]
async fn each_documented_metric_has_the_right_value() {
    let text = exercise().await;
    let expected = [
        r#"tool_calls_total{tool="refund",outcome="ok"} 2"#,
        r#"tool_calls_total{tool="unknown",outcome="UNKNOWN_TOOL"} 1"#,
        r#"tool_call_duration_seconds_bucket{tool="slow",le="1"} 0"#,
        r#"tool_call_duration_seconds_count{tool="slow"} 1"#,
        r#"tool_timeouts_total{tool="slow"} 1"#,
        r#"tool_retries_total{tool="cached"} 2"#,
        r#"tool_retries_refused_total{tool="down"} 1"#,
        r#"tool_breaker_state{tool="cached"} 2"#,
        r#"tool_duplicates_suppressed_total{tool="refund"} 1"#,
        r#"tool_records_in_doubt{tool="refund"} 1"#,
        r#"tool_approvals_pending{tool="refund"} 0"#,
        "store_up 1",
        r#"tool_approvals_total{tool="refund",outcome="approved"} 2"#,
        r#"tool_fallbacks_total{tool="cached",tier="cache"} 1"#,
        r#"tool_schema_refusals_total{tool="refund",part="arguments"} 1"#,
        r#"tool_repairs_total{tool="model:m",outcome="repaired"} 1"#,
        r#"tool_loop_trips_total{tool="hedged"} 2"#,
        r#"tool_hedges_total{tool="hedged"} 1"#,
        r#"tool_faults_injected_total{tool="slow",fault="hang"} 1"#,
        r#"runs_total{end="finished"} 1"#,
        r#"runs_total{end="loop"} 1"#,
        "run_steps_sum 13",
        "run_retries_sum 3",
    ];
    for sample in expected {
        assert!(
            text.lines().any(|line| line == sample),
            "no {sample} in\n{text}"
        );
    }
    for row in rows(&["By tool", "By run"]) {
        assert!(
            expected.iter().any(|sample| sample.starts_with(&row[0])),
            "{row:?} is not tested"
        );
    }
    assert!(
        !text.contains("secret") && !text.contains("made_up"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_page_lists_each_metric_once_with_its_kind_and_labels() {
    let text = exercise().await;
    let describe = |line: &str| {
        let (name, kind) = line.strip_prefix("# TYPE ")?.split_once(' ')?;
        let series = if kind == "histogram" {
            format!("{name}_sum")
        } else {
            name.into()
        };
        let sample = text.lines().find_map(|line| line.strip_prefix(&series))?;
        let labels = sample
            .split(['{', ','])
            .filter_map(|pair| Some(pair.split_once('=')?.0));
        Some(vec![
            name.to_owned(),
            kind.to_owned(),
            labels.collect::<Vec<_>>().join(", "),
        ])
    };
    let mut reported: Vec<_> = text.lines().filter_map(describe).collect();
    let mut documented: Vec<_> = rows(&["By tool", "By run"])
        .iter()
        .map(|row| row[..3].to_vec())
        .collect();
    reported.sort();
    documented.sort();
    assert_eq!(reported, documented);
}

/// The fields of every span, by name.
#[derive(Clone, Default)]
struct Fields(Arc<Mutex<BTreeMap<String, String>>>);

impl Fields {
    fn keep(&self, field: &Field, value: &dyn fmt::Debug) {
        let value = format!("{value:?}").trim_matches('"').to_owned();
        self.0.lock().insert(field.name().into(), value);
    }
}

impl<S: Subscriber> Layer<S> for Fields {
    fn on_new_span(&self, span: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        span.record(&mut |field: &Field, value: &dyn fmt::Debug| self.keep(field, value));
    }

    fn on_record(&self, _: &span::Id, values: &span::Record<'_>, _: Context<'_, S>) {
        values.record(&mut |field: &Field, value: &dyn fmt::Debug| self.keep(field, value));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_writes_span_has_exactly_the_documented_fields() {
    let run = harness().await.run("ticket").unwrap();
    run.call(call("refund", 1)).await;

    let fields = Fields::default();
    // With a single subscriber, tracing lets a test on another thread switch a span off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _installed = tracing_subscriber::registry()
        .with(fields.clone())
        .set_default();
    run.call(call("refund", 2).with_id("call_2")).await;
    let record = run.finish().await.in_doubt.remove(0).record.unwrap();

    let expected = [
        ("otel.name", "execute_tool refund"),
        ("otel.kind", "internal"),
        ("otel.status_code", "error"),
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "refund"),
        ("gen_ai.tool.call.id", "call_2"),
        ("tool.run_id", "ticket"),
        ("tool.idempotency_key", &record),
        ("tool.outcome", "FAILED"),
        ("tool.failure_class", "ambiguous"),
        ("error.type", "FAILED"),
    ];
    let expected =
        BTreeMap::from(expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(*fields.0.lock(), expected);
    let documented: BTreeSet<_> = rows(&["Spans"])
        .into_iter()
        .map(|mut row| row.remove(0))
        .collect();
    assert_eq!(documented, expected.into_keys().collect());
}
