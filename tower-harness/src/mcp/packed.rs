//! Carries a result's structured content as text, if it has very many values.
//!
//! Suppose that a tool returns 3 MB of small objects. As a tree they take 280 MB, and rmcp makes
//! several. So they go through the gateway and its ledger as one string, and are put back as the
//! answer is written. Only a schema, a status check or an undo has them parsed, one tree at a time.

use std::{borrow::Cow, sync::LazyLock};

use bytes::Bytes;
use memchr::memmem::Finder;
use rmcp::model::ServerResult;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::weight::{MAX_TREE_BYTES, tree_bytes};
use crate::{Code, Failure};

/// A message is packed if its tree would take more than this.
pub(super) const THRESHOLD: usize = 1 << 20;
/// The member that has the text of the object, in its place. Stored results have it.
const KEY: &str = "tower-harness/packed";
/// The same member on its way out. Nobody can guess its name, so no data is taken for it.
static OUTGOING: LazyLock<(String, Finder<'static>)> = LazyLock::new(|| {
    let mut random = [0; 16];
    let _ = getrandom::fill(&mut random);
    let key = format!("{KEY}/{:032x}", u128::from_le_bytes(random));
    let finder = Finder::new(&format!("\"{key}\":")).into_owned();
    (key, finder)
});

/// `message` with its structured content packed, if it is a successful result and that is an object.
pub(super) fn pack(message: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Response<'a> {
        #[serde(borrow)]
        result: ToolResult<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ToolResult<'a> {
        #[serde(borrow)]
        structured_content: &'a RawValue,
        is_error: Option<bool>,
    }

    let Response { result } = serde_json::from_slice(message).ok()?;
    let content = result.structured_content.get();
    if result.is_error == Some(true) || !content.starts_with('{') {
        return None;
    }
    let start = content.as_ptr().addr() - message.as_ptr().addr();
    let mut packed = [&message[..start], b"{\"", KEY.as_bytes(), b"\":"].concat();
    serde_json::to_writer(&mut packed, content).ok()?;
    packed.push(b'}');
    packed.extend_from_slice(&message[start + content.len()..]);
    Some(packed)
}

/// Whether one tree of `text` may be built, for a moment.
pub(super) fn may_parse(text: &str) -> bool {
    tree_bytes(text.as_bytes()) <= 2 * MAX_TREE_BYTES
}

/// Structured content as a tree, for whoever must look inside it.
pub(super) fn tree(content: &Value) -> Result<Cow<'_, Value>, Failure> {
    let Some(text) = content.get(KEY).and_then(Value::as_str) else {
        return Ok(Cow::Borrowed(content));
    };
    let invalid = |cause| Failure::new(Code::InvalidResult, cause).without_retries();
    if !may_parse(text) {
        return Err(invalid(
            "the result has too many values to be checked: they would take over 64 MiB",
        ));
    }
    let parsed = serde_json::from_str(text).map(Cow::Owned);
    parsed.map_err(|_| invalid(super::transport::ANSWER_UNREADABLE))
}

/// Readies a result for its client. A transport that does not [`splice`] gets the tree.
pub(super) fn release(result: &mut ServerResult, is_spliced: bool) {
    let ServerResult::CallToolResult(result) = result else {
        return;
    };
    let Some(Value::Object(content)) = &mut result.structured_content else {
        return;
    };
    // A server may have written this member itself.
    let Some(members) = content.get(KEY).and_then(Value::as_str).and_then(members) else {
        return;
    };
    if is_spliced {
        // A line's end in JSON is only ever space.
        let members = members.replace(['\n', '\r'], " ");
        content.insert(OUTGOING.0.clone(), members.into());
        content.remove(KEY);
    } else if let Ok(mut tree) = serde_json::from_str::<Map<_, _>>(&format!("{{{members}}}")) {
        content.remove(KEY);
        tree.append(content);
        *content = tree;
    }
}

/// The text between the braces, if `object` is one and has any.
fn members(object: &str) -> Option<&str> {
    let object = serde_json::from_str::<&RawValue>(object).ok()?.get();
    let members = object.strip_prefix('{')?.strip_suffix('}')?;
    (!members.trim_ascii().is_empty()).then_some(members)
}

/// Puts what was released back in the text of its message.
pub(super) fn splice(text: Bytes) -> Bytes {
    let spliced = || {
        let start = OUTGOING.1.find(&text)?;
        let rest = &text[start + OUTGOING.1.needle().len()..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
        let members = values.next()?.ok()?;
        Some(
            [
                &text[..start],
                members.as_bytes(),
                &rest[values.byte_offset()..],
            ]
            .concat(),
        )
    };
    spliced().map_or(text, Bytes::from)
}
