//! A restricted client's WebSocket, whose unfinished messages count like the bodies of posts.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::Role;

use super::share::Share;
use crate::{
    CloseReason, Transport,
    remote::websocket,
    transport::{Frame, FrameReader, async_trait},
};

/// A transport that fails once `received` cannot grow by the bytes that arrive.
pub(super) async fn transport(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    max_frame_bytes: usize,
    received: Share,
) -> Transport {
    let received = Arc::new(Mutex::new(received));
    let (input, output) = tokio::io::split(socket);
    let socket = tokio::io::join(Input { input, received: received.clone() }, output);
    let Transport { reader, writer } =
        websocket::transport(socket, Role::Server, max_frame_bytes).await;
    Transport { reader: Box::new(Reader { reader, received, has_delivered: false }), writer }
}

struct Input<R> {
    input: R,
    received: Arc<Mutex<Share>>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Input<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.input).poll_read(context, buffer))?;
        if self.received.lock().grow(buffer.filled().len() - before).is_err() {
            buffer.set_filled(before);
            return Poll::Ready(Err(io::Error::other("the server holds as much as it can")));
        }
        Poll::Ready(Ok(()))
    }
}

struct Reader {
    reader: Box<dyn FrameReader>,
    received: Arc<Mutex<Share>>,
    has_delivered: bool,
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        // The service may hold on to a message until it asks for the next.
        if std::mem::take(&mut self.has_delivered) {
            self.received.lock().clear();
        }
        self.reader.read(frames).await?;
        self.has_delivered = true;
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.reader.limit_frames(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.reader.progress()
    }
}
