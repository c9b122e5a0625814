//! A downstream that follows a script, and keeps books of what it really did.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::service_fn;
use tower_harness::{
    Code, Failure, Harness, Invocation, Run, Tool, ToolCall, ToolDefinition, ToolError, ToolResult,
};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Act {
    Work,
    Take(Duration),
    RefuseConnection,
    ReportError,
    HangBeforeCommit,
    CommitThenHang,
    CommitThenGarbage,
    CommitThenFailMail,
    CommitThenPanic,
}

#[derive(Default)]
struct Books {
    script: VecDeque<(&'static str, Act)>,
    requests: Vec<(String, Value)>,
    effects: Vec<(String, Value)>,
}

#[derive(Clone, Default)]
pub(crate) struct Shop(Arc<Mutex<Books>>);

impl Shop {
    /// A harness with a tool for each that the policy lists, and one more, `unlisted`.
    pub(crate) async fn harness(&self, policy: &str) -> Harness {
        let policy: tower_harness::Policy = policy.parse().unwrap();
        let names = policy.tools.keys().map(String::as_str).chain(["unlisted"]);
        let tools: Vec<_> = names.map(|name| self.tool(name)).collect();
        Harness::builder(policy.store("memory:"))
            .tools(tools)
            .build()
            .await
            .unwrap()
    }

    pub(crate) async fn run(&self, policy: &str) -> Run {
        self.harness(policy).await.run("run-1").unwrap()
    }

    pub(crate) fn tool(&self, name: &str) -> Tool {
        let parameters = json!({
            "type": "object",
            "properties": {
                "order": { "type": "integer" },
                "cents": { "type": ["integer", "null"] },
                "currency": { "type": "string", "default": "EUR" },
                "reason": { "type": "string" },
                "key": { "type": "string" },
            },
        });
        let definition =
            ToolDefinition::new(name, "", parameters).with_result(json!({ "type": "object" }));
        let shop = self.clone();
        Tool::from_service(definition, service_fn(move |call| shop.clone().serve(call)))
    }

    pub(crate) fn script(&self, tool: &'static str, acts: impl IntoIterator<Item = Act>) {
        self.0
            .lock()
            .script
            .extend(acts.into_iter().map(|act| (tool, act)));
    }

    pub(crate) fn requests(&self, tool: &str) -> Vec<Value> {
        of(tool, &self.0.lock().requests)
    }

    pub(crate) fn effects(&self, tool: &str) -> Vec<Value> {
        of(tool, &self.0.lock().effects)
    }

    async fn serve(self, call: Invocation) -> Result<Value, ToolError> {
        match self.next_act(&call) {
            Act::Work if call.name() == "refund_applied" => {
                let refunds = self.effects("refund");
                let found = refunds
                    .iter()
                    .any(|refund| refund["order"] == call.arguments()["order"]);
                Ok(json!({ "applied": found, "result": { "found": true } }))
            }
            Act::Work => Ok(self.commit(&call)),
            Act::Take(time) => {
                tokio::time::sleep(time).await;
                Ok(self.commit(&call))
            }
            Act::RefuseConnection => Err(ToolError::unavailable("the shop is down")),
            Act::ReportError => Err(ToolError::reported("the card was declined")),
            Act::HangBeforeCommit => pending().await,
            act => {
                self.commit(&call);
                match act {
                    Act::CommitThenGarbage => Ok("<html>".into()),
                    Act::CommitThenFailMail => Ok(Err(Failure::retryable("mail is down"))?),
                    Act::CommitThenPanic => panic!("the shop panics on purpose"),
                    _ => pending().await,
                }
            }
        }
    }

    fn next_act(&self, call: &Invocation) -> Act {
        let mut books = self.0.lock();
        books
            .requests
            .push((call.name().to_owned(), call.arguments().clone()));
        let next = books
            .script
            .iter()
            .position(|(tool, _)| *tool == call.name());
        next.and_then(|index| books.script.remove(index))
            .map_or(Act::Work, |(_, act)| act)
    }

    /// Has the effect, unless the request has a key that the shop has seen.
    fn commit(&self, call: &Invocation) -> Value {
        let (mut books, arguments) = (self.0.lock(), call.arguments());
        let key = arguments.get("key");
        if key.is_none()
            || books
                .effects
                .iter()
                .all(|(_, earlier)| earlier.get("key") != key)
        {
            books
                .effects
                .push((call.name().to_owned(), arguments.clone()));
        }
        json!({ "by": call.name(), "order": arguments["order"] })
    }
}

fn of(tool: &str, entries: &[(String, Value)]) -> Vec<Value> {
    entries
        .iter()
        .filter(|(name, _)| name == tool)
        .map(|(_, arguments)| arguments.clone())
        .collect()
}

/// A policy with one write, `refund`, which has these keys as well.
pub(crate) fn refund_policy(risk: &str, more: &str) -> String {
    format!(
        "[tools.refund]\neffect = 'write'\nrisk = '{risk}'\nidentity = ['order']\nfree_text = ['reason']\n{more}"
    )
}

pub(crate) fn refund(cents: u64, reason: &str) -> ToolCall {
    ToolCall::new(
        "refund",
        json!({ "order": 7, "cents": cents, "reason": reason }),
    )
}

pub(crate) fn order(tool: &str, order: u64) -> ToolCall {
    ToolCall::new(tool, json!({ "order": order }))
}

#[track_caller]
pub(crate) fn code(result: ToolResult) -> Code {
    result.outcome.unwrap_err().code()
}

#[track_caller]
pub(crate) fn is_replay(result: ToolResult) -> bool {
    result.outcome.unwrap().is_replay()
}
