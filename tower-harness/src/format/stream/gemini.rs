//! Gemini's `streamGenerateContent?alt=sse`, where each chunk is a body with the next few parts.

use serde_json::{Map, Value, json};

use super::{Delta, Draft, FormatError, Node, Stage, append, first_candidate, update};

#[derive(Default)]
pub(super) struct Generation {
    fields: Map<String, Value>,
    usage: Map<String, Value>,
    candidate: Map<String, Value>,
    parts: Vec<Value>,
    calls: usize,
}

impl Draft for Generation {
    fn add(&mut self, chunk: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        update(&mut self.fields, chunk.value, &["candidates", "error"]);
        update(&mut self.usage, &chunk.value["usageMetadata"], &[]);
        let Some(candidate) = first_candidate(&chunk.get("candidates"))? else {
            return Ok(());
        };
        update(&mut self.candidate, candidate.value, &["content"]);
        for part in candidate.get("content").get("parts").items()? {
            self.add_part(&part.object()?, deltas)?;
        }
        Ok(())
    }

    fn stage(&self) -> Stage {
        let reason = self.candidate.get("finishReason").and_then(Value::as_str);
        match reason {
            _ if self.is_blocked() => Stage::Whole,
            None | Some("" | "FINISH_REASON_UNSPECIFIED") => Stage::Writing,
            Some(_) => Stage::Whole,
        }
    }

    fn body(&self) -> Value {
        let mut body = Value::Object(self.fields.clone());
        body["usageMetadata"] = self.usage.clone().into();
        if !self.is_blocked() {
            let mut candidate = Value::Object(self.candidate.clone());
            candidate["content"] = json!({"role": "model", "parts": self.parts});
            body["candidates"] = vec![candidate].into();
        }
        body
    }
}

impl Generation {
    fn is_blocked(&self) -> bool {
        let feedback = self.fields.get("promptFeedback");
        feedback.is_some_and(|feedback| !feedback["blockReason"].is_null())
    }

    fn add_part(&mut self, part: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        if let Some(call) = part.get("functionCall").present() {
            // Taken for a whole call, its first piece would run with no arguments.
            if call.value["willContinue"] == true || call.get("partialArgs").present().is_some() {
                return Err(call.error("comes in pieces; turn `streamFunctionCallArguments` off"));
            }
            let (index, name) = (self.calls, call.get("name").text());
            let text = call.get("args").text();
            deltas.extend([
                Delta::Call { index, name },
                Delta::Arguments { index, text },
            ]);
            self.calls += 1;
        }
        let (text, thought) = (part.get("text").text(), &part.value["thought"]);
        // A signature must go back in the very part that it came in.
        let is_plain = is_plain_text(part.value);
        match self.parts.last_mut() {
            Some(last) if is_plain && is_plain_text(last) && last["thought"] == *thought => {
                append(&mut last["text"], &text);
            }
            _ if is_plain && text.is_empty() => {}
            _ => self.parts.push(part.value.clone()),
        }
        deltas.push(match *thought == true {
            true => Delta::Reasoning(text),
            false => Delta::Text(text),
        });
        Ok(())
    }
}

fn is_plain_text(part: &Value) -> bool {
    let mut keys = part.as_object().into_iter().flat_map(Map::keys);
    part["text"].is_string() && keys.all(|key| key == "text" || key == "thought")
}
