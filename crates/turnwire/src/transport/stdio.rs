//! This process's standard input and output.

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
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::unix::pipe,
};

use super::{
    FrameReader, FrameWriter, Transport,
    stream::{StreamReader, StreamWriter, widen_pipe},
};

impl Transport {
    /// This process's standard input and output. Print nothing else to standard output.
    ///
    /// Pipes and sockets are non-blocking until the transport is dropped, which is several times
    /// faster than going through a thread, as files and terminals must. Closing the writer ends
    /// such an output for good, so that the peer need not wait for this process to exit.
    pub fn stdio() -> io::Result<Self> {
        let input = NonBlocking::set(io::stdin())?;
        // One socket may be both, and then has one mode for as long as either half is in use.
        let output = match &input {
            Some(mode) if mode.is_socket && is_same_file(io::stdin(), io::stdout()) => {
                Some(mode.clone())
            }
            _ => NonBlocking::set(io::stdout())?,
        };
        let reader: Box<dyn FrameReader> = match input {
            Some(mode) => {
                let pipe = pipe::Receiver::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
                Box::new(StreamReader::new(Held { pipe, mode }))
            }
            None => Box::new(StreamReader::new(tokio::io::stdin())),
        };
        let writer: Box<dyn FrameWriter> = match output {
            Some(mode) => {
                widen_pipe(&mode.descriptor);
                let pipe = pipe::Sender::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
                Box::new(StreamWriter::new(Held { pipe, mode }))
            }
            None => Box::new(StreamWriter::new(tokio::io::stdout())),
        };
        Ok(Self { reader, writer })
    }
}

/// Other processes may share the descriptor, so its mode is put back afterwards.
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

struct Held<T> {
    pipe: T,
    mode: Arc<NonBlocking>,
}

impl AsyncRead for Held<pipe::Receiver> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_read(context, buffer)
    }
}

impl AsyncWrite for Held<pipe::Sender> {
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
