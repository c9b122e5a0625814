//! The real harness, around tools that answer from a recording.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;
use tower::service_fn;
use tower_harness::{
    BuildError, Class, Code, Failure, Harness, Invocation, Policy, Run, Tool, ToolCall,
    ToolDefinition, format::RecordedResult, mcp::recording::Verdict, store::MemoryStore,
};

use crate::json_file::ToolsFile;

pub(super) struct Outcome {
    pub(super) tool: String,
    pub(super) verdict: Verdict,
    /// What the model would have got, if not the recorded result.
    pub(super) change: Option<String>,
}

/// Travels with a call, to the tool that it names.
struct Script {
    tool: String,
    answer: Result<String, Failure>,
    reached: AtomicBool,
}

/// It has a store of its own, and grants every approval. The outer error is a fault in the tools' file.
pub(crate) async fn harness(
    mut policy: Policy,
    file: &ToolsFile<'_>,
) -> anyhow::Result<Result<Harness, BuildError>> {
    // A recording has no times, so rates and breakers are off. Invalid ones stay, to be reported.
    let is_valid = |rate: &mut f64| rate.is_finite() && *rate > 0.0;
    policy.defaults.max_per_second.take_if(is_valid);
    if policy.defaults.breaker_failures != Some(0) {
        policy.defaults.breaker_failures = Some(u32::MAX);
    }
    for tool in policy.tools.values_mut() {
        tool.max_per_second.take_if(is_valid);
        if tool.breaker_failures > 0 {
            tool.breaker_failures = u32::MAX;
        }
    }
    // Nobody is told of a replay. Tables with faults stay, to be reported.
    if policy.check().is_ok() {
        policy.notify.clear();
    }
    let builder = Harness::builder(policy)
        .tools(file.tools.iter().map(tool))
        .store(MemoryStore::with_limits(usize::MAX, usize::MAX))
        .approvals(|approvals| approvals.grant_all("replay"));
    let built = builder.build().await;
    if built.is_err() {
        file.check_schemas()?;
    }
    Ok(built)
}

fn tool(definition: &ToolDefinition) -> Tool {
    let (name, is_structured) = (definition.name.clone(), definition.result.is_some());
    let answer = move |invocation: Invocation| {
        let script = invocation.attachment::<Arc<Script>>();
        // The harness's own calls, to a fallback or a status check, were never recorded.
        let script = script
            .filter(|script| script.tool == name)
            .ok_or_else(unrecorded)?;
        script.reached.store(true, Ordering::Relaxed);
        let text = script.answer.clone()?;
        let structured = is_structured.then(|| serde_json::from_str(&text).ok());
        Ok::<_, Failure>(structured.flatten().unwrap_or(Value::String(text)))
    };
    let service = service_fn(move |invocation| ready(answer(invocation)));
    Tool::from_service(definition.clone(), service).trust_classes()
}

fn unrecorded() -> Failure {
    Failure::new(Code::ToolError, "no result was recorded")
}

pub(super) async fn send(
    run: &Run,
    call: ToolCall,
    recorded: Option<RecordedResult>,
    error_prefix: Option<&str>,
) -> Outcome {
    let answer = recorded.ok_or_else(unrecorded).and_then(|result| {
        if error_prefix.is_some_and(|prefix| result.text.starts_with(prefix)) {
            Err(Failure::new(Code::ToolError, result.text).with_class(Class::Fatal))
        } else if result.is_error {
            Err(Failure::new(Code::ToolError, result.text))
        } else {
            Ok(result.text)
        }
    });
    let script = Arc::new(Script {
        tool: call.name().to_owned(),
        answer,
        reached: AtomicBool::new(false),
    });
    let result = run.call(call.with_attachment(script.clone())).await;
    let verdict = Verdict::of(&result.outcome, script.reached.load(Ordering::Relaxed));
    let change = match &result.outcome {
        Err(_) if verdict == Verdict::Ran && script.answer.is_err() => None,
        Err(failure) => Some(format!("{}: {}", failure.code(), failure.message())),
        Ok(output) => output.notes().next(),
    };
    Outcome {
        tool: result.name,
        verdict,
        change,
    }
}
