//! A request, as the arguments that a person approves.

use http::{
    HeaderName,
    header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, COOKIE, HOST},
    request::Parts,
};
use serde_json::{Value, json};
use tower_classify::json::first_inexact;

use crate::Action;

pub(super) type ShowBody = dyn Fn(&Parts, &[u8]) -> Option<Value> + Send + Sync;

/// Binds `action` to the request's method, target and body.
pub(super) fn bind(action: Action, parts: &Parts, body: &[u8], show: Option<&ShowBody>) -> Action {
    let Some(gated) = &action.0 else {
        return action;
    };
    let (has_caller, has_arguments) = (
        gated.draft.caller.is_some(),
        gated.draft.arguments.is_some(),
    );
    let target = parts
        .uri
        .path_and_query()
        .map_or("", |target| target.as_str());
    let values = |name: HeaderName| -> Vec<&[u8]> {
        let values = parts.headers.get_all(name).iter();
        values.map(|value| value.as_bytes()).collect()
    };
    let host = (parts.uri.authority().map(|host| host.as_str().as_bytes()))
        .or_else(|| parts.headers.get(HOST).map(|host| host.as_bytes()));
    let mut action = action.bound_to(&(host, values(CONTENT_TYPE), values(CONTENT_ENCODING)));
    if !has_caller {
        action = action.bound_to(&(values(AUTHORIZATION), values(COOKIE)));
    }

    let decoded = show.and_then(|show| show(parts, grpc_message(parts, body).unwrap_or(body)));
    if has_arguments || decoded.is_some() {
        // What the user chose to show may leave something out.
        action = action.bound_to(&(parts.method.as_str(), target, const_hex::encode(body)));
    }
    if has_arguments {
        return action;
    }
    let (name, body) = decoded.map_or_else(|| faithful(body), |body| ("body", body));
    action.arguments(&json!({ "method": parts.method.as_str(), "target": target, name: body }))
}

/// The most readable form of the body that loses nothing, and the name that says which it is.
fn faithful(body: &[u8]) -> (&'static str, Value) {
    match (serde_json::from_slice::<Value>(body), str::from_utf8(body)) {
        // Parsing hides a repeated key and rounds a long number, and the handler may do neither.
        (Ok(json), Ok(text))
            if ink(json.to_string().as_bytes()) == ink(body) && first_inexact(text).is_none() =>
        {
            ("body", json)
        }
        (_, Ok(text)) => ("body_text", text.into()),
        _ => ("body_hex", const_hex::encode(body).into()),
    }
}

/// How often each byte occurs, white space apart. The order of keys does not change it.
fn ink(text: &[u8]) -> [usize; 256] {
    let mut counts = [0; 256];
    for byte in text.iter().filter(|byte| !byte.is_ascii_whitespace()) {
        counts[usize::from(*byte)] += 1;
    }
    counts
}

/// The message of a gRPC call, if it has exactly one and that is not compressed.
fn grpc_message<'a>(parts: &Parts, body: &'a [u8]) -> Option<&'a [u8]> {
    let content_type = parts.headers.get(CONTENT_TYPE)?.as_bytes();
    let (&[compressed, length @ ..], message) = body.split_first_chunk::<5>()?;
    let is_whole = usize::try_from(u32::from_be_bytes(length)) == Ok(message.len());
    (content_type.starts_with(b"application/grpc") && compressed == 0 && is_whole)
        .then_some(message)
}
