//! A response on its way to the client, counted against its caller until it has been written.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, combinators::BoxBody};
use tokio_util::sync::DropGuard;

use crate::mcp::{
    allowance::{Allowance, Share},
    packed,
    presence::Presence,
};

/// An HTTP server asks for the next piece only once it has written most of the last.
const PIECE_BYTES: usize = 64 << 10;

pub(super) type ResponseBody = BoxBody<Bytes, Infallible>;

/// It is dropped when its socket closes or its session ends, and its client has then left.
pub(super) struct Answer {
    messages: ResponseBody,
    /// What is left of the current message.
    rest: Bytes,
    allowance: Arc<Allowance>,
    _client: (Presence, DropGuard),
}

impl Answer {
    /// `None` if the body is one message, and the caller has no room for it.
    pub(super) async fn new(
        mut messages: ResponseBody,
        allowance: Arc<Allowance>,
        client: (Presence, DropGuard),
    ) -> Option<Self> {
        let mut rest = Bytes::new();
        if messages.size_hint().exact().is_some() {
            let Ok(whole) = std::mem::take(&mut messages).collect().await;
            rest = counted(whole.to_bytes(), &allowance)?;
        }
        Some(Self {
            messages,
            rest,
            allowance,
            _client: client,
        })
    }
}

fn counted(message: Bytes, allowance: &Allowance) -> Option<Bytes> {
    struct Counted {
        text: Bytes,
        _share: Share,
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.text
        }
    }

    let text = packed::splice(message);
    if text.len() <= PIECE_BYTES {
        return Some(text);
    }
    let _share = allowance.hold_output(text.len())?;
    Some(Bytes::from_owner(Counted { text, _share }))
}

impl Body for Answer {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        while self.rest.is_empty() {
            let Some(Ok(frame)) = ready!(Pin::new(&mut self.messages).poll_frame(cx)) else {
                return Poll::Ready(None);
            };
            let Some(message) = counted(frame.into_data().unwrap_or_default(), &self.allowance)
            else {
                tracing::debug!("ended a stream whose caller has left too much unread");
                self.messages = BoxBody::default();
                return Poll::Ready(None);
            };
            self.rest = message;
        }
        let length = self.rest.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.messages.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.messages.is_end_stream() {
            true => SizeHint::with_exact(self.rest.len() as u64),
            false => SizeHint::default(),
        }
    }
}
