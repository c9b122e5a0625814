//! Chat Completions, where each chunk holds a piece of the message in the message's own shape.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{Delta, Draft, FormatError, Node, Stage, first_candidate, update};

/// The fields that come whole. Some servers repeat them in every chunk.
const WHOLE: [&str; 5] = ["role", "id", "type", "format", "channel"];

#[derive(Default)]
pub(super) struct Completion {
    fields: Map<String, Value>,
    message: Value,
    calls: Vec<Value>,
    /// The place in `calls` of the latest call with each `index`.
    places: HashMap<Option<u64>, usize>,
    finish_reason: Option<String>,
    has_final_usage: bool,
}

impl Draft for Completion {
    fn add(&mut self, chunk: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        update(&mut self.fields, chunk.value, &["choices", "error"]);
        if let Some(choice) = first_candidate(&chunk.get("choices"))? {
            if let Some(delta) = choice.get("delta").present() {
                self.add_delta(&delta.object()?, deltas)?;
            }
            if let Some(reason) = choice.get("finish_reason").label() {
                self.finish_reason = Some(reason);
            }
        }
        self.has_final_usage |= self.finish_reason.is_some() && chunk.value["usage"].is_object();
        Ok(())
    }

    fn stage(&self) -> Stage {
        match self.finish_reason {
            None => Stage::Writing,
            Some(_) if self.has_final_usage => Stage::Whole,
            Some(_) => Stage::Stopped,
        }
    }

    fn body(&self) -> Value {
        let mut message = Map::from_iter([
            ("role".to_owned(), "assistant".into()),
            ("content".to_owned(), Value::Null),
        ]);
        update(&mut message, &self.message, &["role"]);
        message.insert("tool_calls".into(), self.calls.clone().into());
        let mut body = Value::Object(self.fields.clone());
        body["choices"] = json!([{"message": message, "finish_reason": self.finish_reason}]);
        body
    }
}

impl Completion {
    fn add_delta(&mut self, delta: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        let text = |key: &str| delta.value[key].as_str().map(str::to_owned);
        let reasoning = text("reasoning_content").or_else(|| text("reasoning"));
        deltas.extend(reasoning.map(Delta::Reasoning));
        deltas.extend(text("content").map(Delta::Text));
        deltas.extend(text("refusal").map(Delta::Text));
        merge(&mut self.message, &without(delta.value, "tool_calls"));

        for piece in delta.get("tool_calls").items()? {
            let piece = piece.object()?;
            let index = self.place_of(piece.value);
            let call = &mut self.calls[index];
            let was_named = name_of(call).is_some();
            merge(call, &without(piece.value, "index"));
            if let Some(name) = name_of(call).filter(|_| !was_named) {
                let name = name.to_owned();
                deltas.push(Delta::Call { index, name });
            }
            let arguments = piece.get("function").get("arguments");
            let text = arguments.text() + &piece.get("custom").get("input").text();
            deltas.push(Delta::Arguments { index, text });
        }
        Ok(())
    }

    /// Some servers give all calls the same `index`, or none. There a name shows that a call begins,
    /// unless it comes with the id or the index of one that has begun.
    fn place_of(&mut self, piece: &Value) -> usize {
        let index = piece["index"].as_u64();
        let goes_on = |call: &Value| match (word(&call["id"]), word(&piece["id"])) {
            _ if name_of(piece).is_none() || name_of(call).is_none() => true,
            (Some(known), Some(given)) => known == given,
            _ => index.is_some(),
        };
        match self.places.get(&index) {
            Some(&place) if goes_on(&self.calls[place]) => place,
            _ => {
                self.places.insert(index, self.calls.len());
                self.calls.push(json!({}));
                self.calls.len() - 1
            }
        }
    }
}

fn word(value: &Value) -> Option<&str> {
    value.as_str().filter(|word| !word.is_empty())
}

fn name_of(call: &Value) -> Option<&str> {
    word(&call["function"]["name"]).or_else(|| word(&call["custom"]["name"]))
}

fn without(piece: &Value, key: &str) -> Value {
    let mut fields = Map::new();
    update(&mut fields, piece, &[key]);
    fields.into()
}

/// Adds a piece by its shape alone, so that a server's own fields, which carry its reasoning and its
/// signatures, are kept too.
fn merge(whole: &mut Value, piece: &Value) {
    match (whole, piece) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (Value::Object(fields), Value::Object(more)) => {
            for (key, piece) in more.iter().filter(|(_, piece)| !piece.is_null()) {
                let field = fields.entry(key).or_insert(Value::Null);
                let is_repeat = WHOLE.contains(&key.as_str()) || (key == "name" && field == piece);
                if !is_repeat || word(field).is_none() {
                    merge(field, piece);
                }
            }
        }
        (Value::Array(items), Value::Array(more)) => {
            more.iter().for_each(|piece| merge_item(items, piece));
        }
        // Content that begins as a list of parts may go on as text.
        (Value::Array(parts), Value::String(text)) => {
            if !text.is_empty() {
                merge_item(parts, &json!({"type": "text", "text": text}));
            }
        }
        (whole, Value::Array(_)) => {
            let earlier = std::mem::replace(whole, json!([]));
            if earlier.is_string() {
                merge(whole, &earlier);
            }
            merge(whole, piece);
        }
        (whole, piece) => *whole = piece.clone(),
    }
}

/// An item goes on from the one before if both are text, or have the same `index` and `type`. One
/// with opaque `data` is whole.
fn merge_item(items: &mut Vec<Value>, piece: &Value) {
    let comes_in_pieces = piece["index"].is_number() || piece["type"] == "text";
    let goes_on = |last: &&mut Value| {
        let is_same = |key: &&str| last[*key] == piece[*key];
        comes_in_pieces && piece["data"].is_null() && ["index", "type"].iter().all(is_same)
    };
    match items.last_mut().filter(goes_on) {
        Some(last) => merge(last, piece),
        None => items.push(piece.clone()),
    }
}
