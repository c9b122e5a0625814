use std::{
    error::Error,
    sync::{Arc, Mutex},
};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use serde_json::json;
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Code, Failure};
use tower_schema::{Checked, Output, OutputError, OutputLayer, Schema};

type Answer = Output<'static>;

/// The outcome, and the prompts that the scripted model got.
async fn ask(script: &[Option<Answer>]) -> (Result<Checked<Answer>, Failure>, Vec<String>) {
    let (prompts, script) = (Arc::new(Mutex::new(Vec::new())), script.to_vec());
    let seen = prompts.clone();
    let layer = OutputLayer::new(
        Schema::of::<u32>().unwrap(),
        |answer: &Answer| *answer,
        |prompt: String, _, faults| format!("{prompt} {faults}"),
    );
    let model = ServiceBuilder::new()
        .layer(layer.named("model"))
        .concurrency_limit(1)
        .service_fn(move |prompt| {
            let mut seen = seen.lock().unwrap();
            seen.push(prompt);
            std::future::ready(script[seen.len() - 1].ok_or(Failure::retryable("busy")))
        });
    let outcome = model.oneshot("Count.".into()).await;
    (outcome, prompts.lock().unwrap().clone())
}

fn text(text: &'static str) -> Option<Answer> {
    Some(Output::Text(text))
}

#[tokio::test]
async fn good_output_and_a_turn_of_tool_calls_need_one_call() {
    assert_eq!(ask(&[text("3")]).await.0.unwrap().value, Some(json!(3)));
    assert_eq!(ask(&[Some(Output::NotFinal)]).await.0.unwrap().value, None);
}

#[tokio::test]
async fn the_repair_carries_the_faults() {
    let (checked, prompts) = ask(&[text("true"), text("3")]).await;
    let checked = checked.unwrap();
    assert_eq!(
        prompts[1],
        "Count. The value must be of type integer; got true."
    );
    assert!(checked.value == Some(json!(3)) && checked.repaired.is_some());
}

#[tokio::test]
async fn a_wrong_type_twice_gets_one_repair_and_keeps_both_errors() {
    let (outcome, prompts) = ask(&[text("true"), text("null"), text("3")]).await;
    let failure = outcome.unwrap_err();
    assert_eq!((prompts.len(), failure.code()), (2, Code::InvalidResult));
    assert!(failure.message().contains("got true") && failure.message().contains("got null"));
    let source = failure.source().unwrap().downcast_ref();
    assert!(matches!(source, Some(OutputError::Unrepaired { .. })));
    assert!(!failure.allows_retries());
}

#[tokio::test]
async fn output_that_was_cut_off_or_refused_gets_no_repair() {
    for output in [Output::CutOff, Output::Refused] {
        let (outcome, prompts) = ask(&[Some(output), text("3")]).await;
        assert_eq!(
            (prompts.len(), outcome.unwrap_err().code()),
            (1, Code::InvalidResult)
        );
    }
}

#[tokio::test]
async fn only_a_failure_before_the_repair_may_be_retried() {
    assert!(ask(&[None]).await.0.unwrap_err().allows_retries());
    assert!(!ask(&[text(""), None]).await.0.unwrap_err().allows_retries());
}

#[tokio::test]
async fn refusals_and_repairs_are_counted() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    ask(&[text("x"), text("3")]).await.0.unwrap();
    ask(&[text("x"), text("x")]).await.0.unwrap_err();
    let counters = recorder.snapshotter().snapshot().into_vec();
    let count = |name: &str, labels: [&str; 2]| {
        let found = counters.iter().find(|(key, ..)| {
            key.key().name() == name && key.key().labels().map(|label| label.value()).eq(labels)
        });
        &found.unwrap().3
    };
    let refusals = count("tool_schema_refusals_total", ["model", "output"]);
    assert_eq!(*refusals, DebugValue::Counter(3));
    for outcome in ["repaired", "failed"] {
        assert_eq!(
            *count("tool_repairs_total", ["model", outcome]),
            DebugValue::Counter(1)
        );
    }
}
