//! Streamable HTTP opens with `initialize`, whose response says which kind of server this is.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use reqwest::{Method, header};
use tokio::sync::oneshot;
use turnwire_proto::{Framer, ReassemblyLimits};

use super::{
    Caller,
    link::{HttpConnection, Plain},
};
use crate::{
    CloseReason, Transport,
    remote::http::{CONNECTION_HEADER, JSON, SEQUENCE_HEADER},
    transport::{Batch, Frame, FrameReader, FrameWriter, Sequenced, async_trait},
};

const MAX_GREETING_BYTES: usize = 16 << 20;

/// The response to `initialize`, and what follows it.
type Opened = Result<(Frame, Option<Box<dyn FrameReader>>), CloseReason>;

pub(super) fn transport(caller: Caller) -> Transport {
    let ((sender, opened), bytes_read) = (oneshot::channel(), Arc::new(AtomicU64::new(0)));
    let reader = Reader {
        state: Reading::Unopened(opened),
        limit: Framer::DEFAULT_MAX_FRAME_BYTES,
        bytes_read: bytes_read.clone(),
    };
    Transport::new(reader, Writer { unopened: Some((caller, sender, bytes_read)), open: None })
}

async fn open(
    caller: Caller,
    initialize: Frame,
    bytes_read: Arc<AtomicU64>,
) -> Result<(Frame, Option<Transport>), CloseReason> {
    let post = caller
        .request(Method::POST)
        .header(header::CONTENT_TYPE, JSON)
        .header(SEQUENCE_HEADER, "1");
    let mut response = caller.send(post.body(initialize.into_bytes())).await?;
    let mut greeting = Vec::new();
    while let Some(bytes) = response.chunk().await.map_err(|error| caller.failure(error))? {
        greeting.extend(bytes);
        if greeting.len() > MAX_GREETING_BYTES {
            return Err(CloseReason::Failed(
                "the response to `initialize` is larger than 16 MiB".into(),
            ));
        }
    }
    // A server that refuses `initialize` opens no connection.
    let Some(id) = response.headers().get(CONNECTION_HEADER) else {
        return Ok((Frame::new(greeting), None));
    };
    let link = HttpConnection::open(caller, id.clone(), bytes_read).await?;
    let transport = if response.headers().contains_key(SEQUENCE_HEADER) {
        // Wide enough that a stream of small updates does not wait for each round trip.
        let max_buffered_frames = NonZeroUsize::new(16_384).expect("it is not zero");
        Sequenced::new(link)
            .limits(ReassemblyLimits { max_buffered_frames, ..Default::default() })
            .start()
    } else {
        Transport::new(
            Plain { link: link.clone(), limit: Framer::DEFAULT_MAX_FRAME_BYTES, end: None },
            link,
        )
    };
    Ok((Frame::new(greeting), Some(transport)))
}

struct Reader {
    state: Reading,
    limit: usize,
    bytes_read: Arc<AtomicU64>,
}

enum Reading {
    Unopened(oneshot::Receiver<Opened>),
    Open(Box<dyn FrameReader>),
    Closed(CloseReason),
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let opened = match &mut self.state {
            Reading::Open(reader) => return reader.read(frames).await,
            Reading::Closed(reason) => return Err(reason.clone()),
            Reading::Unopened(opened) => opened.await.unwrap_or(Err(CloseReason::Closed)),
        };
        let (greeting, reader) =
            opened.inspect_err(|reason| self.state = Reading::Closed(reason.clone()))?;
        self.state = reader.map_or(Reading::Closed(CloseReason::PeerClosed), |mut reader| {
            reader.limit_frames(self.limit);
            Reading::Open(reader)
        });
        frames.push(greeting);
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.limit = max_frame_bytes;
    }

    fn progress(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }
}

struct Writer {
    unopened: Option<(Caller, oneshot::Sender<Opened>, Arc<AtomicU64>)>,
    open: Option<Box<dyn FrameWriter>>,
}

#[async_trait]
impl FrameWriter for Writer {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let Some((caller, reader, bytes_read)) = self.unopened.take_if(|_| !batch.is_empty())
        else {
            return self.open.as_mut().ok_or(CloseReason::Closed)?.write(batch).await;
        };
        let mut frames = batch.frames();
        let opened = open(caller, frames.next().expect("the batch is not empty"), bytes_read).await;
        let failure = opened.as_ref().err().cloned();
        _ = reader.send(opened.map(|(greeting, transport)| {
            let (reader, writer) = transport.map(|it| (it.reader, it.writer)).unzip();
            self.open = writer;
            (greeting, reader)
        }));
        self.open
            .as_mut()
            .ok_or(failure.unwrap_or(CloseReason::PeerClosed))?
            .write(&frames.collect())
            .await
    }

    async fn close(&mut self) {
        self.unopened = None;
        if let Some(mut writer) = self.open.take() {
            writer.close().await;
        }
    }
}
