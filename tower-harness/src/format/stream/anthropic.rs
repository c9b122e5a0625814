//! Anthropic's Messages, where each block is started, added to and stopped.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Delta, Draft, FormatError, Node, Stage, append, update};

#[derive(Default)]
pub(super) struct Message {
    fields: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: BTreeMap<u64, Block>,
    calls: usize,
    has_stopped: bool,
}

struct Block {
    /// An object.
    value: Value,
    /// The text of its `input`.
    input: String,
    /// Its place among the calls to our tools, if it is one.
    call: Option<usize>,
}

impl Draft for Message {
    fn add(&mut self, event: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError> {
        let index = event.get("index");
        match event.get("type").str().unwrap_or_default() {
            "message_start" => {
                if !self.fields.is_empty() {
                    return Err(event.error("starts a second message"));
                }
                let message = event.get("message").object()?;
                update(&mut self.fields, message.value, &["content", "usage"]);
                update(&mut self.usage, &message.value["usage"], &[]);
                // A call that the provider's own code makes can come whole, here.
                for (index, block) in (0..).zip(message.get("content").items()?) {
                    self.start(index, block, deltas)?;
                }
            }
            "content_block_start" => {
                self.start(index.count(), event.get("content_block"), deltas)?;
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&index.count());
                let block = block.ok_or_else(|| index.error("names no block that has started"))?;
                deltas.extend(block.add(&event.get("delta"))?);
            }
            // Such a block is no part of the message, and the next one takes its index.
            "content_block_stop" if event.value["incomplete"] == true => {
                self.blocks.remove(&index.count());
            }
            "message_delta" => {
                // A proxy's own last event must not hide that the reply was cut off.
                if self
                    .fields
                    .get("stop_reason")
                    .is_none_or(|it| it != "max_tokens")
                {
                    update(&mut self.fields, &event.value["delta"], &[]);
                }
                // The counts are totals so far.
                update(&mut self.usage, &event.value["usage"], &[]);
            }
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        Ok(())
    }

    fn stage(&self) -> Stage {
        match self.has_stopped && self.fields.contains_key("stop_reason") {
            true => Stage::Closed,
            false => Stage::Writing,
        }
    }

    fn body(&self) -> Value {
        let mut body = Value::Object(self.fields.clone());
        body["role"] = "assistant".into();
        body["content"] = self.blocks.values().map(Block::whole).collect();
        body["usage"] = self.usage.clone().into();
        body
    }
}

impl Message {
    fn start(
        &mut self,
        index: u64,
        block: Node<'_>,
        deltas: &mut Vec<Delta>,
    ) -> Result<(), FormatError> {
        let block = block.object()?;
        if self.blocks.contains_key(&index) {
            return Err(block.error("has the index of an earlier block"));
        }
        let mut call = None;
        match block.get("type").required_str()? {
            "text" => deltas.push(Delta::Text(block.get("text").text())),
            "tool_use" => {
                let (index, name) = (self.calls, block.get("name").text());
                deltas.push(Delta::Call { index, name });
                (call, self.calls) = (Some(index), index + 1);
            }
            _ => {}
        }
        let (value, input) = (block.value.clone(), String::new());
        self.blocks.insert(index, Block { value, input, call });
        Ok(())
    }
}

impl Block {
    fn add(&mut self, delta: &Node<'_>) -> Result<Option<Delta>, FormatError> {
        let mut append_to = |key: &str| {
            let piece = delta.get(key).required_str()?;
            append(&mut self.value[key], piece);
            Ok::<_, FormatError>(piece.to_owned())
        };
        match delta.get("type").required_str()? {
            "text_delta" => return Ok(Some(Delta::Text(append_to("text")?))),
            "thinking_delta" => return Ok(Some(Delta::Reasoning(append_to("thinking")?))),
            "input_json_delta" => {
                let text = delta.get("partial_json").required_str()?.to_owned();
                self.input.push_str(&text);
                return Ok(self.call.map(|index| Delta::Arguments { index, text }));
            }
            "citations_delta" => {
                let citation = delta.value["citation"].clone();
                match &mut self.value["citations"] {
                    Value::Array(citations) => citations.push(citation),
                    none => *none = vec![citation].into(),
                }
            }
            "signature_delta" | "compaction_delta" => {
                if let Value::Object(fields) = &mut self.value {
                    update(fields, delta.value, &["type"]);
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn whole(&self) -> Value {
        let mut block = self.value.clone();
        match serde_json::from_str(&self.input) {
            Ok(Value::Object(input)) => block["input"] = input.into(),
            _ if self.call.is_none() || self.input.trim().is_empty() => {}
            // Broken arguments stay text, which the harness refuses. The `{}` that the block started
            // with would run.
            _ => block["input"] = self.input.as_str().into(),
        }
        block
    }
}
