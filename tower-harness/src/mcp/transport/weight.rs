//! Says how much memory a JSON text would take once it is parsed, without parsing it.
//!
//! A limit on bytes is not enough: the eight bytes of `{"a":0},` become about 750.

/// The most that a message's values may add to its text.
pub(in crate::mcp) const MAX_TREE_BYTES: usize = 32 << 20;

/// The first node of a `BTreeMap` has room for eleven members.
const OBJECT: usize = 640;
const ARRAY: usize = 128;
/// A `Value`, in a vector or a node that is partly empty.
const ITEM: usize = 48;
/// The least that the allocator hands out.
const STRING: usize = 32;
/// serde_json parses the string under this key as JSON, so that its values cannot be counted here.
const RAW_KEY: &str = "$serde_json::private::RawValue";

/// About what the values of `json` would take as a `serde_json::Value`, beyond the text itself.
pub(in crate::mcp) fn tree_bytes(json: &[u8]) -> usize {
    let (mut bytes, mut at, mut string) = (0_usize, 0, &json[..0]);
    while let Some(&byte) = json.get(at) {
        at += 1;
        bytes = bytes.saturating_add(match byte {
            b'{' => OBJECT,
            b'[' => ARRAY,
            b':' if is_raw_key(string) => json.len().saturating_mul(OBJECT / 4),
            b',' | b':' => ITEM,
            b'"' => {
                let start = at - 1;
                at = end_of_string(json, at);
                string = &json[start..at];
                STRING
            }
            _ => 0,
        });
    }
    bytes
}

/// The text and its tree together.
pub(in crate::mcp) fn weight(json: &[u8]) -> usize {
    tree_bytes(json).saturating_add(json.len())
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(skipped) = (json.get(at..)).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += skipped;
        if json[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    json.len()
}

/// Any of its letters may be written as an escape of six.
fn is_raw_key(quoted: &[u8]) -> bool {
    matches!(quoted.get(1), Some(b'$' | b'\\'))
        && (RAW_KEY.len() + 2..=6 * RAW_KEY.len() + 2).contains(&quoted.len())
        && serde_json::from_slice::<String>(quoted).is_ok_and(|key| key == RAW_KEY)
}
