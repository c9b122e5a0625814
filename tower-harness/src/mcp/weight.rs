//! About how much memory a message takes once it is parsed.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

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
        writer.write_all(&[0; 512])
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, writer: &mut W, _: bool) -> io::Result<()> {
        writer.write_all(&[0; 64])
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, writer: &mut W, _: bool) -> io::Result<()> {
        writer.write_all(&[0; 32])
    }
}
