//! Puts a stream's events together into the body that the provider would have sent whole. The
//! [`Codec`] then reads that, so a streamed reply means what any other does.

mod anthropic;
mod chat;
mod delta;
mod gemini;
mod responses;

use serde_json::{Map, Value};

pub use self::delta::Delta;
use super::{Codec, Format, FormatError, Reply, Usage, node::Node};
use crate::{Code, Failure};

/// A reply that is on its way.
pub(crate) struct Assembler {
    codec: Codec,
    format: Format,
    draft: Box<dyn Draft>,
    has_begun: bool,
    is_closed: bool,
}

/// What differs between providers' streams.
trait Draft: Send {
    /// Takes an event, which is an object. One of an unknown kind changes nothing.
    fn add(&mut self, event: &Node<'_>, deltas: &mut Vec<Delta>) -> Result<(), FormatError>;

    fn stage(&self) -> Stage;

    /// The body so far.
    fn body(&self) -> Value;
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Writing,
    /// The model has stopped, and its usage may follow.
    Stopped,
    /// The stream may end here, or tell more.
    Whole,
    /// The last event has come.
    Closed,
}

impl Assembler {
    pub(crate) fn new(codec: Codec) -> Self {
        let format = codec.format();
        let draft: Box<dyn Draft> = match format {
            Format::ChatCompletions => Box::<chat::Completion>::default(),
            Format::Responses => Box::<responses::Response>::default(),
            Format::Anthropic => Box::<anthropic::Message>::default(),
            Format::Gemini => Box::<gemini::Generation>::default(),
        };
        Self {
            codec,
            format,
            draft,
            has_begun: false,
            is_closed: false,
        }
    }

    /// Takes the data of one event, and gives what there is to show of it. It gives `None` for an
    /// event that only keeps the connection open.
    pub(crate) fn push(&mut self, data: &str) -> Result<Option<Vec<Delta>>, Failure> {
        let mut deltas = Vec::new();
        match data.trim() {
            "" => return Ok(None),
            "[DONE]" => {
                self.is_closed = true;
                return Ok(Some(deltas));
            }
            _ => self.has_begun = true,
        }
        let event: Value = serde_json::from_str(data).map_err(|error| {
            let message = "an event of the model's stream is not JSON";
            Failure::new(Code::InvalidResult, message).with_source(error)
        })?;
        if event["type"] == "ping" || event["type"] == "keepalive" {
            return Ok(None);
        }
        // An error event is added too, since it may tell the usage.
        let added = (Node::root(&event).object()).and_then(|it| self.draft.add(&it, &mut deltas));
        if let Some(failure) = Failure::from_model_event(&event) {
            return Err(failure);
        }
        added?;
        self.is_closed |= self.draft.stage() == Stage::Closed;
        for delta in &mut deltas {
            if let Delta::Call { name, .. } = delta {
                *name = self.codec.tool_name(name).to_owned();
            }
        }
        deltas.retain(|delta| !delta.is_empty());
        Ok(Some(deltas))
    }

    /// Whether nothing is to follow.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether the reply and its usage have come, so that it does not matter how the stream ends.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.draft.stage(), Stage::Whole | Stage::Closed)
    }

    /// What the provider has said of the usage so far.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let body = self.draft.body();
        self.format.dialect().open(&Node::root(&body)).ok()?.usage
    }

    /// The reply, now that the stream has ended. A part of one is never given out.
    ///
    /// A stream that ends between the model's stop and its usage may have been cut there, which
    /// matters only if the usage is needed.
    pub(crate) fn finish(&self, needs_usage: bool) -> Result<Reply, Failure> {
        let has_stopped = self.draft.stage() == Stage::Stopped;
        let is_whole = self.is_whole() || (has_stopped && (self.is_closed || !needs_usage));
        let message = match self.has_begun {
            _ if is_whole => return Ok(self.codec.read_reply(&self.draft.body())?),
            true => "the model's stream ended before its last event",
            false => "the model sent no events; check that the request asks for a stream of them",
        };
        Err(Failure::new(Code::InvalidResult, message))
    }

    /// The reply or the error in a body that came in place of a stream.
    pub(crate) fn read_whole(&self, body: &Value) -> Result<Reply, Failure> {
        Failure::from_model_event(body).map_or_else(|| Ok(self.codec.read_reply(body)?), Err)
    }
}

/// Copies the fields of `news` that have a value, apart from those in `except`.
fn update(fields: &mut Map<String, Value>, news: &Value, except: &[&str]) {
    for (key, value) in news.as_object().into_iter().flatten() {
        if !value.is_null() && !except.contains(&key.as_str()) {
            fields.insert(key.clone(), value.clone());
        }
    }
}

fn append(text: &mut Value, piece: &str) {
    match text {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

/// The first of several candidates for the reply. A chunk holds any of them, in any order.
fn first_candidate<'a>(list: &Node<'a>) -> Result<Option<Node<'a>>, FormatError> {
    let is_first = |candidate: &Node<'_>| candidate.get("index").count() == 0;
    let first = list.items()?.into_iter().find(is_first);
    first.map(Node::object).transpose()
}
