//! The one task that reads a connection. No user code runs on it.

use std::{convert::Infallible, pin::pin, time::Duration};

use tokio::{
    task::coop::unconstrained,
    time::{sleep, timeout},
};
use turnwire_proto::{Frame, Json, Malformed, Message, method::CANCEL_REQUEST};

use super::Connection;
use crate::{CloseReason, panics::close_on_panic, transport::FrameReader};

/// How long the peer may stay silent, or go on after a hang-up, once nothing can be written to it.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// With this much unsent, a peer that only writes must wait.
const MAX_UNSENT_BYTES: usize = 128 << 20;
/// After this many bytes, consumers get to run while the frames are still in the cache.
const YIELD_BYTES: usize = 32 << 10;

pub(crate) type Parsed = Result<Message, Malformed>;

/// What a client and an agent do differently with inbound messages.
pub(crate) trait Role: Send {
    /// Waits while the consumers are behind.
    fn may_read(&mut self) -> impl Future<Output = ()> + Send;

    /// Handles messages in their order. An error closes the connection.
    fn handle(&mut self, messages: impl Iterator<Item = Parsed>) -> Result<(), CloseReason>;
}

impl Connection {
    /// Reads until the end, and then fails the calls that are still open.
    pub async fn read(
        &self,
        mut reader: Box<dyn FrameReader>,
        role: &mut impl Role,
    ) -> CloseReason {
        reader.limit_frames(self.limits.max_frame_bytes);
        let hung_up = async {
            self.outbox.hung_up().await;
            self.outbox.finished().await;
            sleep(LAST_WORDS).await;
        };
        let mut reason = tokio::select! {
            biased;
            Err(reason) = close_on_panic(self.read_all(&mut *reader, role)) => reason,
            // A reader that never has to wait would leave the timer none of the task's budget.
            () = unconstrained(hung_up) => CloseReason::Closed,
        };
        reason = crate::internal::examine_close(reason, &mut *reader).await;
        self.fail_calls(&reason);
        reason
    }

    async fn read_all(
        &self,
        reader: &mut dyn FrameReader,
        role: &mut impl Role,
    ) -> Result<Infallible, CloseReason> {
        let mut frames: Vec<Frame> = Vec::new();
        let mut output_finished = pin!(self.outbox.finished());
        let mut output_end = None;
        loop {
            role.may_read().await;
            if self.outbox.queued_bytes() > MAX_UNSENT_BYTES {
                self.outbox.room().await;
            }
            let read = match output_end.clone() {
                Some(end) => {
                    timeout(LAST_WORDS, reader.read(&mut frames)).await.unwrap_or(Err(end))
                }
                None => tokio::select! {
                    biased;
                    read = reader.read(&mut frames) => read,
                    end = &mut output_finished => {
                        output_end = Some(end);
                        continue;
                    }
                },
            };
            let mut bytes = 0;
            let messages = frames.drain(..).map(|frame| {
                bytes += frame.len();
                Message::parse_with_depth(frame, self.limits.max_depth)
            });
            read.and(role.handle(messages))?;
            if bytes >= YIELD_BYTES {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Acts on a notification that belongs to JSON-RPC and not to a role; `false` for any other.
    pub fn handle_own_notification(&self, method: &str, params: &Json) -> bool {
        (method == CANCEL_REQUEST).then(|| self.handle_cancel_request(params)).is_some()
    }
}
