//! Chat Completions, where each chunk holds a piece of the message in the message's own shape.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{Delta, Draft, FormatError, Node, Stage, first_candidate, update};
use crate::format::{Finish, chat::finish_of};

/// The fields that come whole. Some servers repeat them in every chunk.
const WHOLE: [&str; 5] = ["role", "id", "type", "format", "channel"];

#[derive(Default)]
pub(super) struct Completion {
    fields: Map<String, Value>,
    message: Value,
    calls: Vec<Value>,
    /// The place in `calls` of the latest call with each `index`.
    places: HashMap<Option<u64>, usize>,
    /// The place of the latest call with each `index` and id.
    places_by_id: HashMap<(Option<u64>, String), usize>,
    finish_reason: Option<String>,
    /// Whether a reason has come since the last piece of a call. Some servers give one after each call.
    has_stopped: bool,
    has_final_usage: bool,
}

impl Draft for Completion {
    fn add(&mut self, chunk: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        update(&mut self.fields, chunk.value, &["choices", "error"]);
        if let Some(choice) = first_candidate(&chunk.get("choices"))? {
            if let Some(delta) = choice.get("delta").present() {
                self.add_delta(&delta.object()?, deltas)?;
            }
            let is_call = |it: &Delta| matches!(it, Delta::Call { .. } | Delta::Arguments { .. });
            if deltas
                .iter()
                .any(|delta| is_call(delta) && !delta.is_empty())
            {
                (self.has_stopped, self.has_final_usage) = (false, false);
            }
            if let Some(reason) = choice.get("finish_reason").label() {
                self.stop(reason);
            }
        }
        // Some servers fill each chunk's usage with zeros until the last.
        let is_counted = chunk.get("usage").get("prompt_tokens").count() > 0;
        self.has_final_usage |= self.has_stopped && is_counted;
        Ok(())
    }

    fn stage(&self) -> Stage {
        match (self.has_stopped, self.has_final_usage) {
            (false, _) => Stage::Writing,
            (true, false) => Stage::Stopped,
            (true, true) => Stage::Whole,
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
    /// A proxy may add a `stop` of its own, which must not hide that the reply was cut off.
    fn stop(&mut self, reason: String) {
        self.has_stopped = true;
        if (self.finish_reason.as_deref()).is_none_or(|it| finish_of(Some(it)) == Finish::Complete)
        {
            self.finish_reason = Some(reason);
        }
    }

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
    /// unless it comes with the id or the index of the latest one. A piece with no name belongs to
    /// the call with its id, or else to the latest.
    fn place_of(&mut self, piece: &Value) -> usize {
        let (index, id) = (piece["index"].as_u64(), word(&piece["id"]));
        let key = id.map(|id| (index, id.to_owned()));
        let latest = self.places.get(&index).copied();
        let goes_on = |call: &Value| match (word(&call["id"]), id) {
            _ if name_of(call).is_none() => true,
            (Some(known), Some(given)) => known == given,
            _ => index.is_some(),
        };
        let begun = match name_of(piece) {
            Some(_) => latest.filter(|&place| goes_on(&self.calls[place])),
            None => (key
                .as_ref()
                .and_then(|key| self.places_by_id.get(key).copied()))
            .or(latest)
            .or(self.calls.len().checked_sub(1).filter(|_| index.is_none())),
        };
        begun.unwrap_or_else(|| {
            let place = self.calls.len();
            self.places.insert(index, place);
            self.places_by_id.extend(key.map(|key| (key, place)));
            self.calls.push(json!({}));
            place
        })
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
