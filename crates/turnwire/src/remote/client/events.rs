//! The messages in a stream of server-sent events.

use std::{
    num::NonZeroU64,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream::try_unfold};
use reqwest::Response;
use sse_stream::{Error, Sse, SseByteStream};
use tokio::sync::mpsc;
use turnwire_proto::{FrameTooLarge, Framer};

use super::Caller;
use crate::{
    CloseReason,
    transport::{Frame, HOP_ALLOWANCE},
};

const MAX_EVENT_BYTES: usize = Framer::DEFAULT_MAX_FRAME_BYTES + HOP_ALLOWANCE;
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
    let pieces = try_unfold(response, move |mut response| async move {
        if unfinished.load(Relaxed) > MAX_EVENT_BYTES {
            return Err(CloseReason::from(FrameTooLarge { limit: MAX_EVENT_BYTES }));
        }
        let piece = response.chunk().await.map_err(|error| caller.failure(error))?;
        let size = piece.as_ref().map_or(0, |piece| piece.len());
        unfinished.fetch_add(size, Relaxed);
        bytes_read.fetch_add(size as u64, Relaxed);
        Ok(piece.map(|piece| (piece, response)))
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

/// An event of another type, or without data, is a server's or a proxy's own.
fn message(event: Sse) -> Option<(Option<NonZeroU64>, Frame)> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    let data = event.data.filter(|data| is_message && !data.is_empty())?;
    Some((event.id.and_then(|id| id.parse().ok()), Frame::new(data)))
}

fn close_reason(error: Error) -> CloseReason {
    let own = match &error {
        Error::Body(cause) => cause.downcast_ref().cloned(),
        _ => None,
    };
    own.unwrap_or_else(|| CloseReason::Failed(format!("an event is unreadable: {error}")))
}
