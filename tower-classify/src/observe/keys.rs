use std::{sync::Arc, time::Duration};

use metrics::{Key, Label, Level, Metadata, SharedString};

pub(super) const OK: &str = "ok";

static METADATA: Metadata<'_> = Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

/// The keys of one tool's metrics, which cost more to make than to record under.
#[derive(Debug)]
pub(super) struct MetricKeys {
    pub(super) tool: SharedString,
    successes: Key,
    durations: Key,
}

impl MetricKeys {
    pub(super) fn of(tool: SharedString) -> Arc<Self> {
        Arc::new(Self {
            successes: calls(&tool, OK),
            durations: Key::from_parts(
                "tool_call_duration_seconds",
                vec![Label::new("tool", tool.clone())],
            ),
            tool,
        })
    }

    pub(super) fn record(&self, outcome: &'static str, duration: Duration) {
        metrics::with_recorder(|recorder| {
            let count = |key: &Key| recorder.register_counter(key, &METADATA).increment(1);
            match outcome {
                OK => count(&self.successes),
                _ => count(&calls(&self.tool, outcome)),
            }
            recorder
                .register_histogram(&self.durations, &METADATA)
                .record(duration);
        });
    }
}

fn calls(tool: &SharedString, outcome: &'static str) -> Key {
    let labels = vec![
        Label::new("tool", tool.clone()),
        Label::new("outcome", outcome),
    ];
    Key::from_parts("tool_calls_total", labels)
}
