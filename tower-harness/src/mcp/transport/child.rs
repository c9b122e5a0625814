//! The transport to a server that is a child process.

#[cfg(unix)]
use std::os::fd::OwnedFd as Descriptor;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Descriptor;
use std::{io, sync::mpsc};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        TokioChildProcess, Transport,
        child_process::process_wrap::tokio::{CommandWrap, CommandWrapper},
    },
};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tracing::Span;

use super::{LineTransport, stderr};

/// A server's process. rmcp starts and stops it, with all that it has started in turn.
pub(in crate::mcp) struct ChildProcess {
    lines: LineTransport<ChildStdout>,
    process: TokioChildProcess,
}

impl ChildProcess {
    pub(in crate::mcp) fn spawn(command: Command, span: Span) -> io::Result<Self> {
        let (taken, pipes) = mpsc::channel();
        let mut command = CommandWrap::from(command);
        command.wrap(TakePipes(taken));
        let builder = TokioChildProcess::builder(command).stderr(stderr::relayed(span)?);
        let (process, _) = builder.spawn()?;
        let (output, input) = pipes.try_recv().map_err(io::Error::other)?;
        let lines = LineTransport::new(output, input);
        Ok(Self { lines, process })
    }
}

/// Takes the child's pipes, and leaves rmcp one that leads nowhere.
#[derive(Debug)]
struct TakePipes(mpsc::Sender<(ChildStdout, ChildStdin)>);

impl CommandWrapper for TakePipes {
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let output =
            (child.stdout).replace(ChildStdout::from_std(Descriptor::from(reader).into())?);
        let input = (child.stdin).replace(ChildStdin::from_std(Descriptor::from(writer).into())?);
        let pipes = output.zip(input).ok_or(io::ErrorKind::BrokenPipe)?;
        self.0.send(pipes).map_err(io::Error::other)
    }
}

impl Transport<RoleClient> for ChildProcess {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        Transport::<RoleClient>::send(&mut self.lines, message)
    }

    fn receive(&mut self) -> impl Future<Output = Option<ServerJsonRpcMessage>> + Send {
        Transport::<RoleClient>::receive(&mut self.lines)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.writer.close().await;
        self.process.close().await
    }
}
