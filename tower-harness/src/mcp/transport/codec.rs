//! Splits bytes into lines, and never holds more of one than the limit.

use std::io;

use bytes::{Buf, BytesMut};
use serde::Serialize;
use tokio_util::codec::Decoder;

use super::{MAX_MESSAGE_BYTES, envelope::Outline};
use crate::mcp::packed;

/// After a longer line the buffer is replaced, so that one large message does not keep its memory.
const MAX_IDLE_BYTES: usize = 1 << 20;

pub(super) enum Line {
    Whole(BytesMut),
    TooLong(Outline),
}

#[derive(Default)]
pub(super) struct LineCodec {
    /// How many bytes of the buffer are known to hold no line's end.
    searched: usize,
    /// What is kept of a line that has passed the limit, until it ends.
    too_long: Option<Outline>,
}

impl Decoder for LineCodec {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let end = memchr::memchr(b'\n', &buffer[self.searched..]);
        let length = end.map_or(buffer.len(), |end| self.searched + end + 1);
        let line = if self.too_long.is_some() || length > MAX_MESSAGE_BYTES {
            let outline = self.too_long.get_or_insert_default();
            outline.extend(&buffer[..length]);
            buffer.advance(length);
            self.too_long.take_if(|_| end.is_some()).map(Line::TooLong)
        } else if end.is_some() {
            Some(Line::Whole(buffer.split_to(length)))
        } else {
            self.searched = length;
            return Ok(None);
        };
        self.searched = 0;
        if length > MAX_IDLE_BYTES {
            let mut smaller = BytesMut::with_capacity(super::READ_SIZE);
            smaller.extend_from_slice(buffer);
            *buffer = smaller;
        }
        Ok(line)
    }

    /// A line with no end was cut off, and is no message.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        self.decode(buffer)
    }
}

pub(super) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(packed::splice(line.into()).into())
}
