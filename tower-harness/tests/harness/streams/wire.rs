//! One reply as each provider writes it: whole, and as events.

use serde_json::{Value, json};
use tower_harness::format::Format;

/// A reply, already split into the pieces that it is to be streamed in.
#[derive(Clone, Debug, Default)]
pub(super) struct Script {
    pub(super) reasoning: Vec<String>,
    pub(super) text: Vec<String>,
    /// The arguments of each call to `find`.
    pub(super) calls: Vec<Vec<String>>,
}

impl Script {
    pub(super) fn saying(pieces: &[&str]) -> Self {
        let text = pieces.iter().map(|&piece| piece.to_owned()).collect();
        Self {
            text,
            ..Self::default()
        }
    }

    /// The whole body and the events. Each reports 40 tokens read and 20 written.
    pub(super) fn write(&self, format: Format) -> (Value, Vec<Value>) {
        match format {
            Format::ChatCompletions => self.chat(),
            Format::Responses => self.responses(),
            Format::Anthropic => self.anthropic(),
            _ => self.gemini(),
        }
    }

    /// The pieces of all calls, taking turns.
    fn alternating(&self) -> impl Iterator<Item = (usize, &String)> {
        let rounds = self.calls.iter().map(Vec::len).max().unwrap_or(0);
        (0..rounds).flat_map(|round| {
            let calls = self.calls.iter().enumerate();
            calls.filter_map(move |(index, pieces)| Some((index, pieces.get(round)?)))
        })
    }

    fn chat(&self) -> (Value, Vec<Value>) {
        let chunk = |delta: Value, reason: Option<&str>| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
            json!({"id": "c", "object": "chat.completion.chunk", "choices": [choice], "usage": null})
        };
        let call = |index: usize, arguments: String| {
            let function = json!({"name": "find", "arguments": arguments});
            json!({"id": format!("call_{index}"), "type": "function", "function": function})
        };
        let mut deltas = vec![json!({"role": "assistant", "content": "", "reasoning_content": ""})];
        deltas.extend((self.reasoning.iter()).map(|it| json!({"reasoning_content": it})));
        deltas.extend(self.text.iter().map(|it| json!({"content": it})));
        for index in 0..self.calls.len() {
            let mut call = call(index, String::new());
            call["index"] = index.into();
            deltas.push(json!({"tool_calls": [call]}));
        }
        deltas.extend(self.alternating().map(|(index, piece)| {
            json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        }));
        let usage = json!({"prompt_tokens": 40, "completion_tokens": 20});
        let mut events: Vec<_> = deltas.into_iter().map(|it| chunk(it, None)).collect();
        events.extend([
            chunk(json!({}), Some("stop")),
            json!({"id": "c", "object": "chat.completion.chunk", "choices": [], "usage": usage}),
            json!("[DONE]"),
        ]);

        let calls = self.calls.iter().enumerate();
        let message = json!({
            "role": "assistant",
            "content": self.text.concat(),
            "reasoning_content": self.reasoning.concat(),
            "tool_calls": Value::from_iter(calls.map(|(index, it)| call(index, it.concat()))),
        });
        let choice = json!({"message": message, "finish_reason": "stop"});
        (json!({"choices": [choice], "usage": usage}), events)
    }

    fn responses(&self) -> (Value, Vec<Value>) {
        let summary = json!([{"type": "summary_text", "text": self.reasoning.concat()}]);
        let part = |text: String| json!({"type": "output_text", "text": text, "annotations": []});
        let mut items = vec![
            json!({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "e"}),
            json!({
                "type": "message", "id": "msg", "role": "assistant", "status": "completed",
                "content": [part(self.text.concat())],
            }),
        ];
        items.extend(self.calls.iter().enumerate().map(|(index, pieces)| {
            json!({
                "type": "function_call", "id": format!("fc_{index}"), "status": "completed",
                "call_id": format!("call_{index}"), "name": "find", "arguments": pieces.concat(),
            })
        }));
        let usage = json!({"input_tokens": 40, "output_tokens": 20});
        let whole = json!({"id": "r", "status": "completed", "output": items, "usage": usage, "error": null});

        let created = json!({"id": "r", "status": "in_progress", "output": [], "error": null});
        let mut events = vec![json!({"type": "response.created", "response": created})];
        let of_item = |kind: &str, at: usize, key: &str, value: Value| json!({"type": format!("response.{kind}"), "output_index": at, "content_index": 0, key: value});
        for (at, mut item) in items.iter().cloned().enumerate() {
            match at {
                0 => item["summary"] = json!([]),
                1 => item["content"] = json!([]),
                _ => item["arguments"] = json!(""),
            }
            item["status"] = "in_progress".into();
            events.push(of_item("output_item.added", at, "item", item));
        }
        events.push(of_item(
            "content_part.added",
            1,
            "part",
            part(String::new()),
        ));
        let delta =
            |kind: &str, at, it: &String| of_item(&format!("{kind}.delta"), at, "delta", json!(it));
        events.extend((self.reasoning.iter()).map(|it| delta("reasoning_summary_text", 0, it)));
        events.extend(self.text.iter().map(|it| delta("output_text", 1, it)));
        let arguments = self.alternating();
        events.extend(arguments.map(|(at, it)| delta("function_call_arguments", at + 2, it)));
        let done = items.into_iter().enumerate();
        events.extend(done.map(|(at, item)| of_item("output_item.done", at, "item", item)));
        events.push(json!({"type": "response.completed", "response": whole}));
        (whole, events)
    }

    fn anthropic(&self) -> (Value, Vec<Value>) {
        let deltas = |kind: &str, key: &str, pieces: &[String]| -> Vec<Value> {
            let delta = |piece| json!({"type": kind, key: piece});
            pieces.iter().map(delta).collect()
        };
        let mut thinking = deltas("thinking_delta", "thinking", &self.reasoning);
        thinking.push(json!({"type": "signature_delta", "signature": "s"}));
        // Each block as it starts, its deltas, and the block as it ends.
        let mut blocks = vec![
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                thinking,
                json!({"type": "thinking", "thinking": self.reasoning.concat(), "signature": "s"}),
            ),
            (
                json!({"type": "text", "text": ""}),
                deltas("text_delta", "text", &self.text),
                json!({"type": "text", "text": self.text.concat()}),
            ),
        ];
        for (index, pieces) in self.calls.iter().enumerate() {
            let call = |input| json!({"type": "tool_use", "id": format!("toolu_{index}"), "name": "find", "input": input});
            let deltas = deltas("input_json_delta", "partial_json", pieces);
            blocks.push((call(json!({})), deltas, call(object(pieces))));
        }

        let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 10, "output_tokens": 1});
        let mut whole = json!({"id": "m", "type": "message", "role": "assistant", "content": [], "stop_reason": null, "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": whole})];
        for (index, (start, deltas, _)) in blocks.iter().enumerate() {
            let delta = |it| json!({"type": "content_block_delta", "index": index, "delta": it});
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.extend(deltas.iter().map(delta));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let usage = json!({"input_tokens": null, "output_tokens": 20});
        events.extend([
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]);
        whole["content"] = blocks.into_iter().map(|(.., block)| block).collect();
        whole["stop_reason"] = "end_turn".into();
        whole["usage"]["output_tokens"] = 20.into();
        (whole, events)
    }

    fn gemini(&self) -> (Value, Vec<Value>) {
        let parts = |reasoning: &[String], text: &[String]| -> Vec<Value> {
            let thoughts = (reasoning.iter()).map(|it| json!({"text": it, "thought": true}));
            let said = thoughts.chain(text.iter().map(|it| json!({"text": it})));
            let calls = self.calls.iter().map(|pieces| {
                let call = json!({"name": "find", "args": object(pieces)});
                json!({"functionCall": call, "thoughtSignature": "c2ln"})
            });
            let signature = json!({"text": "", "thoughtSignature": "ZW5k"});
            let said = said.filter(|part| part["text"] != "");
            said.chain(calls).chain([signature]).collect()
        };
        let chunk = |parts: &[Value]| json!({"candidates": [{"content": {"role": "model", "parts": parts}}], "usageMetadata": {"promptTokenCount": 40}});
        let end = |body: &mut Value| {
            body["candidates"][0]["finishReason"] = "STOP".into();
            body["usageMetadata"]["candidatesTokenCount"] = 20.into();
        };
        let pieces = parts(&self.reasoning, &self.text);
        let mut events: Vec<_> = pieces.chunks(1).map(chunk).collect();
        let mut whole = chunk(&parts(&[self.reasoning.concat()], &[self.text.concat()]));
        end(events.last_mut().unwrap());
        end(&mut whole);
        (whole, events)
    }
}

fn object(pieces: &[String]) -> Value {
    Value::Object(serde_json::from_str(&pieces.concat()).unwrap_or_default())
}
