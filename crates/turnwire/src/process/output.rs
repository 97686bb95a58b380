use std::{
    io,
    pin::Pin,
    process::ExitStatus,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    io::{AsyncRead, AsyncReadExt, ReadBuf, Take},
    sync::SetOnce,
};

use crate::unix::{self, PipeReceiver};

/// What a process writes to a pipe. It ends with the process, even while a child that it left
/// behind holds the pipe open.
pub(crate) struct Output {
    pipe: Take<PipeReceiver>,
    exit: Arc<SetOnce<ExitStatus>>,
    /// `None` once the exit has been noticed.
    exited: Option<BoxFuture<'static, ()>>,
}

impl Output {
    pub fn new(pipe: io::PipeReader, exit: &Arc<SetOnce<ExitStatus>>) -> io::Result<Self> {
        let pipe = unix::receiver_of(pipe)?.take(u64::MAX);
        let awaited = exit.clone();
        let exited = Some(async move { _ = awaited.wait().await }.boxed());
        Ok(Self { pipe, exit: exit.clone(), exited })
    }
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            if self.exited.is_some() && self.exit.initialized() {
                // All that the process wrote is in the pipe by now.
                let unread = unix::unread_bytes(self.pipe.get_ref())?;
                self.pipe.set_limit(unread);
                self.exited = None;
            }
            let read = Pin::new(&mut self.pipe).poll_read(context, buffer);
            match &mut self.exited {
                Some(exited) if read.is_pending() => ready!(exited.poll_unpin(context)),
                _ => return read,
            }
        }
    }
}
