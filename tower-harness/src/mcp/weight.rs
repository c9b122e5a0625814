//! About how much memory a message takes once it is parsed.
//!
//! A limit on bytes is not enough: the eight bytes of `{"a":0},` become about 750.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use tower_classify::json::end_of_string;

/// The most that a message's values may add to its text.
pub(super) const MAX_TREE_BYTES: usize = 32 << 20;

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
pub(super) fn tree_bytes(json: &[u8]) -> usize {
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
                at = end_of_string(json, at).unwrap_or(json.len());
                string = &json[start..at];
                STRING
            }
            _ => 0,
        });
    }
    bytes
}

/// Any of its letters may be written as an escape of six.
fn is_raw_key(quoted: &[u8]) -> bool {
    matches!(quoted.get(1), Some(b'$' | b'\\'))
        && (RAW_KEY.len() + 2..=6 * RAW_KEY.len() + 2).contains(&quoted.len())
        && serde_json::from_slice::<String>(quoted).is_ok_and(|key| key == RAW_KEY)
}

/// The length of its JSON, and the room that a tree needs for each object and each item.
pub(super) fn weight(message: &impl Serialize) -> usize {
    let mut counter = Counter(0);
    let _ = message.serialize(&mut Serializer::with_formatter(&mut counter, Padded));
    counter.0
}

struct Counter(usize);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Padded;

impl Formatter for Padded {
    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(&[0; OBJECT])
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, writer: &mut W, _: bool) -> io::Result<()> {
        writer.write_all(&[0; STRING + ITEM])
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, writer: &mut W, _: bool) -> io::Result<()> {
        writer.write_all(&[0; ITEM])
    }
}
