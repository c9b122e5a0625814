//! Writes whole lines, one after another.

use std::{future::poll_fn, io, pin::Pin, time::Duration};

use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::mcp::departure::{self, Departure};

/// Further lines wait with whoever sends them.
const MAX_QUEUED_LINES: usize = 64;
/// How long closing waits for a peer that has stopped reading.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// A task does the writing, so that a sender who leaves never leaves half of a line.
pub(super) struct LineWriter {
    /// `None` once it is closed.
    running: Option<(mpsc::Sender<QueuedLine>, AbortOnDropHandle<()>)>,
}

struct QueuedLine {
    bytes: Vec<u8>,
    departure: Departure,
    written: oneshot::Sender<io::Result<()>>,
}

impl LineWriter {
    pub(super) fn spawn(output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        let (queue, lines) = mpsc::channel(MAX_QUEUED_LINES);
        let task = AbortOnDropHandle::new(tokio::spawn(write_lines(lines, output)));
        let running = Some((queue, task));
        Self { running }
    }

    /// A broken pipe is reported only if the end of the line was not written.
    pub(super) fn send(
        &self,
        line: io::Result<Vec<u8>>,
        departure: Departure,
    ) -> impl Future<Output = io::Result<()>> + Send + use<> {
        let queue = self.running.as_ref().map(|(queue, _)| queue.clone());
        departure.clone().unless_withdrawn(async move {
            let closed = || io::Error::from(io::ErrorKind::NotConnected);
            let (written, result) = oneshot::channel();
            let line = QueuedLine {
                bytes: line?,
                departure,
                written,
            };
            let queued = queue.ok_or_else(closed)?.send(line).await;
            queued.map_err(|_| closed())?;
            result.await.map_err(|_| closed())?
        })
    }

    /// Writes what is queued, and lets go of the output.
    pub(super) async fn close(&mut self) {
        if let Some((queue, task)) = self.running.take() {
            drop(queue);
            let _ = timeout(CLOSING_TIME, task).await;
        }
    }
}

async fn write_lines(mut lines: mpsc::Receiver<QueuedLine>, mut output: impl AsyncWrite + Unpin) {
    // Nothing is written after a failure, since it could complete a line that was reported unsent.
    let mut failure: Option<io::ErrorKind> = None;
    while let Some(line) = lines.recv().await {
        if failure.is_none() {
            let Some(written) = write_line(&line, &mut output).await else {
                let _ = line.written.send(Err(departure::withdrawn()));
                continue;
            };
            failure = written.err().map(|error| error.kind());
        }
        let result = failure.map_or(Ok(()), |kind| Err(kind.into()));
        // A failed flush does not show that nothing was sent, so only later lines meet it.
        if failure.is_none() {
            failure = output.flush().await.err().map(|it| it.kind());
        }
        let _ = line.written.send(result);
    }
}

/// `None` if the line was taken back. That is possible until the output accepts its first byte,
/// which is why no buffer lies in between. A line that is begun is finished.
async fn write_line(
    line: &QueuedLine,
    output: &mut (impl AsyncWrite + Unpin),
) -> Option<io::Result<()>> {
    let begun = poll_fn(|cx| {
        let begin = || Pin::new(&mut *output).poll_write(cx, &line.bytes);
        line.departure.poll_leave(begin)
    });
    Some(match begun.await? {
        Ok(length) => output.write_all(&line.bytes[length..]).await,
        Err(error) => Err(error),
    })
}
