//! Gemini's `generateContent`. It answers in camel case, and takes snake case too, which is how its
//! Python SDK saves a conversation.

use serde_json::{Value, json};

use super::{
    Entry, Finish, FormatError, RecordedResult, Usage,
    dialect::{Dialect, Envelope, WireCall, WireResult, declaration},
    node::Node,
};
use crate::ToolDefinition;

const INPUT: &[&str] = &["promptTokenCount", "toolUsePromptTokenCount"];
const OUTPUT: &[&str] = &["candidatesTokenCount", "thoughtsTokenCount"];

/// Google's stand-in for the signature of a call that Gemini 3 did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn allows_name(&self, name: &str) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_.:-".contains(c);
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(allowed)
            && name.len() <= 128
    }

    fn needs_ids(&self) -> bool {
        false
    }

    fn write_tools(&self, tools: Vec<ToolDefinition>) -> Vec<Value> {
        if tools.is_empty() {
            return Vec::new();
        }
        let tool = |tool| declaration(tool, "parametersJsonSchema");
        let declarations: Vec<_> = tools.into_iter().map(tool).collect();
        vec![json!({"functionDeclarations": declarations})]
    }

    fn write_user(&self, text: &str) -> Value {
        json!({"role": "user", "parts": [{"text": text}]})
    }

    fn write_calls(&self, calls: Vec<WireCall>) -> Vec<Value> {
        let part = |call: WireCall| {
            let fields = json!({"name": call.name, "args": call.object()});
            json!({"functionCall": with_id(fields, call.id)})
        };
        vec![model_turn(calls.into_iter().map(part).collect())]
    }

    fn write_results(&self, results: Vec<WireResult<'_>>) -> Vec<Value> {
        let part = |result: WireResult<'_>| {
            let key = if result.is_error { "error" } else { "output" };
            let fields = json!({"name": result.name, "response": {key: result.text}});
            json!({"functionResponse": with_id(fields, result.id)})
        };
        let parts: Vec<_> = results.into_iter().map(part).collect();
        vec![json!({"role": "user", "parts": parts})]
    }

    fn read_message(&self, message: &Node<'_>) -> Result<Vec<Entry>, FormatError> {
        let mut entries = Vec::new();
        for part in message.get("parts").items()? {
            let text = part.get("text").text();
            if let Some(call) = part.any_of(&["functionCall", "function_call"]) {
                let (id, name) = (call.get("id"), call.get("name"));
                entries.push(Entry::call(&id, None, &name, &call.get("args"))?);
            } else if let Some(result) = part.any_of(&["functionResponse", "function_response"]) {
                entries.push(Entry::Result(read_result(&result)));
            } else if message.value["role"] != "model" {
                entries.push(Entry::User(text));
            } else if !text.is_empty() && part.value["thought"] != true {
                entries.push(Entry::Text(text));
            }
        }
        Ok(entries)
    }

    fn open<'a>(&self, body: &Node<'a>) -> Result<Envelope<'a>, FormatError> {
        let usage = Usage::read(&body.get("usageMetadata"), INPUT, OUTPUT);
        let candidates = body.get("candidates");
        let Some(candidate) = candidates.items()?.into_iter().next() else {
            let blocked = body.get("promptFeedback").get("blockReason").present();
            blocked.ok_or_else(|| candidates.expected("a list that is not empty"))?;
            return Ok(Envelope {
                messages: Vec::new(),
                finish: Finish::Refused,
                usage,
            });
        };
        let finish = match candidate.get("finishReason").str() {
            Some("STOP") => Finish::Complete,
            Some("MAX_TOKENS" | "CONTINUATION") => Finish::CutOff,
            Some(
                "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
                | "MODEL_ARMOR",
            ) => Finish::Refused,
            other => Finish::other(other),
        };
        Ok(Envelope {
            messages: Vec::from_iter(candidate.get("content").present()),
            finish,
            usage,
        })
    }

    // The parts carry signatures, so they go back as they came.
    fn echo(&self, message: &Value, _: &[WireCall]) -> Option<Value> {
        let parts = message["parts"].as_array()?;
        (!parts.is_empty()).then(|| model_turn(parts.clone()))
    }
}

/// Gemini 3 refuses a turn whose first call has no signature, as when an older model made it.
fn model_turn(mut parts: Vec<Value>) -> Value {
    let has = |part: &Value, keys| Node::root(part).any_of(keys).is_some();
    let mut calls = (parts.iter_mut()).filter(|part| has(part, &["functionCall", "function_call"]));
    if let Some(first) = calls.next()
        && !has(first, &["thoughtSignature", "thought_signature"])
    {
        first["thoughtSignature"] = NO_SIGNATURE.into();
    }
    json!({"role": "model", "parts": parts})
}

fn with_id(mut fields: Value, id: Option<String>) -> Value {
    if let Some(id) = id {
        fields["id"] = id.into();
    }
    fields
}

fn read_result(result: &Node<'_>) -> RecordedResult {
    let response = result.get("response");
    RecordedResult {
        id: result.get("id").label(),
        name: result.get("name").label(),
        is_error: response.get("error").present().is_some(),
        text: response
            .any_of(&["error", "output"])
            .unwrap_or(response)
            .text(),
    }
}
