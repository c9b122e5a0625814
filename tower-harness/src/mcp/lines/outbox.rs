use std::{
    io::{self, Cursor},
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Buf;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::service::TxJsonRpcMessage;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    task::JoinHandle,
    time::timeout,
};

use super::Usual;

/// The most room that a buffer keeps while it is empty.
const KEPT: usize = 1 << 20;
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Lines on their way out. Those that wait together share a write.
pub(in crate::mcp) struct Outbox<W> {
    shared: Arc<Shared<W>>,
}

struct Shared<W> {
    queue: Mutex<Queue>,
    output: tokio::sync::Mutex<Output<W>>,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    /// How many bytes have ever been queued.
    end: u64,
}

struct Output<W> {
    /// Once it has failed it is not tried again: a line that is reported as unsent stays so.
    writer: Result<W, io::ErrorKind>,
    /// Kept here, so that a write that is dropped leaves no half of a line.
    bytes: Cursor<Vec<u8>>,
    written: u64,
}

impl<W: AsyncWrite + Send + Unpin + 'static> Outbox<W> {
    pub(super) fn new(writer: W) -> Self {
        let output = Output {
            writer: Ok(writer),
            bytes: Cursor::default(),
            written: 0,
        };
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            output: output.into(),
        });
        Self { shared }
    }

    pub(in crate::mcp) fn send_message<Role: Usual>(
        &self,
        message: TxJsonRpcMessage<Role>,
    ) -> BoxFuture<'static, io::Result<()>> {
        self.send(|queue| {
            Role::write(message, queue)?;
            queue.push(b'\n');
            Ok(())
        })
    }

    /// Queues the whole lines that `write` adds. The future sends them, and fails only if their end
    /// was not sent.
    fn send(
        &self,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> BoxFuture<'static, io::Result<()>> {
        let (shared, end) = (self.shared.clone(), self.shared.queue.lock().add(write));
        Box::pin(async move {
            let (end, mut output) = (end?, shared.output.lock().await);
            while output.written < end {
                if !output.bytes.has_remaining() {
                    let mut empty = mem::take(&mut output.bytes).into_inner();
                    empty.clear();
                    empty.shrink_to(KEPT);
                    output.bytes = Cursor::new(mem::replace(&mut shared.queue.lock().bytes, empty));
                }
                output.write().await?;
            }
            output.flush().await;
            Ok(())
        })
    }

    /// Sends what is queued, and lets go of the writer. A peer that has stopped reading is not
    /// waited for.
    pub(super) async fn close(&self) {
        let close = async {
            let _ = self.send(|_| Ok(())).await;
            self.shared.output.lock().await.writer = Err(io::ErrorKind::NotConnected);
        };
        let _ = timeout(CLOSING_TIME, close).await;
    }
}

impl Queue {
    fn add(&mut self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<u64> {
        let before = self.bytes.len();
        write(&mut self.bytes).inspect_err(|_| self.bytes.truncate(before))?;
        self.end += (self.bytes.len() - before) as u64;
        Ok(self.end)
    }
}

impl<W: AsyncWrite + Unpin> Output<W> {
    async fn write(&mut self) -> io::Result<()> {
        let writer = self.writer.as_mut().map_err(|kind| *kind)?;
        let error = match writer.write_buf(&mut self.bytes).await {
            Ok(0) => io::ErrorKind::WriteZero.into(),
            Ok(length) => {
                self.written += length as u64;
                return Ok(());
            }
            Err(error) => error,
        };
        self.writer = Err(error.kind());
        Err(error)
    }

    /// A failure here does not show that nothing was sent, so only later lines meet it.
    async fn flush(&mut self) {
        if let Ok(writer) = &mut self.writer
            && let Err(error) = writer.flush().await
        {
            self.writer = Err(error.kind());
        }
    }
}

impl<W> Clone for Outbox<W> {
    fn clone(&self) -> Self {
        let shared = self.shared.clone();
        Self { shared }
    }
}

/// The way out for rmcp's answers to lines that it cannot read, each of which it writes whole.
pub(super) struct Replies<W> {
    outbox: Outbox<W>,
    /// A task, since it may hold the output when rmcp has stopped reading.
    sending: Option<JoinHandle<io::Result<()>>>,
}

impl<W> From<Outbox<W>> for Replies<W> {
    fn from(outbox: Outbox<W>) -> Self {
        Self {
            outbox,
            sending: None,
        }
    }
}

impl<W: AsyncWrite + Send + Unpin + 'static> AsyncWrite for Replies<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        line: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.sending = Some(tokio::spawn(
            self.outbox.send(|queue| io::Write::write_all(queue, line)),
        ));
        Poll::Ready(Ok(line.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(sending) = &mut self.sending else {
            return Poll::Ready(Ok(()));
        };
        let result = ready!(Pin::new(sending).poll(cx));
        self.sending = None;
        Poll::Ready(result?)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
