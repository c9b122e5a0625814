//! The body of a client's HTTP request, on its way to rmcp.

use std::{pin::pin, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use http::Extensions;
use http_body::Body;
use http_body_util::BodyExt;
use rmcp::{RoleServer, model::RequestId};
use tokio::time::timeout;

use super::{
    envelope::{Envelope, Outline},
    incoming::{self, Incoming},
    unicode,
};
use crate::mcp::{
    allowance::{Admission, Overload},
    request_text::RequestText,
    weight::{MAX_TREE_BYTES, tree_bytes},
};

const BODY_TIME: Duration = Duration::from_secs(30);

/// Why a body is not passed on.
pub(in crate::mcp) enum BodyFault {
    /// It took too long, or broke off.
    Incomplete,
    TooLong,
    TooManyValues(Option<RequestId>),
    Overload(Overload),
}

/// Reads a body and mends it as a line would be. Its text is kept among the `extensions`.
pub(in crate::mcp) async fn read_body(
    body: impl Body,
    limit: usize,
    admission: &mut Admission,
    extensions: &mut Extensions,
) -> Result<Bytes, BodyFault> {
    let text = timeout(BODY_TIME, collect(body, limit, admission)).await;
    let text = text.unwrap_or(Err(BodyFault::Incomplete))?;
    let text = Bytes::from(unicode::mended(&text).unwrap_or(text));
    let tree = tree_bytes(&text);
    if tree > MAX_TREE_BYTES {
        return Err(BodyFault::TooManyValues(request_id(&text)));
    }
    (admission.weigh(text.len() + tree)).map_err(BodyFault::Overload)?;
    let kept = RequestText::default();
    kept.push(text.clone());
    extensions.insert(kept);
    Ok(without_nulls(&text).unwrap_or(text))
}

/// The id of `text`, if it is a request.
pub(in crate::mcp) fn request_id(text: &[u8]) -> Option<RequestId> {
    match Envelope::of(Outline::of(text).as_json())? {
        Envelope::Request(id) => Some(id),
        _ => None,
    }
}

/// What is refused is still read to its end, since few clients read an answer while they write.
async fn collect(
    body: impl Body,
    limit: usize,
    admission: &mut Admission,
) -> Result<Vec<u8>, BodyFault> {
    let mut text = match body.size_hint().lower() > limit as u64 {
        true => Err(BodyFault::TooLong),
        false => Ok(Vec::new()),
    };
    let mut body = pin!(body);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| BodyFault::Incomplete)?;
        let (Ok(data), Ok(kept)) = (frame.into_data(), &mut text) else {
            continue;
        };
        let length = kept.len() + data.remaining();
        if length > limit {
            text = Err(BodyFault::TooLong);
        } else if let Err(overload) = admission.weigh(length) {
            text = Err(BodyFault::Overload(overload));
        } else {
            kept.put(data);
        }
    }
    text
}

fn without_nulls(text: &Bytes) -> Option<Bytes> {
    memchr::memmem::find(text, b"null")?;
    match incoming::parse::<RoleServer>(text.clone()) {
        Incoming::Deliver(message) => serde_json::to_vec(&message).ok().map(Bytes::from),
        Incoming::Refuse(..) | Incoming::Skip => None,
    }
}
