//! A harness that does the jobs which the downstream hands out.

use std::{net::SocketAddr, time::Duration};

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{
    Code, Failure, Harness, Invocation, OnFailure, Run, RunStatus, Tool, ToolCall, ToolDefinition,
};
use workspace_tests::{
    refunds::LEASE,
    stories::{Job, Message, Story, policy},
};

use crate::line;

const CALLERS: usize = 6;
const PAUSE: Duration = Duration::from_millis(50);

async fn tell(shop: SocketAddr, message: Message) -> anyhow::Result<Value> {
    let answer = line::ask(shop, &json!(message).to_string()).await?;
    Ok(serde_json::from_str(&answer)?)
}

pub(crate) async fn run(url: &str, shop: SocketAddr) -> anyhow::Result<()> {
    let harness = loop {
        match build(url, shop).await {
            Ok(harness) => break harness,
            // The database may be down. Without its downstream, the worker ends.
            Err(_) => tell(shop, Message::Next).await?,
        };
        sleep(PAUSE).await;
    };
    let caller = async || -> anyhow::Result<()> {
        loop {
            let Some(job) = serde_json::from_value(tell(shop, Message::Next).await?)? else {
                sleep(PAUSE).await;
                continue;
            };
            match perform(&harness, job).await {
                Ok(()) => tell(shop, Message::Ended(job)).await?,
                Err(why) => {
                    sleep(PAUSE).await;
                    tell(shop, Message::Failed(job, why)).await?
                }
            };
        }
    };
    try_join_all((0..CALLERS).map(|_| caller())).await?;
    Ok(())
}

async fn build(url: &str, shop: SocketAddr) -> anyhow::Result<Harness> {
    let serve = service_fn(move |call: Invocation| async move {
        let request = Message::Request(call.name().to_owned(), call.arguments().clone());
        tell(shop, request)
            .await
            .map_err(|_| Failure::ambiguous("the reply was lost"))
    });
    let (policy, mut tools) = (policy(), Vec::new());
    for (name, rules) in &policy.tools {
        let mut schema = json!({ "properties": { "order": { "type": "integer" } } });
        if let Some(key) = &rules.key_argument {
            schema["properties"][key] = json!({});
        }
        tools.push(Tool::from_service(
            ToolDefinition::new(name, "", schema),
            serve,
        ));
    }
    let builder = Harness::builder(policy.store(url)).ledger(|ledger| ledger.lease(LEASE));
    Ok(builder.tools(tools).build().await?)
}

async fn perform(harness: &Harness, job: Job) -> Result<(), String> {
    let (story, id) = (Story::of(job.order), format!("order-{}", job.order));
    let call = |tool: &str| ToolCall::new(tool, json!({ "order": job.order }));
    let code = |failure: Failure| failure.code().as_str().to_owned();
    let Some(on_failure) = story.saga else {
        return match harness
            .answer(call(story.calls[job.call]).in_run(id))
            .await
            .outcome
        {
            Err(failure) if failure.code() != Code::Denied => Err(code(failure)),
            _ => Ok(()),
        };
    };
    let body = async |run: Run| {
        for tool in story.calls {
            run.call(call(tool)).await.outcome?;
        }
        match on_failure {
            OnFailure::Compensate => Err(Failure::fatal("the plan fell through")),
            _ => Ok(()),
        }
    };
    let outcome = harness
        .workflow(on_failure)
        .run(id, body)
        .await
        .map_err(code)?;
    match outcome.report.status {
        Some(RunStatus::Finished | RunStatus::RolledBack) => Ok(()),
        Some(RunStatus::RollingBack) => Err("rolling back".to_owned()),
        _ => Err(outcome
            .result
            .map_or_else(code, |()| "unfinished".to_owned())),
    }
}
