//! Takes out of a message what keeps rmcp from reading the rest of it.

use rmcp::model::{
    ContentBlock, Implementation, Prompt, PromptMessage, Resource, ResourceContents,
    ResourceTemplate, Tool,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower_classify::warning::WarningLimit;

/// Members whose values belong to a tool or a user. A null in them means something.
const OPAQUE: [&str; 9] = [
    "_meta",
    "arguments",
    "data",
    "experimental",
    "input",
    "inputSchema",
    "metadata",
    "outputSchema",
    "structuredContent",
];
/// Members that an item can do without.
const OPTIONAL: [&str; 10] = [
    "_meta",
    "annotations",
    "arguments",
    "description",
    "icons",
    "mimeType",
    "outputSchema",
    "size",
    "title",
    "websiteUrl",
];
const TOOL_RESULT: [&str; 5] = [
    "_meta",
    "content",
    "isError",
    "resultType",
    "structuredContent",
];
const MAX_NAME_LOGGED: usize = 128;

pub(super) fn message(message: &mut Value) {
    // Without its id, a request would pass for a notification and get no answer.
    let is_request = message["method"]
        .as_str()
        .is_some_and(|it| !it.starts_with("notifications/"));
    if is_request && message["id"].is_null() {
        return;
    }
    drop_nulls(message);
    let Some(Value::Object(result)) = message.get_mut("result") else {
        return;
    };
    // A client's sample has `content` too, and a role.
    if result.get("content").is_some_and(Value::is_array) && !result.contains_key("role") {
        result.retain(|member, _| TOOL_RESULT.contains(&member.as_str()));
    }
    for (member, value) in result {
        match (member.as_str(), value) {
            ("tools", Value::Array(tools)) => {
                for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
                    if tool.get("inputSchema").is_none_or(|schema| schema == true) {
                        tool.insert("inputSchema".into(), json!({ "type": "object" }));
                    }
                }
                keep_readable::<Tool>(tools, member);
            }
            ("prompts", Value::Array(items)) => keep_readable::<Prompt>(items, member),
            ("resources", Value::Array(items)) => keep_readable::<Resource>(items, member),
            ("resourceTemplates", Value::Array(items)) => {
                keep_readable::<ResourceTemplate>(items, member);
            }
            // No part of an answer is left out, since the rest could then mislead.
            ("content", Value::Array(items)) => salvage_each::<ContentBlock>(items),
            ("contents", Value::Array(items)) => salvage_each::<ResourceContents>(items),
            ("messages", Value::Array(items)) => salvage_each::<PromptMessage>(items),
            ("serverInfo", Value::Object(info)) => {
                info.entry("version").or_insert(json!(""));
            }
            _ => {}
        }
    }
    if let Some(info) = message.pointer_mut("/result/serverInfo") {
        salvage::<Implementation>(info);
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            let is_form = members.contains_key("action");
            for (name, member) in members {
                let is_opaque = OPAQUE.contains(&name.as_str()) || (is_form && name == "content");
                if !is_opaque {
                    drop_nulls(member);
                }
            }
        }
        _ => {}
    }
}

/// The same faults come back with each list and result.
static WARNINGS: WarningLimit = WarningLimit::per_minute(100);

fn keep_readable<T: DeserializeOwned>(items: &mut Vec<Value>, list: &str) {
    items.retain_mut(|item| {
        let is_readable = salvage::<T>(item);
        if !is_readable && let Some(suppressed) = WARNINGS.admit() {
            tracing::warn!(
                name = name_of(item),
                suppressed,
                "left out one of its {list}, which is not valid MCP"
            );
        }
        is_readable
    });
}

fn salvage_each<T: DeserializeOwned>(items: &mut [Value]) {
    for item in items {
        salvage::<T>(item);
    }
}

/// Drops the optional members that keep `item` from being a `T`, and says whether it then is one.
fn salvage<T: DeserializeOwned>(item: &mut Value) -> bool {
    let is_readable = |item: &Value| T::deserialize(item).is_ok();
    if is_readable(item) {
        return true;
    }
    let Some(members) = item.as_object_mut() else {
        return false;
    };
    let optional = OPTIONAL.map(|name| members.remove_entry(name));
    if !is_readable(item) {
        return false;
    }
    for (member, value) in optional.into_iter().flatten() {
        item[&member] = value;
        if !is_readable(item)
            && let Some(members) = item.as_object_mut()
        {
            members.remove(&member);
            if let Some(suppressed) = WARNINGS.admit() {
                tracing::warn!(
                    name = name_of(item),
                    member,
                    suppressed,
                    "left out a member that is not valid MCP"
                );
            }
        }
    }
    true
}

fn name_of(item: &Value) -> Option<String> {
    Some(
        item["name"]
            .as_str()?
            .chars()
            .take(MAX_NAME_LOGGED)
            .collect(),
    )
}
