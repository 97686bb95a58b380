//! Transports carry frames between two peers.
//!
//! | To reach | Use |
//! |---|---|
//! | an agent's program | [`Transport::spawn`], or [`Subprocess`] for more control |
//! | whoever started this process | [`Transport::stdio`] |
//! | a socket, or any byte stream | [`Transport::stream`] |
//! | a peer in this process | [`Transport::pair`] |
//! | a peer over something that reorders or repeats | [`Sequenced`] over a [`Carrier`] |
//!
//! Each of them, and any that you write on [`FrameReader`] and [`FrameWriter`], keeps four rules:
//!
//! - **Order.** Per direction, frames arrive in the order in which the sender accepted them.
//! - **No loss.** An accepted frame arrives, or the stream closes. It is never skipped.
//! - **No repeats.** No frame arrives twice.
//! - **One end.** There is one close, with a reason, and nothing after it.

pub(crate) mod close;
mod lanes;
pub(crate) mod outbox;
mod pair;
mod sequenced;
mod share;
mod stdio;
pub(crate) mod stream;
mod subprocess;

/// For implementing the traits of this module.
pub use async_trait::async_trait;
pub use close::{CloseReason, Exit, Obstacle};
pub use lanes::Lanes;
pub use sequenced::{Carrier, Sequenced};
pub use subprocess::Subprocess;
pub use turnwire_proto::{Batch, Frame, Packet};

/// Both directions of a connection.
pub struct Transport {
    /// What the peer sends.
    pub reader: Box<dyn FrameReader>,
    /// What goes to the peer.
    pub writer: Box<dyn FrameWriter>,
}

impl Transport {
    /// Joins two halves.
    pub fn new(reader: impl FrameReader, writer: impl FrameWriter) -> Self {
        Self { reader: Box::new(reader), writer: Box::new(writer) }
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// The receiving half of a transport.
#[async_trait]
pub trait FrameReader: Send + 'static {
    /// Appends one or more frames, or else appends none and gives the reason for the close, as
    /// every later call will. Dropping the future loses nothing.
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason>;

    /// Sets the largest frame to accept, before the first read. The default is 64 MiB.
    fn limit_frames(&mut self, max_frame_bytes: usize);

    /// A number that changes whenever bytes arrive, so that a large frame on a slow link is not
    /// taken for silence.
    fn progress(&self) -> u64 {
        0
    }
}

/// The sending half of a transport.
#[async_trait]
pub trait FrameWriter: Send + 'static {
    /// Sends the frames, waiting while the peer is slow.
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason>;

    /// Tells the peer that nothing more will come. Its own frames can still be read.
    async fn close(&mut self);
}
