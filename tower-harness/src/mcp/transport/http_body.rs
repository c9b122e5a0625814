//! The body of a client's HTTP request, on its way to rmcp.

use std::{fmt::Display, pin::pin};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::stream;
use http::Request;
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use rmcp::RoleServer;

use super::{
    incoming::{self, Incoming},
    unicode,
};
use crate::mcp::request_text::RequestText;

/// Keeps the body's text, and mends it as a line would be. Nothing is read until rmcp asks, and
/// little more than its `limit`, which it enforces itself.
pub(in crate::mcp) fn readable<B: Body<Error: Display>>(
    mut request: Request<B>,
    limit: usize,
) -> Request<impl Body<Data = Bytes, Error = String>> {
    let kept = RequestText::default();
    request.extensions_mut().insert(kept.clone());
    request.map(|body| {
        StreamBody::new(stream::once(async move {
            let (mut body, mut text) = (pin!(body), BytesMut::new());
            while let Some(frame) = body.frame().await {
                if let Ok(data) = frame.map_err(|error| error.to_string())?.into_data() {
                    text.put(data);
                }
                if text.len() > limit {
                    return Ok(Frame::data(text.freeze()));
                }
            }
            let text = unicode::mended(&text).map_or_else(|| text.freeze(), Bytes::from);
            kept.push(text.clone());
            Ok(Frame::data(without_nulls(&text).unwrap_or(text)))
        }))
    })
}

fn without_nulls(text: &Bytes) -> Option<Bytes> {
    memchr::memmem::find(text, b"null")?;
    match incoming::parse::<RoleServer>(text.clone()) {
        Incoming::Deliver(message) => serde_json::to_vec(&message).ok().map(Bytes::from),
        Incoming::Refuse(..) | Incoming::Skip => None,
    }
}
