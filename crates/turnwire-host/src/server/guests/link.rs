//! A guest's link to a keeper, which serves one journal and shows no agent's arguments.
//!
//! A keeper knows a session only by its id, and the link may outlive the session. When the id comes
//! to mean another journal the link closes, and the guest's next link is judged afresh.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;
use turnwire::{
    CloseReason, Transport,
    durable::wire,
    proto::Message,
    transport::{Batch, Frame, FrameReader, FrameWriter},
};

use super::{origin::SessionOrigin, redaction::Redaction};
use crate::host::Sessions;

/// Guards a link whose session has this origin. With `recheck_in`, nothing is sent to the keeper
/// before the session has been looked up there again.
pub(super) fn guard(
    keeper: Transport,
    origin: SessionOrigin,
    recheck_in: Option<Arc<dyn Sessions>>,
    place: OwnedSemaphorePermit,
) -> Transport {
    let reader = FromKeeper {
        keeper: keeper.reader,
        journal: origin.journal.clone(),
        redaction: Redaction::of(&origin.agent),
        unchecked: Vec::new(),
        is_replaced: false,
        _place: place,
    };
    Transport::new(reader, ToKeeper { keeper: keeper.writer, origin, recheck_in })
}

fn replaced() -> CloseReason {
    CloseReason::Failed("the link's session is gone".into())
}

struct ToKeeper {
    keeper: Box<dyn FrameWriter>,
    origin: SessionOrigin,
    recheck_in: Option<Arc<dyn Sessions>>,
}

#[async_trait]
impl FrameWriter for ToKeeper {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        if let Some(sessions) = &self.recheck_in {
            let now = SessionOrigin::look_up(&**sessions, &self.origin.session).await;
            if !now.is_ok_and(|now| now.journal == self.origin.journal) {
                return Err(replaced());
            }
        }
        self.keeper.write(batch).await
    }

    async fn close(&mut self) {
        self.keeper.close().await;
    }
}

struct FromKeeper {
    keeper: Box<dyn FrameReader>,
    journal: String,
    redaction: Redaction,
    unchecked: Vec<Frame>,
    /// Whether the keeper has attached this link to another journal.
    is_replaced: bool,
    _place: OwnedSemaphorePermit,
}

impl FromKeeper {
    fn attaches_another_journal(&self, message: &Message) -> bool {
        let Message::Notification { method, params } = message else { return false };
        method == wire::ATTACHED && params.get_text("journal").as_ref() != Some(&self.journal)
    }

    /// Moves what the guest may see from `unchecked` to `frames`.
    fn check(&mut self, frames: &mut Vec<Frame>) {
        for frame in std::mem::take(&mut self.unchecked) {
            if frame.starts_as_update() {
                frames.push(frame);
                continue;
            }
            let Ok(message) = Message::parse_with_depth(frame, wire::MAX_DEPTH) else { continue };
            if self.attaches_another_journal(&message) {
                self.is_replaced = true;
                return;
            }
            let mut shown = Batch::default();
            shown.message(&self.redaction.message(message));
            frames.extend(shown.into_frames());
        }
    }
}

#[async_trait]
impl FrameReader for FromKeeper {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let before = frames.len();
        while frames.len() == before {
            if self.is_replaced {
                return Err(replaced());
            }
            self.keeper.read(&mut self.unchecked).await?;
            self.check(frames);
        }
        Ok(())
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.keeper.limit_frames(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.keeper.progress()
    }
}
