//! A stand-in for a model, which makes the mistakes that real ones make.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::{Value, json};

/// Each turn's tool, arguments and finish reason.
const SCRIPT: &[(&str, &str, &str)] = &[
    // A wrong type.
    ("find_order", r#"{"order": "seven"}"#, "tool_calls"),
    ("find_order", r#"{"order": 7}"#, "tool_calls"),
    // Valid JSON, in a reply that ran out of tokens.
    (
        "issue_refund",
        r#"{"order": 7, "cents": 25, "reason": ""}"#,
        "length",
    ),
    (
        "issue_refund",
        r#"{"order": 7, "cents": 2500, "reason": "broken"}"#,
        "tool_calls",
    ),
    // The same refund in other words.
    (
        "issue_refund",
        r#"{"order": 7, "cents": 2500, "reason": "it came damaged"}"#,
        "tool_calls",
    ),
    (
        "add_note",
        r#"{"order": 7, "text": "Refunded in full."}"#,
        "tool_calls",
    ),
];

static IS_WARM: AtomicBool = AtomicBool::new(false);

pub(crate) fn model() -> Router {
    Router::new().route("/chat/completions", post(complete))
}

async fn complete(Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    if !IS_WARM.swap(true, Relaxed) {
        return Err(StatusCode::TOO_MANY_REQUESTS);
    }
    let messages = request["messages"]
        .as_array()
        .ok_or(StatusCode::BAD_REQUEST)?;
    let turn = messages
        .iter()
        .filter(|message| message["role"] == "tool")
        .count();
    let choice = match SCRIPT.get(turn) {
        Some((name, arguments, finish)) => {
            let function = json!({"name": name, "arguments": arguments});
            let call =
                json!({"id": format!("call_{turn}"), "type": "function", "function": function});
            json!({"finish_reason": finish, "message": {"role": "assistant", "tool_calls": [call]}})
        }
        None => {
            let message = json!({"role": "assistant", "content": "I have refunded $25.00."});
            json!({"finish_reason": "stop", "message": message})
        }
    };
    let usage = json!({"prompt_tokens": 100 * messages.len(), "completion_tokens": 30});
    Ok(Json(json!({"choices": [choice], "usage": usage})))
}
