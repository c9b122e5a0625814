//! Each layer logs its decisions, and nothing that a call carried.

use std::{
    future::{pending, ready},
    io,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_breaker::BreakerLayer;
use tower_classify::{Effect, Failure};
use tower_deadline::DeadlineLayer;
use tower_degrade::DegradeLayer;
use tower_fault_inject::{Fault, FaultLayer};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer};
use tower_retry_jitter::{Budget, RetryLayer};
use tower_schema::{ArgumentsLayer, Output, OutputLayer, Schema};
use tracing::Level;

/// It is in every argument, result and failure message.
const SECRET: &str = "hunter2";
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes `calls` calls, a second apart, and checks that each line holds its expected text.
async fn assert_logs(mut service: impl Service<Value>, calls: usize, expected: &[&str]) {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_ansi(false)
        .with_writer(move || writer.clone());
    let _default = tracing::subscriber::set_default(subscriber.finish());
    // While there is only one subscriber, tracing takes a line that another test's thread reaches
    // first for disabled everywhere.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    for _ in 0..calls {
        drop((&mut service).oneshot(json!(SECRET)).await);
        tokio::time::sleep(SECOND).await;
    }

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    assert!(!log.contains(SECRET), "{log}");
    assert_eq!(log.lines().count(), expected.len(), "{log}");
    for (line, expected) in log.lines().zip(expected) {
        assert!(line.contains("DEBUG") && line.contains(expected), "{log}");
    }
}

type Answer = std::future::Ready<Result<Value, Failure>>;

fn answering(
    answer: Result<Value, Failure>,
) -> impl Service<Value, Response = Value, Error = Failure, Future = Answer> + Clone {
    service_fn(move |_| ready(answer.clone()))
}

#[tokio::test(start_paused = true)]
async fn a_success_logs_nothing() {
    let stack = ServiceBuilder::new()
        .layer(LoopGuardLayer::new(LoopGuard::new(), describe))
        .layer(ArgumentsLayer::serialized(Schema::of::<String>().unwrap()))
        .layer(DeadlineLayer::new(SECOND))
        .layer(RetryLayer::new())
        .layer(BreakerLayer::new())
        .service(answering(Ok(json!(SECRET))));
    assert_logs(stack, 1, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_says_why_and_why_not() {
    let retry = || RetryLayer::new().max_attempts(2).named("pay");
    let busy = Failure::retryable(SECRET);
    let expected = [
        "retrying tool=pay attempts=1 code=UNAVAILABLE class=retryable wait=",
        "not retrying: all attempts are used tool=pay attempts=2",
    ];
    assert_logs(retry().layer(answering(Err(busy.clone()))), 1, &expected).await;

    let slow = busy.clone().with_retry_after(3600 * SECOND);
    for (retry, failure, reason) in [
        (retry(), Failure::fatal(SECRET), "would fail again"),
        (retry(), Failure::ambiguous(SECRET), "may have happened"),
        (retry(), busy.clone().without_retries(), "allows no retries"),
        (retry(), slow, "no time"),
        (retry().budget(Budget::new(0, 0.0)), busy, "budget is spent"),
    ] {
        assert_logs(retry.layer(answering(Err(failure))), 1, &[reason]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_hedged_and_times_out() {
    let stack = ServiceBuilder::new()
        .layer(DeadlineLayer::new(5 * SECOND))
        .layer(RetryLayer::new().effect(Effect::Read).hedge_after(SECOND))
        .service_fn(|_: Value| pending::<Result<Value, Failure>>());
    assert_logs(stack, 1, &["hedging", "timed out: no answer came in time"]).await;

    let spent = DeadlineLayer::new(Duration::ZERO).layer(answering(Ok(json!(SECRET))));
    assert_logs(spent, 1, &["not sent: the deadline has passed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_circuit_opens_refuses_probes_and_closes() {
    let fault = Mutex::new(Some(Fault::refuse(Failure::retryable(SECRET))));
    let breaker = BreakerLayer::new().consecutive_failures(1);
    let stack = ServiceBuilder::new()
        .layer(breaker.cooldown(2 * SECOND))
        .layer(FaultLayer::from_fn(move |_: &Value| fault.lock().take()))
        .service(answering(Ok(json!(SECRET))));
    let expected = [
        "injecting a fault",
        "the circuit opens",
        "refused: the circuit is open tool=unnamed wait=1s",
        "the circuit lets a probe through",
        "the circuit closes",
    ];
    assert_logs(stack, 3, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_fallback_names_each_tier() {
    let down = || answering(Err(Failure::retryable(SECRET)));
    let tiers = DegradeLayer::reads()
        .fallback("replica", down())
        .fallback("archive", answering(Ok(json!(SECRET))));
    let expected = [
        "falling back: the live tier failed",
        "a fallback failed tool=unnamed tier=replica code=UNAVAILABLE",
        "serving an answer from the fallback `archive`",
    ];
    assert_logs(tiers.layer(down()), 1, &expected).await;
}

fn describe(arguments: &Value) -> Call<'_> {
    Call::new("search", arguments)
        .in_run("run-1")
        .effect(Effect::Read)
}

#[tokio::test(start_paused = true)]
async fn a_loop_is_warned_and_then_stopped() {
    let guard = LoopGuardLayer::new(LoopGuard::new(), describe);
    let expected = ["with a warning", "stopping the run", "the run is stopped"];
    assert_logs(guard.layer(answering(Ok(json!(SECRET)))), 5, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_schema_counts_faults_and_quotes_none() {
    let (schema, tool) = (Schema::of::<u32>().unwrap(), answering(Ok(json!(SECRET))));
    let arguments = ArgumentsLayer::serialized(schema.clone()).layer(tool.clone());
    assert_logs(arguments, 1, &[r#"part="arguments" faults=1"#]).await;

    let output = OutputLayer::new(
        schema,
        |json: &Value| Output::Json(json),
        |ask: Value, _, _| ask,
    );
    let expected = ["refused: not valid", "refused: not valid", "to repair"];
    assert_logs(output.layer(tool), 1, &expected).await;
}
