use std::sync::{Arc, OnceLock};

use metrics::SharedString;
use tokio::time::Instant;
use tracing::{Level, Span, field::Empty, level_filters::LevelFilter};

use super::keys::{MetricKeys, OK};
use crate::Failure;

/// What [`ObserveLayer`](crate::ObserveLayer) records about a request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<'a> {
    tool: SharedString,
    run: Option<&'a str>,
    id: Option<&'a str>,
}

impl<'a> Call<'a> {
    /// A call to `tool`: a `&'static str`, a `String` or an `Arc<str>`.
    ///
    /// The name becomes a metric label, so it must come from a fixed set and not from a model.
    pub fn new(tool: impl Into<SharedString>) -> Self {
        Self {
            tool: tool.into(),
            run: None,
            id: None,
        }
    }

    /// Names the run on the span.
    pub fn in_run(mut self, run: &'a str) -> Self {
        self.run = Some(run);
        self
    }

    /// Puts the model's id for the call on the span.
    pub fn id(mut self, id: &'a str) -> Self {
        self.id = Some(id);
        self
    }
}

/// One call's span and metrics. It reports once, also if the call is dropped.
#[derive(Debug)]
pub(super) struct Observation {
    span: Option<Span>,
    started: Instant,
    unreported: Option<Arc<MetricKeys>>,
}

impl Observation {
    pub(super) fn start(
        Call { tool, run, id }: Call<'_>,
        first: &OnceLock<Arc<MetricKeys>>,
    ) -> Self {
        // With tracing's `log` feature, even a disabled span takes time.
        let span = (Level::INFO <= LevelFilter::current()).then(|| span(&tool, run, id));
        let first = first.get_or_init(|| MetricKeys::of(tool.clone()));
        Self {
            span,
            started: Instant::now(),
            unreported: Some(if first.tool == tool {
                first.clone()
            } else {
                MetricKeys::of(tool)
            }),
        }
    }

    pub(super) fn in_span<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.span.as_ref().map(Span::enter);
        work()
    }

    pub(super) fn finish(&mut self, failure: Option<&Failure>) {
        let Some(failure) = failure else {
            return self.report(OK);
        };
        let code = failure.code().as_str();
        if let Some(span) = &self.span {
            span.record("otel.status_code", "error")
                .record("error.type", code)
                .record("tool.failure_class", failure.class().as_str());
        }
        self.report(code);
    }

    fn report(&mut self, outcome: &'static str) {
        let Some(keys) = self.unreported.take() else {
            return;
        };
        if let Some(span) = &self.span {
            span.record("tool.outcome", outcome);
        }
        keys.record(outcome, self.started.elapsed());
    }
}

fn span(tool: &str, run: Option<&str>, id: Option<&str>) -> Span {
    tracing::info_span!(
        "execute_tool",
        otel.name = %format_args!("execute_tool {tool}"),
        otel.kind = "internal",
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool,
        gen_ai.tool.call.id = id,
        tool.run_id = run,
        tool.idempotency_key = Empty,
        tool.outcome = Empty,
        tool.failure_class = Empty,
        "error.type" = Empty,
    )
}

impl Drop for Observation {
    fn drop(&mut self) {
        self.report("dropped");
    }
}
