//! This process's standard input and output.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll},
};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::unix::pipe,
};

use super::{
    FrameReader, FrameWriter, Transport,
    stream::{StreamReader, StreamWriter, widen},
};

impl Transport {
    /// This process's standard input and output. Print nothing else to standard output.
    ///
    /// Pipes and sockets are non-blocking until the transport is dropped, which is several times
    /// faster than going through a thread, as files and terminals must.
    pub fn stdio() -> io::Result<Self> {
        let (input, output) = (NonBlocking::set(io::stdin())?, NonBlocking::set(io::stdout())?);
        let reader: Box<dyn FrameReader> = match input {
            Some(mode) => {
                let pipe = pipe::Receiver::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
                Box::new(StreamReader::new(Held { pipe, _mode: mode }))
            }
            None => Box::new(StreamReader::new(tokio::io::stdin())),
        };
        let writer: Box<dyn FrameWriter> = match output {
            Some(mode) => {
                widen(&mode.descriptor);
                let pipe = pipe::Sender::from_owned_fd_unchecked(mode.descriptor.try_clone()?)?;
                Box::new(StreamWriter::new(Held { pipe, _mode: mode }))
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
}

impl NonBlocking {
    fn set(stream: impl AsFd) -> io::Result<Option<Self>> {
        let descriptor: BorrowedFd = stream.as_fd();
        let (stat, errors) = (fstat(descriptor)?, fstat(io::stderr()));
        let can_poll =
            matches!(FileType::from_raw_mode(stat.st_mode), FileType::Fifo | FileType::Socket);
        // After `2>&1`, a non-blocking standard output would make `eprintln!` fail.
        let is_stderr_too =
            errors.is_ok_and(|errors| (errors.st_dev, errors.st_ino) == (stat.st_dev, stat.st_ino));
        if !can_poll || is_stderr_too {
            return Ok(None);
        }
        let original = fcntl_getfl(descriptor)?;
        let mode = Self { descriptor: descriptor.try_clone_to_owned()?, original };
        fcntl_setfl(descriptor, original | OFlags::NONBLOCK)?;
        Ok(Some(mode))
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        // One socket may be both input and output, and the other half may still be in use.
        let is_pipe = fstat(&self.descriptor)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo);
        if is_pipe {
            _ = fcntl_setfl(&self.descriptor, self.original);
        }
    }
}

struct Held<T> {
    pipe: T,
    _mode: NonBlocking,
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

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
