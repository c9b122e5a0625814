//! Decides what becomes of each line that is read.

use rmcp::{
    ErrorData,
    model::{JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, ServiceRole},
};

use super::{codec::Line, envelope::Envelope};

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
        Line::Whole(line) => parse::<Role>(without_bom(&line)),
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

fn parse<Role: ServiceRole>(line: &[u8]) -> Incoming<RxJsonRpcMessage<Role>> {
    let bytes = line.len();
    match serde_json::from_slice(line) {
        Ok(message) => Incoming::Deliver(message),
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
