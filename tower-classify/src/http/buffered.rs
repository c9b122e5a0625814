use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

/// Is shown each part of a [`Buffered`] body as its reader gets it.
pub(crate) trait Watch: Send + Sync {
    fn on_data(&mut self) {}

    fn on_trailers(&mut self, trailers: &mut HeaderMap);

    /// The body has failed, or has no more.
    fn on_end(&mut self) {}
}

pin_project! {
    /// A body whose start may have been read ahead. It yields all that the original would have.
    pub struct Buffered<B: Body> {
        ahead: Bytes,
        // What ended the original, if that was read too.
        last: Option<Result<Box<HeaderMap>, B::Error>>,
        #[pin]
        rest: Option<B>,
        watch: Option<Box<dyn Watch>>,
    }
}

impl<B: Body<Data = Bytes>> Buffered<B> {
    /// Wraps a body, and reads nothing yet.
    pub fn new(body: B) -> Self {
        Self {
            ahead: Bytes::new(),
            last: None,
            rest: Some(body),
            watch: None,
        }
    }

    #[cfg(feature = "grpc")]
    pub(crate) fn watch(&mut self, watch: impl Watch + 'static) {
        self.watch = Some(Box::new(watch));
    }

    /// Reads ahead until the body ends or fails, or more than `limit` bytes are held.
    #[doc(hidden)]
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()>
    where
        B: Unpin,
    {
        while self.ahead.len() <= limit
            && let Some(rest) = &mut self.rest
        {
            let frame = ready!(Pin::new(rest).poll_frame(cx));
            self.last = match frame.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => {
                    self.hold(chunk);
                    continue;
                }
                Some(Ok(Err(frame))) => frame.into_trailers().ok().map(Box::new).map(Ok),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            };
            self.rest = None;
        }
        Poll::Ready(())
    }

    fn hold(&mut self, chunk: Bytes) {
        if self.ahead.is_empty() {
            self.ahead = chunk;
        } else {
            let mut all = BytesMut::from(mem::take(&mut self.ahead));
            all.extend_from_slice(&chunk);
            self.ahead = all.freeze();
        }
    }

    /// The bytes that were read ahead.
    pub fn bytes(&self) -> &Bytes {
        &self.ahead
    }

    /// The trailers, if they were read ahead.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.last.as_ref()?.as_deref().ok()
    }

    /// Whether reading ahead met an error.
    #[doc(hidden)]
    pub fn has_failed(&self) -> bool {
        matches!(self.last, Some(Err(_)))
    }

    /// Whether all of the body was read ahead, without an error.
    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        self.rest.is_none() && !self.has_failed()
    }

    /// A body of these bytes and trailers.
    #[doc(hidden)]
    pub fn whole(bytes: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self {
            ahead: bytes,
            last: trailers.map(Box::new).map(Ok),
            rest: None,
            watch: None,
        }
    }
}

impl<B: Body<Data = Bytes>> Default for Buffered<B> {
    fn default() -> Self {
        Self::whole(Bytes::new(), None)
    }
}

impl<B: Body<Data = Bytes>> Body for Buffered<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let mut frame = match this.rest.as_pin_mut() {
            _ if !this.ahead.is_empty() => Some(Ok(Frame::data(mem::take(this.ahead)))),
            Some(rest) => ready!(rest.poll_frame(cx)),
            None => (this.last.take()).map(|last| last.map(|trailers| Frame::trailers(*trailers))),
        };
        if let Some(watch) = this.watch {
            match &mut frame {
                Some(Ok(frame)) if frame.data_ref().is_some_and(Bytes::is_empty) => {}
                Some(Ok(frame)) => match frame.trailers_mut() {
                    Some(trailers) => watch.on_trailers(trailers),
                    None => watch.on_data(),
                },
                Some(Err(_)) | None => watch.on_end(),
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty()
            && self.last.is_none()
            && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.ahead.len() as u64;
        let rest = match (&self.rest, &self.last) {
            (Some(rest), _) => rest.size_hint(),
            (None, None) => SizeHint::with_exact(0),
            // A stated length would pass a broken body off as whole, and HTTP/1 would drop trailers.
            (None, Some(_)) => SizeHint::new(),
        };
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}

impl<B: Body> fmt::Debug for Buffered<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffered").finish_non_exhaustive()
    }
}
