//! Decides what becomes of each message that is read.

use std::fmt;

use bytes::Bytes;
use rmcp::{
    ErrorData, RoleClient, RoleServer,
    model::{
        ClientNotification, ClientRequest, ClientResult, GetExtensions, JsonRpcMessage, RequestId,
        ServerNotification, ServerRequest, ServerResult,
    },
    service::{RxJsonRpcMessage, ServiceRole},
};
use serde_json::Value;
use tower_classify::{json::quote_inexact, warning::WarningLimit};

use super::{
    codec::Line,
    envelope::{Envelope, Outline},
    tidy, unicode,
};
use crate::mcp::{
    packed,
    request_text::RequestText,
    weight::{MAX_TREE_BYTES, tree_bytes},
};

/// The message of the error that takes the place of an answer past the limit.
pub(in crate::mcp) const ANSWER_TOO_LONG: &str = "the answer is over 16 MiB";
/// The same, for an answer that cannot be parsed.
pub(in crate::mcp) const ANSWER_UNREADABLE: &str =
    "the answer is not valid MCP, or is nested more than 127 levels deep";
/// The same, for an answer whose tree would be past the limit.
pub(in crate::mcp) const ANSWER_TOO_DENSE: &str =
    "the answer has too many values: parsed, they would take over 32 MiB";
pub(in crate::mcp) const REQUEST_TOO_DENSE: &str =
    "the request has too many values: parsed, they would take over 32 MiB";
const REQUEST_TOO_LONG: &str = "the request is over 16 MiB";
const REQUEST_UNREADABLE: &str = "the request is not valid MCP, has a number that no float holds, \
    or is nested more than 127 levels deep";

pub(super) enum Incoming<Message> {
    Deliver(Message),
    /// The peer is told why its request is invalid.
    Refuse(Option<RequestId>, &'static str),
    Skip,
}

/// The side that reads a message.
pub(super) trait Reader: ServiceRole {
    /// rmcp reads a message that it finds fault with as one of an unknown kind.
    fn recognizes(message: &RxJsonRpcMessage<Self>) -> bool;

    /// Whether rmcp's reading needs no second look.
    fn is_sure_of(message: &RxJsonRpcMessage<Self>) -> bool {
        Self::recognizes(message)
    }
}

impl Reader for RoleServer {
    fn recognizes(message: &RxJsonRpcMessage<Self>) -> bool {
        match message {
            JsonRpcMessage::Request(it) => !matches!(it.request, ClientRequest::CustomRequest(_)),
            JsonRpcMessage::Response(it) => !matches!(it.result, ClientResult::CustomResult(_)),
            JsonRpcMessage::Notification(it) => {
                !matches!(it.notification, ClientNotification::CustomNotification(_))
            }
            JsonRpcMessage::Error(_) => true,
        }
    }
}

impl Reader for RoleClient {
    fn recognizes(message: &RxJsonRpcMessage<Self>) -> bool {
        match message {
            JsonRpcMessage::Request(it) => !matches!(it.request, ServerRequest::CustomRequest(_)),
            JsonRpcMessage::Response(it) => !matches!(it.result, ServerResult::CustomResult(_)),
            JsonRpcMessage::Notification(it) => {
                !matches!(it.notification, ServerNotification::CustomNotification(_))
            }
            JsonRpcMessage::Error(_) => true,
        }
    }

    /// rmcp tells results apart by their members, and a tool's may have any beside its own.
    fn is_sure_of(message: &RxJsonRpcMessage<Self>) -> bool {
        match message {
            JsonRpcMessage::Response(it) => matches!(it.result, ServerResult::CallToolResult(_)),
            other => Self::recognizes(other),
        }
    }
}

pub(super) fn interpret<Role: Reader>(line: Line) -> Incoming<RxJsonRpcMessage<Role>> {
    match line {
        Line::Whole(line) => parse::<Role>(line.freeze()),
        Line::TooLong(outline) => unreadable::<Role>(&outline, REQUEST_TOO_LONG, ANSWER_TOO_LONG),
    }
}

// The parser's errors quote the text, so they stay out of the log.
pub(super) fn parse<Role: Reader>(text: Bytes) -> Incoming<RxJsonRpcMessage<Role>> {
    let mut text = text.slice_ref(without_bom(&text));
    let mut tree = tree_bytes(&text);
    if Role::IS_CLIENT && tree > packed::THRESHOLD {
        text = unicode::mended(&text).map_or(text, Bytes::from);
        if let Some(packed) = packed::pack(&text) {
            tracing::debug!("keeping a result's structured content as text");
            (tree, text) = (tree_bytes(&packed), packed.into());
        }
    }
    if tree > MAX_TREE_BYTES {
        return unreadable::<Role>(&Outline::of(&text), REQUEST_TOO_DENSE, ANSWER_TOO_DENSE);
    }
    let mut parsed = serde_json::from_slice(&text).ok();
    if parsed.is_none()
        && let Some(mended) = unicode::mended(&text)
    {
        tracing::debug!("put U+FFFD in place of what is not Unicode");
        text = mended.into();
        parsed = serde_json::from_slice(&text).ok();
    }
    if !parsed.as_ref().is_some_and(Role::is_sure_of) {
        // A message that really is of an unknown kind passes as it was written.
        parsed = match tidied::<Role>(&text) {
            Some(tidied) if Role::recognizes(&tidied) => Some(tidied),
            tidied => parsed.or(tidied),
        };
    }
    let Some(mut message) = parsed else {
        return unreadable::<Role>(&Outline::of(&text), REQUEST_UNREADABLE, ANSWER_UNREADABLE);
    };
    if let JsonRpcMessage::Request(received) = &mut message {
        let kept = RequestText::default();
        kept.push(text);
        received.request.extensions_mut().insert(kept);
    }
    Incoming::Deliver(message)
}

fn tidied<Role: Reader>(text: &[u8]) -> Option<RxJsonRpcMessage<Role>> {
    // `1e999` is JSON, though no float holds it. In an answer it becomes a string.
    let with_numbers_quoted = || {
        Envelope::of(text).filter(|it| matches!(it, Envelope::Response(_)))?;
        serde_json::from_str(&quote_inexact(str::from_utf8(text).ok()?)).ok()
    };
    let mut value: Value = serde_json::from_slice(text)
        .ok()
        .or_else(with_numbers_quoted)?;
    tidy::message(&mut value);
    serde_json::from_value(value).ok()
}

/// Whoever waits for this message is answered at once.
fn unreadable<Role: Reader>(
    outline: &Outline,
    if_request: &'static str,
    if_answer: &'static str,
) -> Incoming<RxJsonRpcMessage<Role>> {
    let fail = |id: RequestId| {
        warn(format_args!("failed a request: {if_answer}"));
        let error = ErrorData::internal_error(if_answer, None);
        Incoming::Deliver(JsonRpcMessage::error(error, Some(id)))
    };
    let refuse = |id| {
        warn(format_args!("refused a request: {if_request}"));
        Incoming::Refuse(id, if_request)
    };
    match Envelope::of(without_bom(outline.as_json())) {
        Some(Envelope::Response(id)) => fail(id),
        Some(Envelope::OnlyId(id)) if Role::IS_CLIENT => fail(id),
        Some(Envelope::Request(id) | Envelope::OnlyId(id)) => refuse(Some(id)),
        Some(Envelope::Notification) => {
            warn(format_args!("skipped a notification that cannot be read"));
            Incoming::Skip
        }
        Some(Envelope::Other) if !Role::IS_CLIENT => refuse(None),
        // Servers print banners and logs, and a peer that echoed a refusal would never stop.
        Some(Envelope::Other) | None => {
            tracing::debug!("skipped a line that is no MCP message");
            Incoming::Skip
        }
    }
}

/// A peer can send such messages without end.
pub(super) fn warn(what: fmt::Arguments<'_>) {
    static LIMIT: WarningLimit = WarningLimit::per_minute(30);
    match LIMIT.admit() {
        Some(suppressed) => tracing::warn!(suppressed, "{what}"),
        None => tracing::debug!("{what}"),
    }
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
