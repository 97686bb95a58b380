//! This process's standard input and output, in a form that the runtime can poll.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use rustix::{
    fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat},
    net::{Shutdown, shutdown},
    stdio::dup2_stdout,
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{PipeReceiver, PipeSender, widen_pipe};

/// Each stream is `None` if it cannot be polled, as a file or a terminal cannot.
pub(crate) struct StandardStreams {
    pub input: Option<Polled<PipeReceiver>>,
    pub output: Option<Polled<PipeSender>>,
}

impl StandardStreams {
    pub fn open() -> io::Result<Self> {
        let input_mode = NonBlocking::set(io::stdin())?;
        // One socket may be both, and then has one mode for as long as either half is in use.
        let output_mode = match &input_mode {
            Some(mode) if mode.is_socket && is_same_file(io::stdin(), io::stdout()) => {
                Some(mode.clone())
            }
            _ => NonBlocking::set(io::stdout())?,
        };
        let mut streams = Self { input: None, output: None };
        if let Some(mode) = input_mode {
            let pipe = PipeReceiver::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
            streams.input = Some(Polled { pipe, mode });
        }
        if let Some(mode) = output_mode {
            widen_pipe(&mode.descriptor);
            let pipe = PipeSender::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
            streams.output = Some(Polled { pipe, mode });
        }
        Ok(streams)
    }
}

/// Keeps a descriptor non-blocking. Other processes may share it, so its mode is put back afterwards.
struct NonBlocking {
    descriptor: OwnedFd,
    original: OFlags,
    is_socket: bool,
}

impl NonBlocking {
    fn set(stream: impl AsFd) -> io::Result<Option<Arc<Self>>> {
        let descriptor = stream.as_fd();
        let kind = FileType::from_raw_mode(fstat(descriptor)?.st_mode);
        let can_poll = matches!(kind, FileType::Fifo | FileType::Socket);
        // After `2>&1`, a non-blocking standard output would make `eprintln!` fail.
        if !can_poll || is_same_file(descriptor, io::stderr()) {
            return Ok(None);
        }
        let (original, is_socket) = (fcntl_getfl(descriptor)?, kind == FileType::Socket);
        let mode = Self { descriptor: descriptor.try_clone_to_owned()?, original, is_socket };
        fcntl_setfl(descriptor, original | OFlags::NONBLOCK)?;
        Ok(Some(Arc::new(mode)))
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        _ = fcntl_setfl(&self.descriptor, self.original);
    }
}

fn is_same_file(one: impl AsFd, other: impl AsFd) -> bool {
    let (Ok(one), Ok(other)) = (fstat(one), fstat(other)) else { return false };
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// A standard stream, which stays non-blocking for as long as this lives.
pub(crate) struct Polled<T> {
    pipe: T,
    mode: Arc<NonBlocking>,
}

impl AsyncRead for Polled<PipeReceiver> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_read(context, buffer)
    }
}

impl AsyncWrite for Polled<PipeSender> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Dropping our copy of the descriptor would not do, as standard output itself stays open.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.mode.is_socket {
            shutdown(&self.pipe, Shutdown::Write)?;
        } else {
            dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        }
        Poll::Ready(Ok(()))
    }
}
