//! Tools that keep books of what they really did.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{Harness, Invocation, Policy, Run, Tool, ToolDefinition, ToolError};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct Shop {
    /// The run and the arguments of each request.
    books: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Shop {
    /// A harness with the read `find` and the write `refund`, each of which takes a second.
    pub(crate) async fn harness(&self, settings: &str, risk: &str) -> Harness {
        let policy = format!(
            "{settings}\ntools.find = {{ effect = 'read', risk = 'auto' }}\n[tools.refund]\neffect = 'write'\n\
             risk = '{risk}'\nidentity = ['order']\nfree_text = ['reason']"
        );
        let properties = json!({"order": {"type": "integer"}, "reason": {"type": "string"}});
        let schema = json!({"type": "object", "properties": properties, "required": ["order"]});
        let tools = ["find", "refund"].map(|name| self.tool(name, schema.clone()));
        harness(&policy, tools).await
    }

    pub(crate) async fn run(&self, settings: &str) -> Run {
        self.harness(settings, "auto").await.run("run").unwrap()
    }

    pub(crate) fn tool(&self, name: &str, schema: Value) -> Tool {
        let books = self.books.clone();
        let service = service_fn(move |call: Invocation| {
            let run = call.run().unwrap_or_default().to_owned();
            books.lock().push((run, call.arguments().clone()));
            async {
                sleep(SECOND).await;
                Ok::<_, ToolError>(json!("done"))
            }
        });
        Tool::from_service(ToolDefinition::new(name, "", schema), service)
    }

    pub(crate) fn books(&self) -> Vec<(String, Value)> {
        self.books.lock().clone()
    }
}

pub(crate) async fn harness(policy: &str, tools: impl IntoIterator<Item = Tool>) -> Harness {
    let policy = policy.parse::<Policy>().unwrap().store("memory:");
    Harness::builder(policy).tools(tools).build().await.unwrap()
}

pub(crate) fn order(order: u32) -> Value {
    json!({"order": order})
}
