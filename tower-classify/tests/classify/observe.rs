use std::{fs, sync::Arc, time::Duration};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Call, Code, Failure, ObserveLayer};
use tracing_subscriber::fmt::format::FmtSpan;

/// Makes a success, a failure and a call that is dropped, of one second each.
async fn three_calls() {
    let layer = ObserveLayer::new(|_: &(u64, bool)| Call::new("refund").in_run("run-1").id("c1"));
    let service = layer.layer(service_fn(|(seconds, works)| async move {
        sleep(Duration::from_secs(seconds)).await;
        if works {
            Ok("secret result")
        } else {
            Err(Failure::new(Code::Timeout, "secret text"))
        }
    }));
    service.clone().oneshot((1, true)).await.unwrap();
    service.clone().oneshot((1, false)).await.unwrap_err();
    timeout(Duration::from_secs(1), service.oneshot((9, true)))
        .await
        .unwrap_err();
}

// One test, since tracing caches for all threads whether anybody listens to a span.
#[tokio::test(start_paused = true)]
async fn every_call_has_one_span_one_count_and_one_latency() {
    let recorder = DebuggingRecorder::new();
    let _metrics = metrics::set_default_local_recorder(&recorder);
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(Arc::new(log.reopen().unwrap()));
    let _spans = tracing::subscriber::set_default(subscriber.finish());

    three_calls().await;

    let mut outcomes = Vec::new();
    let mut latencies = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels: Vec<_> = key
            .key()
            .labels()
            .map(|label| label.value().to_owned())
            .collect();
        match (key.key().name(), value) {
            ("tool_calls_total", DebugValue::Counter(1)) => outcomes.push(labels.join(" ")),
            ("tool_call_duration_seconds", DebugValue::Histogram(all)) => latencies = all,
            other => panic!("unexpected metric {other:?}"),
        }
    }
    assert_eq!(outcomes, ["refund ok", "refund TIMEOUT", "refund dropped"]);
    assert_eq!(latencies, [1.0, 1.0, 1.0]);

    let log = fs::read_to_string(log).unwrap();
    let spans: Vec<_> = log.lines().collect();
    assert_eq!(spans.len(), 3);
    for field in [
        "otel.name=execute_tool refund",
        r#"gen_ai.operation.name="execute_tool""#,
        r#"gen_ai.tool.name="refund""#,
        r#"gen_ai.tool.call.id="c1""#,
        r#"tool.run_id="run-1""#,
        r#"error.type="TIMEOUT""#,
        r#"tool.outcome="TIMEOUT""#,
    ] {
        assert!(spans[1].contains(field), "{field} is not in {}", spans[1]);
    }
    assert!(!log.contains("secret"));
}
