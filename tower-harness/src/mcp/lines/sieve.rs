use std::{
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use rmcp::service::RxJsonRpcMessage;
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::io::poll_read_buf;

use super::Usual;

const READ_SIZE: usize = 64 << 10;
/// A longer line is left to rmcp, which has its own limit.
const LONGEST: usize = 1 << 20;

pub(super) type Caught<Role> = Arc<Mutex<Option<RxJsonRpcMessage<Role>>>>;

/// Lets every line through but the usual ones.
///
/// When it has caught one it is pending, with no wake-up: whoever polled it must take the message.
pub(super) struct Sieve<Role: Usual, R> {
    input: R,
    bytes: BytesMut,
    /// How many of the bytes are known to hold no line's end.
    searched: usize,
    /// How many of the bytes are to be let through.
    passing: usize,
    is_too_long: bool,
    caught: Caught<Role>,
}

impl<Role: Usual, R: AsyncRead> Sieve<Role, R> {
    pub(super) fn new(input: R) -> (Self, Caught<Role>) {
        let caught = Caught::<Role>::default();
        let sieve = Self {
            input,
            bytes: BytesMut::new(),
            searched: 0,
            passing: 0,
            is_too_long: false,
            caught: caught.clone(),
        };
        (sieve, caught)
    }
}

impl<Role: Usual, R: AsyncRead + Unpin> AsyncRead for Sieve<Role, R> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        passed: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.passing == 0 {
            let searched = mem::take(&mut this.searched);
            if let Some(end) = memchr::memchr(b'\n', &this.bytes[searched..]) {
                let line = &this.bytes[..=searched + end];
                if !mem::take(&mut this.is_too_long)
                    && let Some(message) = str::from_utf8(line).ok().and_then(Role::read)
                {
                    this.bytes.advance(line.len());
                    *this.caught.lock() = Some(message);
                    return Poll::Pending;
                }
                this.passing = line.len();
            } else if this.bytes.len() > LONGEST {
                (this.is_too_long, this.passing) = (true, this.bytes.len());
            } else {
                this.searched = this.bytes.len();
                this.bytes.reserve(READ_SIZE);
                if ready!(poll_read_buf(
                    Pin::new(&mut this.input),
                    cx,
                    &mut this.bytes
                ))? == 0
                {
                    return Poll::Ready(Ok(()));
                }
            }
        }
        let length = this.passing.min(passed.remaining());
        passed.put_slice(&this.bytes[..length]);
        this.bytes.advance(length);
        this.passing -= length;
        Poll::Ready(Ok(()))
    }
}
