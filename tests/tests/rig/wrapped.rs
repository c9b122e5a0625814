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
use tower_harness::{Run, rig};

use crate::{
    script::{Script, WAYS, call, say},
    shop::{Shop, harness, order},
};

pub(crate) const WRITE: &str = "[tools.pay]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']";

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

type Answer = Result<ToolOutput, ToolExecutionError>;

/// A tool that always gives this answer, and the count of its executions.
pub(crate) fn always(answer: Answer) -> (tower_harness::Tool, Arc<AtomicUsize>) {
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
    (rig::dynamic_tool(tool), count)
}

/// A run with that one tool.
pub(crate) async fn answering(policy: &str, answer: Answer) -> (Run, Arc<AtomicUsize>) {
    let (tool, count) = always(answer);
    (harness(policy, [tool]).await.run("run").unwrap(), count)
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

#[tokio::test(start_paused = true)]
async fn a_tool_with_no_arguments_is_offered_however_its_schema_says_so() {
    for schema in [json!({}), json!({"type": "object"})] {
        let tick = |_| Box::pin(async { Ok(ToolOutput::text("noon")) }) as _;
        let tool = DynamicTool::new(ToolName::new("time").unwrap(), "", schema, tick);
        let policy = "tools.time = { effect = 'read', risk = 'auto' }";
        let harness = harness(policy, [rig::dynamic_tool(tool)]).await;
        let script = Script::new([call("time", json!({})), say("Noon.")]);
        let agent = script.agent(&harness.run("run").unwrap()).build();
        agent.prompt("When?").await.unwrap();
        script.assert_read(&["noon"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rig_tool_as_the_status_check_ends_a_doubt_with_the_prompts_context() {
    let policy = format!(
        "tools.look = {{ effect = 'read', risk = 'auto' }}\n{WRITE}\nstatus_check = 'look'"
    );
    let look = DynamicTool::new_with_context(
        ToolName::new("look").unwrap(),
        "",
        schema(),
        |context, _| {
            let card = context.require::<Card>();
            Box::pin(async { Ok(json!({"applied": true, "result": card?.0}).into()) })
        },
    );
    for way in WAYS {
        let (pay, count) = always(Err(ToolExecutionError::timeout("slow")));
        let harness = harness(&policy, [pay, rig::dynamic_tool(look.clone())]).await;
        let script = Script::new([call("pay", order(7)), call("pay", order(7)), say("Done.")]);
        let agent = script.agent(&harness.run("run").unwrap()).build();
        let mut context = ToolContext::new();
        context.insert(Card("visa".into())).unwrap();
        way.ask(agent.prompt("Pay.").tool_context(context))
            .await
            .unwrap();
        script.assert_read(&["visa", "REPLAYED"]);
        assert_eq!(count.load(Relaxed), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_a_run_of_its_own_serves_as_a_tool() {
    for way in WAYS {
        let shop = Shop::default();
        let clerk = Script::new([call("refund", order(7)), say("Refunded.")]);
        let clerk = clerk.agent(&shop.run("").await).name("clerk").build();
        let policy = "tools.clerk = { effect = 'write', risk = 'auto', identity = ['prompt'] }";
        let harness = harness(policy, [rig::dynamic_tool(clerk.into_tool().unwrap())]).await;
        let ask = call("clerk", json!({"prompt": "Refund order 7."}));
        let script = Script::new([ask.clone(), ask, say("Done.")]);
        let agent = script.agent(&harness.run("desk").unwrap()).build();
        way.ask(agent.prompt("Refund.")).await.unwrap();
        script.assert_read(&["Refunded.", "REPLAYED"]);
        assert_eq!(shop.books().len(), 1);
    }
}
