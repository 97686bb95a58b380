//! Newline-delimited frames on a byte stream.

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use turnwire_proto::Framer;

use super::{
    Batch, CloseReason, Frame, FrameReader, FrameWriter, Transport, async_trait, share::Share,
};

impl Transport {
    /// Newline-delimited frames on any byte stream, such as the halves of a socket.
    pub fn stream(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self::new(StreamReader::new(input), StreamWriter::new(output))
    }
}

/// Like [`Transport::stream`], for a program that may have a thousand of them. The more of them are
/// busy, the less each reads at a time, and a crowd takes turns.
pub fn lean_stream(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Transport {
    let reader = StreamReader { share: Some(Share::new()), ..StreamReader::new(input) };
    Transport::new(reader, StreamWriter::new(output))
}

pub(super) struct StreamReader<R> {
    input: R,
    framer: Framer,
    end: Option<CloseReason>,
    bytes_read: u64,
    share: Option<Share>,
}

impl<R> StreamReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, framer: Framer::default(), end: None, bytes_read: 0, share: None }
    }
}

#[async_trait]
impl<R: AsyncRead + Send + Unpin + 'static> FrameReader for StreamReader<R> {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let before = frames.len();
        while frames.len() == before {
            if let Some(reason) = &self.end {
                return Err(reason.clone());
            }
            if let Some(share) = &mut self.share {
                self.framer.set_largest_read(share.next_read().await);
            }
            let mut room = self.framer.room();
            let offered = room.chunk_mut().len();
            let read = self.input.read_buf(&mut room).await;
            drop(room);
            if let Some(share) = &mut self.share {
                share.set_busy(read.as_ref().is_ok_and(|size| *size == offered));
            }
            match read {
                Ok(0) => {
                    self.framer.finish();
                    self.end = Some(CloseReason::PeerClosed);
                }
                Ok(size) => self.bytes_read += size as u64,
                Err(error) => self.end = Some(error.into()),
            }
            while let Some(frame) = self.framer.next_frame().unwrap_or_else(|too_large| {
                self.end = Some(too_large.into());
                None
            }) {
                frames.push(frame);
            }
        }
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.framer.set_max_frame_bytes(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.bytes_read
    }
}

/// `None` after the close: a pipe ends only when it is dropped.
pub(super) struct StreamWriter<W>(Option<W>);

impl<W> StreamWriter<W> {
    pub fn new(output: W) -> Self {
        Self(Some(output))
    }
}

#[async_trait]
impl<W: AsyncWrite + Send + Unpin + 'static> FrameWriter for StreamWriter<W> {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let output = self.0.as_mut().ok_or(CloseReason::Closed)?;
        output.write_all(batch.as_bytes()).await?;
        Ok(output.flush().await?)
    }

    async fn close(&mut self) {
        if let Some(mut output) = self.0.take() {
            _ = output.shutdown().await;
        }
    }
}
