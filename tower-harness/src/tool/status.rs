//! The read-only tool through which a model asks what the ledger knows of an action.

use std::sync::Arc;

use serde_json::{Value, json};
use tower::service_fn;
use tower_idempotent::{Ledger, Status};

use crate::{
    Failure, Invocation, Tool, ToolDefinition, ToolOutput,
    identity::Keys,
    policy::{Identity, ToolPolicy},
    stack::next_step,
    tool::Spec,
};

pub(crate) fn status_tool(spec: &Arc<Spec>, ledger: &Ledger) -> Option<(Tool, ToolPolicy)> {
    let keys = spec.keys.clone().filter(|_| spec.policy.offer_status)?;
    let name = &spec.name;
    let mut definition = ToolDefinition::new(
        format!("{name}_status"),
        format!(
            "Says what became of an earlier `{name}` call with these arguments: \
             done, not_done, running, in_doubt or undone. It changes nothing."
        ),
        spec.definition.parameters.clone(),
    );
    definition.is_foreign = spec.definition.is_foreign;
    match &spec.policy.identity {
        Some(Identity::Fields(fields)) => {
            definition.retain_arguments(|name| fields.iter().any(|field| field == name))
        }
        _ => definition
            .retain_arguments(|name| spec.policy.free_text.iter().all(|text| text != name)),
    }
    let (ledger, tool) = (ledger.clone(), spec.clone());
    let service = service_fn(move |call| look_up(ledger.clone(), keys.clone(), tool.clone(), call));
    let mut policy = ToolPolicy::read().polled();
    policy.coerce = spec.policy.coerce;
    Some((Tool::from_service(definition, service), policy))
}

async fn look_up(
    ledger: Ledger,
    keys: Arc<Keys>,
    tool: Arc<Spec>,
    call: Invocation,
) -> Result<Value, Failure> {
    keys.check(call.arguments())?;
    keys.refresh().await?;
    let Some(record) = ledger.status(tool.intent(&call)).await? else {
        return Ok(json!({ "status": "not_done" }));
    };
    let output = record
        .result()
        .and_then(|json| serde_json::from_str::<ToolOutput>(json.get()).ok());
    Ok(match record.status() {
        _ if record.is_in_question() => json!({
            "status": "in_doubt",
            "next": "It was done, but a later call may have reversed it.",
        }),
        Status::Done => {
            let mut done = json!({ "status": "done", "result": null });
            if let Some(mut output) = output {
                let change = record.change().map(|json| serde_json::from_str(json.get()));
                output.edit = change.and_then(Result::ok).map(Arc::new).or(output.edit);
                if let Some(notes) = output.notes().reduce(|all, note| all + "\n" + &note) {
                    done["notice"] = notes.into();
                }
                done["result"] = output.into_value();
            }
            done
        }
        Status::NotDone => json!({ "status": "not_done" }),
        Status::Running => json!({ "status": "running" }),
        Status::Undone => json!({ "status": "undone" }),
        _ => json!({
            "status": "in_doubt",
            "next": next_step::in_doubt(&tool.policy),
        }),
    })
}
