//! The files that each command reads.

use std::{fs, path::Path};

use benches::work::{order, order_schema};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, task::JoinSet};
use tower::service_fn;
use tower_harness::{Class, Failure, Harness, Policy, Tool, ToolCall, ToolDefinition};

const READ: &str = "effect = 'read'\nrisk = 'auto'";
const WRITE: &str = "effect = 'write'\nidentity = ['order_id']\nfree_text = ['reason']";

/// A policy and its tools, of which the even ones are reads and the odd ones writes.
pub(crate) fn tools(folder: &Path, count: u32) {
    let table = |n| match n % 2 {
        0 => format!("[tools.tool_{n}]\n{READ}\n"),
        _ => format!("[tools.tool_{n}]\n{WRITE}\nrisk = 'review'\n"),
    };
    let tool = |n| json!({ "name": format!("tool_{n}"), "inputSchema": order_schema() });
    let tools = Value::from_iter((0..count).map(tool));
    fs::write(
        folder.join("harness.toml"),
        String::from_iter((0..count).map(table)),
    )
    .unwrap();
    fs::write(folder.join("tools.json"), format!("{tools:#}")).unwrap();
}

/// Conversations that each make a read and a write, and then repeat the write.
pub(crate) fn runs(folder: &Path, count: u32) {
    tools(folder, 2);
    let run = |n| {
        let turn = |tool| {
            let function = json!({ "name": tool, "arguments": numbered_order(n).to_string() });
            let call = json!({ "id": "call", "type": "function", "function": function });
            [
                json!({ "role": "assistant", "tool_calls": [call] }),
                json!({ "role": "tool", "tool_call_id": "call", "content": "done" }),
            ]
        };
        let messages = ["tool_0", "tool_1", "tool_1"].map(turn).concat();
        format!("{}\n", json!({ "id": n, "messages": messages }))
    };
    fs::write(
        folder.join("runs.jsonl"),
        String::from_iter((0..count).map(run)),
    )
    .unwrap();
}

/// A store with writes whose replies were lost.
pub(crate) fn doubts(folder: &Path, count: u32) {
    refunds(folder, count, "auto", Class::Ambiguous);
}

/// A store with writes that wait for review.
pub(crate) fn requests(folder: &Path, count: u32) {
    refunds(folder, count, "review", Class::Retryable);
}

fn refunds(folder: &Path, count: u32, risk: &str, expected: Class) {
    let path = folder.join("harness.toml");
    let policy = format!(
        "store.url = 'sqlite:harness.db'\napproval.wait = '0s'\n\
         [tools.refund]\n{WRITE}\nrisk = '{risk}'\nbreaker_failures = 1_000_000"
    );
    fs::write(&path, policy).unwrap();
    let lose_reply = service_fn(async |_| Err::<Value, _>(Failure::ambiguous("reset")));
    let refund = Tool::from_service(
        ToolDefinition::new("refund", "", order_schema()),
        lose_reply,
    );
    let builder = Harness::builder(Policy::from_file(path).unwrap()).tool(refund);

    Runtime::new().unwrap().block_on(async {
        let harness = builder.build().await.unwrap();
        let call = |n| harness.answer(ToolCall::new("refund", numbered_order(n)));
        // Calls that are made together share their commits.
        for first in (0..count).step_by(100) {
            let calls = JoinSet::from_iter((first..count).take(100).map(call));
            for result in calls.join_all().await {
                assert_eq!(result.outcome.unwrap_err().class(), expected);
            }
        }
    });
}

fn numbered_order(number: u32) -> Value {
    let mut order = order(1);
    order["order_id"] = format!("ORD-{number}").into();
    order
}
