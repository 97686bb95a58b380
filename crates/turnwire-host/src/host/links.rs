//! Reading links between our own parts.

use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};
use turnwire::{
    CloseReason, Transport,
    durable::wire::MAX_FRAME_BYTES,
    transport::{Frame, FrameReader},
};

use crate::unix::sockets::Connection;

/// A link's reads under its name, and last of all its close.
pub(crate) type Frames<Name> = BoxStream<'static, (Name, Result<Vec<Frame>, CloseReason>)>;

pub(crate) fn frames<Name: Copy + Send + 'static>(
    name: Name,
    reader: Box<dyn FrameReader>,
) -> Frames<Name> {
    let next = move |reader: Option<Box<dyn FrameReader>>| async move {
        let (mut reader, mut frames) = (reader?, Vec::new());
        let read = reader.read(&mut frames).await;
        let reader = read.is_ok().then_some(reader);
        Some(((name, read.map(|()| frames)), reader))
    };
    futures_util::stream::unfold(Some(reader), next).boxed()
}

/// A link on a byte stream.
pub(super) fn over((input, output): Connection) -> Transport {
    let mut link = turnwire::internal::lean_stream(input, output);
    link.reader.limit_frames(MAX_FRAME_BYTES);
    link
}

/// A link within this process.
pub(crate) fn pair() -> (Transport, Transport) {
    let (mut near, mut far) = Transport::pair();
    near.reader.limit_frames(MAX_FRAME_BYTES);
    far.reader.limit_frames(MAX_FRAME_BYTES);
    (near, far)
}

/// A transport's first frame, and the transport with that frame still unread.
pub(super) async fn peek(mut transport: Transport) -> (Option<Frame>, Transport) {
    let mut unread = Vec::new();
    transport.reader.limit_frames(MAX_FRAME_BYTES);
    _ = transport.reader.read(&mut unread).await;
    (unread.first().cloned(), put_back(unread, transport))
}

pub(super) fn put_back(unread: Vec<Frame>, transport: Transport) -> Transport {
    Transport {
        reader: Box::new(PeekedReader { unread, rest: transport.reader }),
        writer: transport.writer,
    }
}

struct PeekedReader {
    unread: Vec<Frame>,
    rest: Box<dyn FrameReader>,
}

#[async_trait]
impl FrameReader for PeekedReader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        if self.unread.is_empty() {
            return self.rest.read(frames).await;
        }
        frames.extend(std::mem::take(&mut self.unread));
        Ok(())
    }

    /// The limit was set before the first read.
    fn limit_frames(&mut self, _: usize) {}

    fn progress(&self) -> u64 {
        self.rest.progress()
    }
}
