use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tower_loop_guard::LoopGuard;

use crate::agent::{Agent, read};

#[tokio::test]
async fn trips_steps_and_ends_are_reported_once() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let guard = LoopGuard::new();
    let agent = Agent::new(&guard);
    agent.play([0; 6].map(read)).await;
    agent
        .play(["good", "lost"].map(|run| read(0).in_run(run)))
        .await;
    for run in ["run", "run", "good"] {
        guard.run("", run).unwrap().end();
    }
    drop((guard, agent));

    let mut lines = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels: String = key.key().labels().map(|label| label.value()).collect();
        let value = match value {
            DebugValue::Counter(count) => count as f64,
            DebugValue::Histogram(samples) => samples.iter().map(|sample| sample.0).sum(),
            DebugValue::Gauge(level) => level.0,
        };
        lines.push(format!("{}({labels}) {value}", key.key().name()));
    }
    lines.sort();
    let expected = [
        "run_steps() 6",
        "runs_total(abandoned) 1",
        "runs_total(finished) 1",
        "runs_total(loop) 1",
        "tool_loop_trips_total(read) 2",
    ];
    assert_eq!(lines, expected);
}
