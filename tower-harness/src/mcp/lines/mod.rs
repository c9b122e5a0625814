//! MCP as lines of JSON, with a short cut for tool calls.
//!
//! rmcp finds a message's type by trying each in turn, which takes longer than all that the harness
//! does with a call. So calls and their results are read here, and every other line by rmcp.

mod child;
mod outbox;
mod sieve;
mod usual;

use std::{future::poll_fn, io, pin::pin, task::Poll};

use rmcp::{
    RoleServer,
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport, stdio_pipes},
};
use tokio::io::{AsyncRead, AsyncWrite};

pub(super) use self::{child::ChildProcess, outbox::Outbox};
use self::{
    outbox::Replies,
    sieve::{Caught, Sieve},
    usual::Usual,
};

/// Serves on standard input and output. It is rmcp's `stdio_pipes`, but faster for tool calls.
pub fn stdio() -> impl Transport<RoleServer, Error = io::Error> + 'static {
    let (input, output) = stdio_pipes();
    Lines::new(input, output)
}

struct Lines<Role: Usual, R: AsyncRead + Unpin, W: AsyncWrite + Send + Unpin + 'static> {
    rest: AsyncRwTransport<Role, Sieve<Role, R>, Replies<W>>,
    caught: Caught<Role>,
    outbox: Outbox<W>,
}

impl<Role: Usual, R, W> Lines<Role, R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    fn new(input: R, output: W) -> Self {
        let (sieve, caught) = Sieve::new(input);
        let outbox = Outbox::new(output);
        let rest = AsyncRwTransport::new(sieve, outbox.clone().into());
        Self {
            rest,
            caught,
            outbox,
        }
    }
}

impl<Role: Usual, R, W> Transport<Role> for Lines<Role, R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<Role>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.outbox.send_message::<Role>(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<Role>> {
        // rmcp reads only when it has handed over every earlier line, so the order is kept.
        let mut other = pin!(self.rest.receive());
        poll_fn(|cx| match other.as_mut().poll(cx) {
            Poll::Pending => {
                (self.caught.lock().take()).map_or(Poll::Pending, |it| Some(it).into())
            }
            ready => ready,
        })
        .await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.rest.close().await?;
        self.outbox.close().await;
        Ok(())
    }
}
