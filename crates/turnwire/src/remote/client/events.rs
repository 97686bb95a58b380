//! The messages in a stream of server-sent events.

use std::{
    num::NonZeroU64,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use encoding_rs::UTF_8;
use futures_util::{StreamExt, stream::try_unfold};
use reqwest::Response;
use sse_stream::{Error, Sse, SseByteStream};
use tokio::sync::mpsc;
use turnwire_proto::FrameTooLarge;

use super::Caller;
use crate::{CloseReason, durable::wire, transport::Frame};

const MAX_EVENT_BYTES: usize = wire::MAX_FRAME_BYTES;
/// How many go on together of those that have already arrived.
const GATHERED: usize = 256;

/// Each one's id and data.
pub(super) type Events = Result<Vec<(Option<NonZeroU64>, Frame)>, CloseReason>;

/// Passes a response's messages on, until it ends.
pub(super) async fn forward(
    response: Response,
    caller: &Caller,
    bytes_read: &AtomicU64,
    receiver: &mpsc::Sender<Events>,
) -> Result<(), CloseReason> {
    let unfinished = &AtomicUsize::new(0);
    // The parser would stop at invalid UTF-8, where the standard asks for U+FFFD.
    let start = (response, UTF_8.new_decoder_without_bom_handling());
    let pieces = try_unfold(start, move |(mut response, mut decoder)| async move {
        if unfinished.load(Relaxed) > MAX_EVENT_BYTES {
            return Err(CloseReason::from(FrameTooLarge { limit: MAX_EVENT_BYTES }));
        }
        let piece = response.chunk().await.map_err(|error| caller.failure(error))?;
        let Some(piece) = piece else { return Ok(None) };
        bytes_read.fetch_add(piece.len() as u64, Relaxed);
        // Comments between events add up to nothing.
        match piece.ends_with(b"\n\n") || piece.ends_with(b"\n\r\n") {
            true => unfinished.store(0, Relaxed),
            false => _ = unfinished.fetch_add(piece.len(), Relaxed),
        }
        let room = decoder.max_utf8_buffer_length(piece.len()).expect("a piece is small");
        let mut text = String::with_capacity(room);
        _ = decoder.decode_to_string(&piece, &mut text, false);
        Ok(Some((Bytes::from(text), (response, decoder))))
    });
    let events = SseByteStream::new(pieces).inspect(|_| unfinished.store(0, Relaxed));
    let mut events = events.ready_chunks(GATHERED).boxed();
    while let Some(mut arrived) = events.next().await {
        let failure = arrived.pop_if(|last| last.is_err());
        let messages: Vec<_> = arrived.into_iter().flatten().filter_map(message).collect();
        if !messages.is_empty() {
            _ = receiver.send(Ok(messages)).await;
        }
        failure.transpose().map_err(close_reason)?;
    }
    Ok(())
}

/// An event of another type is a server's or a proxy's own.
fn message(event: Sse) -> Option<(Option<NonZeroU64>, Frame)> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    let data = event.data.filter(|_| is_message)?;
    Some((event.id.and_then(|id| id.parse().ok()), Frame::new(data)))
}

fn close_reason(error: Error) -> CloseReason {
    let own = match &error {
        Error::Body(cause) => cause.downcast_ref().cloned(),
        _ => None,
    };
    own.unwrap_or_else(|| CloseReason::Failed(format!("an event is unreadable: {error}")))
}
