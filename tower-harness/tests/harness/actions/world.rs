//! One downstream and one store, the harnesses that share them, and the people who watch.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tower::service_fn;
use tower_approval::Request;
use tower_harness::{
    BuildError, Code, Harness, Policy, Settlement, Tool, ToolCall, ToolDefinition, ToolResult,
    ledger::ActionRecord,
};

use super::{
    downstream::{Act, Downstream},
    faulty_store::FaultyStore,
};

pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) const BY_ORDER: &str = "identity = ['order']\nfree_text = ['body']";
pub(super) const BY_ALL: &str = "identity = 'all'";
pub(super) const FOREVER: &str = "scope = 'forever'";
/// The breaker must not hide a resend.
pub(super) const KEYED: &str = "key_argument = 'key'\nbreaker_failures = 99";

#[derive(Default)]
pub(super) struct World {
    pub(super) downstream: Downstream,
    pub(super) store: FaultyStore,
    schemas: HashMap<String, Value>,
}

impl World {
    /// Gives `tool` this schema in every harness that is built from now on.
    pub(super) fn define(&mut self, tool: &str, parameters: Value) {
        self.schemas.insert(tool.to_owned(), parameters);
    }

    /// A new process, whose runs have all the time that they need and never wait for a person.
    pub(super) async fn harness(&self, tools: &str) -> Harness {
        let settings = "run.deadline = '100d'\napproval.wait = '0s'";
        self.harness_with(settings, tools).await
    }

    pub(super) async fn harness_with(&self, settings: &str, tools: &str) -> Harness {
        let policy: Policy = format!("{settings}\n{tools}").parse().unwrap();
        let tools: Vec<_> = policy.tools.keys().map(|name| self.tool(name)).collect();
        let builder = Harness::builder(policy).store(self.store.connect());
        builder.tools(tools).build().await.unwrap()
    }

    /// A process that has only one of the policy's tools, as when the others' server is down.
    pub(super) async fn harness_of(&self, name: &str, policy: &str) -> Result<Harness, BuildError> {
        let builder = Harness::builder(policy.parse().unwrap()).store(self.store.connect());
        builder.tools([self.tool(name)]).build().await
    }

    fn tool(&self, name: &str) -> Tool {
        let definition = if name.ends_with("_applied") {
            let usual = object(json!({ "order": { "type": "integer" } }));
            ToolDefinition::new(name, "", self.schemas.get(name).cloned().unwrap_or(usual))
        } else {
            let usual = object(json!({
                "order": { "type": "integer" },
                "cents": { "type": "number" },
                "currency": { "type": "string", "default": "EUR" },
                "note": { "type": ["string", "null"] },
                "body": { "type": "string" },
                "key": { "type": "string" },
            }));
            let mut result = object(json!({ "ticket": { "type": "integer" } }));
            result["required"] = json!(["ticket"]);
            let parameters = self.schemas.get(name).cloned().unwrap_or(usual);
            ToolDefinition::new(name, "", parameters).with_result(result)
        };
        let downstream = self.downstream.clone();
        Tool::from_service(
            definition,
            service_fn(move |call| downstream.clone().serve(call)),
        )
    }

    /// Makes a call that the downstream treats as `act` says, and that therefore ends in doubt.
    pub(super) async fn leave_in_doubt(&self, harness: &Harness, call: ToolCall, act: Act) {
        let tool = call.name().to_owned();
        let before = self.downstream.requests(&tool);
        self.downstream.set(&tool, act);
        let result = harness.answer(call).await;
        assert!(result.is_error(), "{}", result.text());
        assert!(
            self.downstream.requests(&tool) > before,
            "{}",
            result.text()
        );
        self.downstream.set(&tool, Act::Work);
    }

    /// Kills every process half a second into a call that the downstream treats as `act` says.
    pub(super) async fn kill_during(&self, harness: &Harness, call: ToolCall, act: Act) {
        let tool = call.name().to_owned();
        self.downstream.set(&tool, act);
        let mut answer = Box::pin(harness.answer(call));
        let ended = tokio::time::timeout(Duration::from_millis(500), &mut answer).await;
        assert!(ended.is_err(), "the call ended by itself");
        self.store.kill_processes();
        self.downstream.set(&tool, Act::Work);
    }

    /// How many effects `tool` has had.
    pub(super) fn count(&self, tool: &str) -> usize {
        self.downstream.effects(tool).len()
    }
}

pub(super) fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

/// The policy of a write. It is `polled`, since these tests repeat calls on purpose.
pub(super) fn write(name: &str, risk: &str, keys: &[&str]) -> String {
    let keys = keys.join("\n");
    format!("[tools.{name}]\neffect = 'write'\nrisk = '{risk}'\npolled = true\n{keys}\n")
}

/// The same, with a status check.
pub(super) fn checked_write(name: &str, risk: &str, keys: &[&str]) -> String {
    write(name, risk, keys)
        + &format!("status_check = '{name}_applied'\n")
        + &format!("[tools.{name}_applied]\neffect = 'read'\nrisk = 'auto'\n")
}

/// A call in the usual run.
pub(super) fn call(tool: &str, arguments: Value) -> ToolCall {
    ToolCall::new(tool, arguments).in_run("run")
}

pub(super) fn order(tool: &str, order: u64) -> ToolCall {
    call(tool, json!({ "order": order }))
}

/// What a model learns from a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Told {
    Ran,
    Replayed,
    Failed(Code),
}

pub(super) const PENDING: Told = Told::Failed(Code::ApprovalPending);

impl Told {
    pub(super) fn of(result: &ToolResult) -> Self {
        match &result.outcome {
            Ok(output) if output.is_replay() => Self::Replayed,
            Ok(_) => Self::Ran,
            Err(failure) => Self::Failed(failure.code()),
        }
    }

    pub(super) fn is_success(self) -> bool {
        !matches!(self, Self::Failed(_))
    }
}

pub(super) async fn send(harness: &Harness, call: ToolCall) -> Told {
    Told::of(&harness.answer(call).await)
}

pub(super) async fn pending(harness: &Harness) -> Vec<Request> {
    harness.approvals().pending().await.unwrap()
}

pub(super) async fn only_request(harness: &Harness) -> Request {
    let [request] = pending(harness).await.try_into().unwrap();
    request
}

pub(super) async fn approve(harness: &Harness) {
    let request = only_request(harness).await;
    harness.approvals().approve(&request, "bo").await.unwrap();
}

/// Has a call approved, so that it runs when it is made again.
pub(super) async fn get_approved(harness: &Harness, call: ToolCall) {
    assert_eq!(send(harness, call).await, PENDING);
    approve(harness).await;
}

pub(super) async fn edit(harness: &Harness, arguments: Value) {
    let (approvals, request) = (harness.approvals(), only_request(harness).await);
    approvals.edit(&request, "bo", arguments).await.unwrap();
}

pub(super) async fn deny(harness: &Harness) {
    let (approvals, request) = (harness.approvals(), only_request(harness).await);
    approvals.deny(&request, "bo", "no").await.unwrap();
}

pub(super) async fn doubts(harness: &Harness) -> Vec<ActionRecord> {
    harness.ledger().in_doubt(None, 100).await.unwrap().records
}

/// Ends every doubt in the same way, and says how many there were.
pub(super) async fn settle(harness: &Harness, settlement: Settlement) -> usize {
    let records = doubts(harness).await;
    for record in &records {
        let record = record.into();
        harness
            .settle(&record, settlement.clone(), "al")
            .await
            .unwrap();
    }
    records.len()
}

pub(super) fn happened() -> Settlement {
    Settlement::Happened(Some(json!({ "ticket": 1 })))
}
