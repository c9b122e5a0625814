//! Keeps the text of arguments that a recording holds as an object, where parsing would hide what
//! the model wrote. Every format also reads arguments from a string.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};
use tower_harness::numbers;

/// The keys that lead from a record to a call, in any format.
const TO_CALLS: [&str; 7] = [
    "messages",
    "content",
    "parts",
    "tool_calls",
    "function",
    "function_call",
    "functionCall",
];
const ARGUMENTS: [&str; 3] = ["arguments", "args", "input"];

/// `value` is what `text` was parsed to.
pub(super) fn restore(value: &mut Value, text: &str) -> serde_json::Result<()> {
    if !numbers::need_text(text) {
        return Ok(());
    }
    match value {
        Value::Array(items) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text)?;
            for (item, text) in items.iter_mut().zip(texts) {
                restore(item, text.get())?;
            }
        }
        Value::Object(members) => {
            let is_call = members.contains_key("name");
            for (key, text) in serde_json::from_str::<HashMap<String, &RawValue>>(text)? {
                let (key, text) = (key.as_str(), text.get());
                match members.get_mut(key) {
                    Some(member) if TO_CALLS.contains(&key) => restore(member, text)?,
                    Some(member)
                        if is_call && ARGUMENTS.contains(&key) && numbers::need_text(text) =>
                    {
                        *member = text.into();
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    Ok(())
}
