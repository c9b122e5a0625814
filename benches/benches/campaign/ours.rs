//! The harness under test.

use std::time::Duration;

use schemars::schema_for;
use serde::Deserialize;
use serde_json::json;
use tower::{ServiceExt, service_fn};
use tower_harness::{
    Harness, Invocation, Policy, ToolDefinition,
    policy::{Risk, ToolPolicy},
};

use crate::{
    downstream::{Arguments, Receipt, Request, Status},
    peers,
    process::{Link, Process},
    script::{Safety, Tool},
    stack::Stack,
};

pub(crate) async fn harness(process: &Process, stack: Stack) -> Harness {
    let safety = process.world.downstream.safety;
    let mut policy = Policy::new();
    if safety == Safety::StatusCheck {
        // "Not applied" counts after five minutes, which is all that a run has by default.
        policy.run.deadline = Duration::from_hours(1);
    }
    let mut tools = Vec::new();
    for tool in [Tool::Look, Tool::Charge, Tool::Refund, Tool::Status] {
        let (mut rules, mut link) = (rules(tool, safety), process.network());
        match stack {
            Stack::HarnessWithoutBreaker => rules = rules.breaker_failures(u32::MAX),
            // The retries move into a layer that reports its last failure and forgets the others.
            Stack::HarnessWithoutStickyDoubt if tool.writes() => {
                rules = rules
                    .max_attempts(1)
                    .timeout(peers::TOTAL)
                    .total_timeout(peers::TOTAL);
                link = peers::tower(link);
            }
            _ => {}
        }
        policy = policy.tool(tool.name(), rules);
        tools.push(remote(tool, link));
    }
    let builder = Harness::builder(policy).tools(tools).store(process.clone());
    builder.build().await.expect("the policy is valid")
}

fn rules(tool: Tool, safety: Safety) -> ToolPolicy {
    let risk = match tool {
        Tool::Look | Tool::Status => return ToolPolicy::read(),
        Tool::Charge => Risk::Auto,
        Tool::Refund => Risk::Review,
    };
    let write = ToolPolicy::write(risk)
        .identity(["order"])
        .free_text(["note"]);
    match safety {
        Safety::Key => write.key_argument("key"),
        Safety::StatusCheck => write.status_check(Tool::Status.name()),
        Safety::Neither => write,
    }
}

fn remote(tool: Tool, link: Link) -> tower_harness::Tool {
    let result = match tool {
        Tool::Status => schema_for!(Status),
        _ => schema_for!(Receipt),
    };
    let definition = ToolDefinition::new(tool.name(), "", json!(schema_for!(Arguments)));
    let service = service_fn(move |call: Invocation| {
        let arguments = Arguments::deserialize(call.arguments()).expect("they were validated");
        link.clone().oneshot(Request { tool, arguments })
    });
    // Each tool is one request, so that request's class is the call's.
    tower_harness::Tool::from_service(definition.with_result(result.into()), service)
        .trust_classes()
}
