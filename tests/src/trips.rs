//! The durable run that the stored sample of sagas was made with.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Invocation, Policy, Run, Tool, ToolCall, ToolDefinition, ToolError,
    format::Reply, model::Model,
};
use tower_state_store::Store;

const POLICY: &str = r#"
    [tools]
    look = { effect = "read", risk = "auto" }
    book = { effect = "write", risk = "auto", identity = ["item"], undo = "cancel" }
    cancel = { effect = "write", risk = "auto", identity = ["item"] }
"#;

/// A downstream and a model, which note what they are asked.
#[derive(Clone, Debug, Default)]
pub struct Agency {
    /// Each request, such as `book inn`.
    pub requests: Arc<Mutex<Vec<String>>>,
    /// The requests to refuse.
    pub refusals: &'static [&'static str],
}

impl Agency {
    /// A harness whose records last for a century.
    pub async fn harness(&self, store: impl Store) -> anyhow::Result<Harness> {
        let agency = self.clone();
        let serve = service_fn(move |call: Invocation| {
            let item = call.arguments()["item"].as_str().unwrap_or_default();
            let request = format!("{} {item}", call.name());
            let answer = if agency.refusals.contains(&request.as_str()) {
                Err(ToolError::rejected("refused"))
            } else {
                Ok(json!(request))
            };
            agency.requests.lock().push(request);
            async { answer }
        });
        let schema = json!({ "properties": { "item": {} } });
        let tools = ["look", "book", "cancel"].map(|name| {
            Tool::from_service(ToolDefinition::new(name, "", schema.clone()), serve.clone())
        });
        let builder = Harness::builder(POLICY.parse::<Policy>()?)
            .ledger(|ledger| ledger.retention(Duration::from_hours(100 * 365 * 24)));
        Ok(builder.store(store).tools(tools).build().await?)
    }

    /// Asks the model, looks, tries the Ritz, and books a flight, an inn and a car.
    pub async fn trip(&self, run: Run) -> Result<Vec<String>, Failure> {
        let requests = self.requests.clone();
        let model = service_fn(move |prompt: String| {
            requests.lock().push(prompt);
            async { Ok::<_, Failure>(Reply::new("Lisbon")) }
        });
        let call = |tool, item| run.call(ToolCall::new(tool, json!({ "item": item })));
        let turn = Model::new("model", model)
            .call(&run, "where to?".into())
            .await?;
        let seen = vec![
            turn.reply.text,
            call("look", "map").await.text(),
            call("book", "ritz").await.is_error().to_string(),
        ];
        for item in ["flight", "inn", "car"] {
            call("book", item).await.outcome?;
        }
        Ok(seen)
    }
}
