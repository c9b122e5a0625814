//! Decides what becomes of each line that is read.

use bytes::Bytes;
use rmcp::{
    ErrorData,
    model::{GetExtensions, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, ServiceRole},
};

use super::{codec::Line, envelope::Envelope};
use crate::mcp::request_text::RequestText;

/// The message of the error that takes the place of an answer past the limit.
pub(in crate::mcp) const ANSWER_TOO_LONG: &str = "the answer is over 16 MiB";

pub(super) enum Incoming<Message> {
    Deliver(Message),
    /// The peer is told that its request is invalid.
    Refuse(Option<RequestId>),
    Skip,
}

// The parser's errors quote the line, so they stay out of the log.
pub(super) fn interpret<Role: ServiceRole>(line: Line) -> Incoming<RxJsonRpcMessage<Role>> {
    match line {
        Line::Whole(line) => {
            let line = line.freeze();
            parse::<Role>(&line.slice_ref(without_bom(&line)))
        }
        Line::TooLong(outline) => {
            tracing::debug!("a line is over 16 MiB, and is not parsed");
            match Envelope::of(without_bom(outline.as_json())) {
                Some(Envelope::Request(id)) => Incoming::Refuse(Some(id)),
                Some(Envelope::Response(id)) => {
                    let error = ErrorData::internal_error(ANSWER_TOO_LONG, None);
                    Incoming::Deliver(JsonRpcMessage::error(error, Some(id)))
                }
                Some(Envelope::Notification) | None => Incoming::Skip,
            }
        }
    }
}

fn parse<Role: ServiceRole>(line: &Bytes) -> Incoming<RxJsonRpcMessage<Role>> {
    let bytes = line.len();
    match serde_json::from_slice::<RxJsonRpcMessage<Role>>(line) {
        Ok(mut message) => {
            if let JsonRpcMessage::Request(received) = &mut message {
                let text = RequestText::default();
                text.push(line.clone());
                received.request.extensions_mut().insert(text);
            }
            Incoming::Deliver(message)
        }
        // A number such as `1e999` is JSON, though no float holds it.
        Err(error)
            if !error.is_data()
                && let Some(Envelope::Request(id)) = Envelope::of(line) =>
        {
            tracing::debug!(bytes, "refused a request that cannot be parsed");
            Incoming::Refuse(Some(id))
        }
        // Servers print banners, and a peer that echoed the refusal would never stop.
        Err(error) if !error.is_data() => {
            tracing::debug!(bytes, "skipped a line that is not JSON");
            Incoming::Skip
        }
        Err(_) if matches!(Envelope::of(line), Some(Envelope::Notification)) => {
            tracing::debug!(bytes, "skipped a malformed notification");
            Incoming::Skip
        }
        Err(_) => {
            tracing::debug!(bytes, "refused a line that is no MCP message");
            Incoming::Refuse(None)
        }
    }
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
