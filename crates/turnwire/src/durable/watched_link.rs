//! One link to a host, with the heartbeats that show whether it still works.

use tokio::time::{Instant, sleep_until};
use turnwire_proto::{Batch, Frame, object};

use super::wire::{self, HEARTBEAT_INTERVAL};
use crate::{CloseReason, Transport, internal::Outbox, transport::FrameReader};

/// A link that brings nothing for this many heartbeats is replaced. That takes up to 10 s, and a
/// host that no longer hears us takes up to 4 s to fall silent.
const MAX_SILENT_BEATS: u32 = 4;
/// A new link gets this many more, since ssh shakes hands after it has started.
const HANDSHAKE_BEATS: u32 = 2;

pub(super) struct WatchedLink {
    reader: Box<dyn FrameReader>,
    pub outbox: Outbox,
    pub opened_at: Instant,
    next_beat: Instant,
    /// The reader's progress at the last beat, unless a frame has come since.
    progress: Option<u64>,
    beats_left: u32,
}

impl WatchedLink {
    pub fn new(mut transport: Transport) -> Self {
        transport.reader.limit_frames(wire::MAX_FRAME_BYTES);
        Self {
            reader: transport.reader,
            outbox: Outbox::start(transport.writer),
            opened_at: Instant::now(),
            next_beat: Instant::now() + HEARTBEAT_INTERVAL,
            progress: None,
            beats_left: MAX_SILENT_BEATS + HANDSHAKE_BEATS,
        }
    }

    /// A failure to write shows when the link is next read.
    pub fn send(&self, frames: &mut Batch) {
        _ = self.outbox.push(|batch| batch.append(frames));
        frames.clear();
    }

    /// With `sends_beats`, it fails once the host has been silent for too long.
    pub async fn read(
        &mut self,
        frames: &mut Vec<Frame>,
        sends_beats: bool,
    ) -> Result<(), CloseReason> {
        loop {
            // The beat comes first, so that a busy link still tells the host that we are here.
            if sends_beats && Instant::now() >= self.next_beat {
                self.beat()?;
            }
            tokio::select! {
                biased;
                read = self.reader.read(frames) => {
                    (self.progress, self.beats_left) = (None, MAX_SILENT_BEATS);
                    return read;
                }
                () = sleep_until(self.next_beat), if sends_beats => {}
            }
        }
    }

    /// Silence is counted in beats, so time in which nobody polled does not count.
    fn beat(&mut self) -> Result<(), CloseReason> {
        self.next_beat = Instant::now() + HEARTBEAT_INTERVAL;
        _ = self.outbox.push(|batch| batch.notification(wire::HEARTBEAT, &object! {}));
        let progress = Some(self.reader.progress());
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.beats_left = self.beats_left.max(MAX_SILENT_BEATS);
            return Ok(());
        }
        self.beats_left -= 1;
        if self.beats_left == 0 {
            return Err(CloseReason::Failed("the link fell silent".into()));
        }
        Ok(())
    }
}

impl Drop for WatchedLink {
    fn drop(&mut self) {
        self.outbox.hang_up();
    }
}
