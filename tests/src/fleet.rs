//! The policy and calls that the stored sample of a fleet was made with. They are frozen with it.
//!
//! It has what processes keep for each other: caps, spells, shared actions, jobs, events and histories.

use serde_json::json;
use tower_harness::{Harness, NamedWorkflow, OnFailure, Run, ToolCall};

/// For [`Desk::harness_by`](crate::desk::Desk::harness_by).
pub const POLICY: &str = r#"
    run.window = "100y"
    approval = { wait = "0s", expires_after = "100y" }

    [tools]
    tip = { effect = "write", risk = "auto", identity = ["guest"], max_calls = 2 }
    save = { effect = "write", risk = "auto", identity = "all", scope = "call" }
    pay = { effect = "write", risk = "review", identity = ["guest"], rules = [{ when = "args.guest == 'Al'", risk = "auto" }] }
    book = { effect = "write", risk = "auto", identity = ["guest"], scope = "forever", reopened_by = ["cancel"], key_argument = "key", key_lifetime = "100y", breaker_failures = 99 }
    cancel = { effect = "write", risk = "auto", identity = ["guest"], reopened_by = ["book"] }
"#;

/// A call of `tool` for `guest`.
pub fn call(run: &str, tool: &str, guest: &str) -> ToolCall {
    ToolCall::new(tool, json!({ "guest": guest })).in_run(run)
}

/// A named workflow that tips its guest, and then makes a reviewed payment.
pub fn visits(harness: &Harness) -> NamedWorkflow<String, ()> {
    let body = async |run: Run, guest: String| {
        for tool in ["tip", "pay"] {
            let call = ToolCall::new(tool, json!({ "guest": guest }));
            run.call(call).await.outcome?;
        }
        Ok(())
    };
    harness.workflow(OnFailure::Resume).named("visit", body)
}
