//! Tools that were written for rig, under a harness.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rig_core::{
    message::{ToolName, ToolResultContent},
    tool::{ContextValue, DynamicTool, Tool, ToolContext, ToolExecutionError, ToolOutput},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_harness::{Run, ToolCall, rig};

use crate::{
    script::{Script, call, say},
    shop::{harness, order},
};

const WRITE: &str = "[tools.pay]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']";
const READ: &str = "tools.pay = { effect = 'read', risk = 'auto' }";

fn schema() -> Value {
    json!({"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]})
}

#[derive(Serialize, Deserialize)]
struct Card(String);

impl ContextValue for Card {
    const KEY: &'static str = "card";
}

#[derive(Deserialize)]
struct Payment {
    order: u8,
}

struct Pay(Arc<Mutex<Vec<String>>>);

impl Tool for Pay {
    const NAME: &'static str = "pay";
    type Args = Payment;
    type Output = Value;
    type Error = ToolExecutionError;

    fn description(&self) -> String {
        "Pays.".to_owned()
    }

    fn parameters(&self) -> Value {
        schema()
    }

    async fn call(
        &self,
        context: &mut ToolContext,
        payment: Payment,
    ) -> Result<Value, Self::Error> {
        self.0.lock().push(context.require::<Card>()?.0);
        Ok(json!({"paid": payment.order}))
    }
}

#[tokio::test(start_paused = true)]
async fn a_typed_tool_gets_the_prompts_context_and_runs_once() {
    let cards = Arc::default();
    let harness = harness(WRITE, [rig::tool(Pay(Arc::clone(&cards)))]).await;
    let pay = |id| call("pay", order(id));
    let script = Script::new([pay(700), pay(7), pay(7), say("Done.")]);
    let agent = script.agent(&harness.run("run").unwrap()).build();
    let mut context = ToolContext::new();
    context.insert(Card("visa".into())).unwrap();
    agent.prompt("Pay.").tool_context(context).await.unwrap();
    script.assert_read(&["Error INVALID_ARGUMENTS", r#"{"paid":7}"#, "REPLAYED"]);
    assert_eq!(*cards.lock(), ["visa"]);
}

/// A run whose one tool always gives this answer, and the count of its executions.
async fn answering(
    policy: &str,
    answer: Result<ToolOutput, ToolExecutionError>,
) -> (Run, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let tool = DynamicTool::new(
        ToolName::new("pay").unwrap(),
        "Pays.",
        schema(),
        move |_| {
            counted.fetch_add(1, Relaxed);
            Box::pin(std::future::ready(answer.clone()))
        },
    );
    let harness = harness(policy, [rig::dynamic_tool(tool)]).await;
    (harness.run("run").unwrap(), count)
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_or_bad_arguments_leave_a_write_free_to_be_sent_again() {
    for (error, sent) in [
        (ToolExecutionError::timeout("slow"), 1),
        (ToolExecutionError::network("reset"), 1),
        (ToolExecutionError::not_found("no receipt"), 1),
        (ToolExecutionError::refused("closed"), 2),
        (ToolExecutionError::invalid_args("no such order"), 2),
    ] {
        let (run, count) = answering(WRITE, Err(error.clone())).await;
        let pay = || run.call(ToolCall::new("pay", order(7)));
        assert!(pay().await.text().contains(error.message()), "{error}");
        assert!(pay().await.is_error());
        let doubts = run.finish().await.in_doubt.len();
        assert_eq!((count.load(Relaxed), doubts), (sent, 2 - sent), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_if_rig_calls_its_error_retryable() {
    for (error, sent) in [
        (ToolExecutionError::timeout("slow"), 3),
        (ToolExecutionError::not_found("gone"), 1),
    ] {
        let (run, count) = answering(READ, Err(error)).await;
        run.call(ToolCall::new("pay", order(7))).await;
        assert_eq!(count.load(Relaxed), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn what_rig_hides_of_an_error_stays_hidden() {
    let error = ToolExecutionError::from_error(std::io::Error::other("secret"));
    let (run, _) = answering(WRITE, Err(error)).await;
    let text = run.call(ToolCall::new("pay", order(7))).await.text();
    assert!(
        text.contains("the tool failed") && !text.contains("secret"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_image_reaches_the_model_also_in_a_replay() {
    let image =
        ToolResultContent::image_base64("aGk=", Some(rig_core::message::ImageMediaType::PNG), None);
    let blocks = vec![ToolResultContent::text("paid"), image];
    let (run, _) = answering(WRITE, ToolOutput::content(blocks.clone())).await;
    let script = Script::new([call("pay", order(7)), call("pay", order(7)), say("Done.")]);
    script.agent(&run).build().prompt("Pay.").await.unwrap();
    script.assert_read(&["paid", "REPLAYED"]);
    let results = script.results();
    assert_eq!(
        [&results[0].content, &results[1].content[1..]],
        [&blocks; 2]
    );
}
