//! Pipes that the runtime can poll.

use std::{io, os::fd::AsFd};

pub(crate) use tokio::net::unix::pipe::{Receiver as PipeReceiver, Sender as PipeSender};

pub(crate) fn receiver_of(pipe: io::PipeReader) -> io::Result<PipeReceiver> {
    PipeReceiver::from_owned_fd(pipe.into())
}

pub(crate) fn sender_of(pipe: io::PipeWriter) -> io::Result<PipeSender> {
    PipeSender::from_owned_fd(pipe.into())
}

/// How many bytes are waiting in the pipe.
pub(crate) fn unread_bytes(pipe: &PipeReceiver) -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(pipe)?)
}

/// Asks for a pipe of 1 MiB, which takes fewer trips through the kernel. A refusal costs only speed.
pub fn widen_pipe(pipe: impl AsFd) {
    // Only Linux lets a program choose the size.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
    drop(pipe);
}
