//! OpenAI's Responses, where the last event holds the whole response. The deltas before it are only
//! shown: they lack the items' statuses and encrypted reasoning.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Delta, Draft, Format, FormatError, Node, Stage, update};

#[derive(Default)]
pub(super) struct Response {
    fields: Map<String, Value>,
    has_ended: bool,
    /// The finished items, for the servers that leave them out of the last event.
    done: BTreeMap<u64, Value>,
    unfinished: HashSet<u64>,
    /// The messages that lead up to the answer, and are no part of it.
    commentary: HashSet<u64>,
    /// The place among the calls of each item that is one.
    calls: HashMap<u64, usize>,
}

impl Draft for Response {
    fn add(&mut self, event: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        let at = event.get("output_index").count();
        let text = event.get("delta").text();
        let kind = event.get("type").str().unwrap_or_default();
        match kind.strip_prefix("response.").unwrap_or_default() {
            "output_item.added" => deltas.extend(self.start(at, &event.get("item"))),
            "output_item.done" => {
                self.unfinished.remove(&at);
                self.done.insert(at, event.value["item"].clone());
            }
            "output_text.delta" if self.commentary.contains(&at) => {
                deltas.push(Delta::Reasoning(text));
            }
            "output_text.delta" | "refusal.delta" => deltas.push(Delta::Text(text)),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                deltas.push(Delta::Reasoning(text));
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                let index = self.calls.get(&at);
                deltas.extend(index.map(|&index| Delta::Arguments { index, text }));
            }
            end @ ("completed" | "incomplete" | "failed") => {
                let response = event.get("response").object()?;
                self.fields.insert("status".into(), end.into());
                update(&mut self.fields, response.value, &["error"]);
                if end == "failed" {
                    return Err(response.error("has failed, and names no cause"));
                }
                if end == "completed" && !self.has_output() && !self.unfinished.is_empty() {
                    return Err(response.error("is complete, but one of its items is not"));
                }
                self.has_ended = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn stage(&self) -> Stage {
        match self.has_ended {
            true => Stage::Closed,
            false => Stage::Writing,
        }
    }

    fn body(&self) -> Value {
        let mut body = Value::Object(self.fields.clone());
        if !self.has_output() {
            body["output"] = self.done.values().cloned().collect();
        }
        body
    }
}

impl Response {
    fn start(&mut self, at: u64, item: &Node<'_>) -> Option<Delta> {
        let kind = item.get("type").str()?;
        self.unfinished.insert(at);
        if !Format::Responses.dialect().is_answer(item.value) {
            self.commentary.insert(at);
        }
        matches!(kind, "function_call" | "custom_tool_call").then(|| {
            let (index, name) = (self.calls.len(), item.get("name").text());
            self.calls.insert(at, index);
            Delta::Call { index, name }
        })
    }

    fn has_output(&self) -> bool {
        let output = self.fields.get("output").and_then(Value::as_array);
        output.is_some_and(|items| !items.is_empty())
    }
}
