//! Turns an unordered carrier into a transport.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use turnwire_proto::{
    Decision, Envelope, FrameTooLarge, Framer, Reassembly, ReassemblyLimits, SendWindow,
    internal::{Subject, Telemetry},
};

use super::{Batch, CloseReason, Frame, FrameReader, FrameWriter, Packet, Transport, async_trait};
use crate::panics::close_on_panic;

/// How long a close waits for the last frames to be acknowledged, before the carrier may go.
const LINGER: Duration = Duration::from_secs(5);
/// An acknowledgement may cost a request, so it waits this long for more frames. A frame that needs
/// nearly all of the window waits with it.
const ACK_DELAY: Duration = Duration::from_millis(200);
/// It goes at once when it frees one part in this many of the window.
const ACK_SHARE: usize = 16;

/// Carries packets between two peers. It may reorder, delay and repeat them, but must not lose
/// one: when it might have, it fails instead.
///
/// [`Packet::to_json`] and [`Packet::from_json`] serve a carrier that moves plain text.
#[async_trait]
pub trait Carrier: Send + Sync + 'static {
    /// Sends the packets. Two calls may run at once.
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason>;

    /// Appends the packets that have arrived, waiting for at least one.
    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason>;
}

/// Order over a [`Carrier`]: numbers frames on the way out, and restores their order with
/// [`Reassembly`] on the way in. Both peers must use it.
///
/// The receiver reports what it has passed on, and the sender keeps within the receiver's limits.
/// So a carrier that is merely slow on one lane never overflows, and a paused reader pauses its peer.
#[derive(Debug)]
pub struct Sequenced<C> {
    carrier: C,
    limits: ReassemblyLimits,
}

impl<C: Carrier> Sequenced<C> {
    /// With the default limits.
    pub fn new(carrier: C) -> Self {
        Self { carrier, limits: ReassemblyLimits::default() }
    }

    /// Sets how much this end will hold.
    pub fn limits(self, limits: ReassemblyLimits) -> Self {
        Self { limits, ..self }
    }

    /// Starts receiving, and gives the transport.
    pub fn start(self) -> Transport {
        let link = Arc::new(Sequencer {
            carrier: self.carrier,
            limits: self.limits,
            state: Mutex::default(),
            readable: Notify::new(),
            writable: Notify::new(),
            to_acknowledge: Notify::new(),
        });
        let (running, stop) = (link.clone(), CancellationToken::new());
        let in_use = Arc::new(stop.clone().drop_guard());
        let receiver = Receiver {
            reassembly: Reassembly::new(self.limits),
            end: None,
            telemetry: Telemetry::default(),
        };
        tokio::spawn(async move {
            let both = async { tokio::join!(running.receive(receiver), running.acknowledge()) };
            stop.run_until_cancelled(both).await;
        });
        let reader = Reader {
            link: link.clone(),
            max_frame_bytes: Framer::DEFAULT_MAX_FRAME_BYTES,
            _in_use: in_use.clone(),
        };
        Transport::new(
            reader,
            Writer { link, envelope: Some(Envelope::default()), _in_use: in_use },
        )
    }
}

struct Sequencer<C> {
    carrier: C,
    limits: ReassemblyLimits,
    state: Mutex<State>,
    readable: Notify,
    writable: Notify,
    to_acknowledge: Notify,
}

#[derive(Default)]
struct State {
    window: SendWindow,
    /// In order, and not yet read. They are unacknowledged, so the window bounds them.
    ready: Vec<Frame>,
    ready_bytes: usize,
    frames_read: u64,
    unacked_frames: usize,
    unacked_bytes: usize,
    is_closing: bool,
    /// Why nothing follows `ready`.
    input_end: Option<CloseReason>,
    /// Why nothing more can be sent.
    failure: Option<CloseReason>,
}

struct Receiver {
    reassembly: Reassembly<Frame>,
    end: Option<NonZeroU64>,
    telemetry: Telemetry,
}

impl<C: Carrier> Sequencer<C> {
    /// Runs even while the reader is paused, since the writer needs its acknowledgements.
    async fn receive(&self, mut receiver: Receiver) {
        let mut packets = Vec::new();
        let failure = loop {
            let received =
                close_on_panic(self.carrier.receive(&mut packets)).await.and_then(|()| {
                    let mut state = self.state.lock();
                    packets
                        .drain(..)
                        .try_for_each(|packet| receiver.take(packet, &mut state, self.limits))
                });
            match received {
                Ok(()) => self.wake(),
                Err(reason) => break reason,
            }
        };
        self.fail(failure);
    }

    fn fail(&self, reason: CloseReason) {
        let mut state = self.state.lock();
        state.input_end.get_or_insert_with(|| match &reason {
            CloseReason::PeerClosed => CloseReason::Failed("the carrier ended early".into()),
            other => other.clone(),
        });
        state.failure.get_or_insert(reason);
        drop(state);
        self.wake();
    }

    fn wake(&self) {
        self.readable.notify_one();
        self.writable.notify_one();
        if self.state.lock().input_end.is_some() {
            self.to_acknowledge.notify_one();
        }
    }

    /// A failure leaves a hole, so it ends this direction. The other may go on: the peer may just
    /// have left, with its last frames still on their way.
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        close_on_panic(self.carrier.send(packets)).await.inspect_err(|reason| {
            self.state.lock().failure.get_or_insert_with(|| reason.clone());
            self.writable.notify_one();
        })
    }

    fn acknowledgement(&self) -> Packet {
        let mut state = self.state.lock();
        (state.unacked_frames, state.unacked_bytes) = (0, 0);
        Packet::Ack { next: NonZeroU64::MIN.saturating_add(state.frames_read), limits: self.limits }
    }

    async fn acknowledge(&self) {
        while self.send(vec![self.acknowledgement()]).await.is_ok() {
            self.until(|state| state.unacked_frames > 0).await;
            let is_needed = |state: &State| {
                let (frames, bytes) = (state.unacked_frames, state.unacked_bytes);
                state.is_closing
                    || state.input_end.is_some()
                    || !self.limits.has_room(frames * ACK_SHARE, bytes * ACK_SHARE, 0)
            };
            _ = timeout(ACK_DELAY, self.until(is_needed)).await;
        }
    }

    /// Waits until `done` holds of what has been read.
    async fn until(&self, done: impl Fn(&State) -> bool) {
        while !done(&self.state.lock()) {
            self.to_acknowledge.notified().await;
        }
    }

    /// Waits until `done` holds of the window, or the link fails.
    async fn window(
        &self,
        mut done: impl FnMut(&mut SendWindow) -> bool,
    ) -> Result<(), CloseReason> {
        loop {
            {
                let mut state = self.state.lock();
                state.failure.clone().map_or(Ok(()), Err)?;
                if done(&mut state.window) {
                    return Ok(());
                }
            }
            self.writable.notified().await;
        }
    }
}

impl Receiver {
    fn take(
        &mut self,
        packet: Packet,
        state: &mut State,
        limits: ReassemblyLimits,
    ) -> Result<(), CloseReason> {
        match packet {
            Packet::Ack { next, limits } => state.window.acknowledge(next, limits),
            _ if state.input_end.is_some() => {}
            Packet::End { next } => self.end = Some(next),
            Packet::Frame { tseq, frame } => {
                let is_new = Some(tseq) >= self.reassembly.next_expected();
                if is_new
                    && !limits.has_room(state.ready.len().saturating_sub(1), state.ready_bytes, 0)
                {
                    return Err(self.window_exceeded(tseq, state.ready.len()));
                }
                self.reassemble(tseq, frame, state)?;
            }
        }
        if self.end.is_some() && self.end <= self.reassembly.next_expected() {
            state.input_end.get_or_insert(CloseReason::PeerClosed);
        }
        Ok(())
    }

    #[cold]
    fn window_exceeded(&self, tseq: NonZeroU64, unread: usize) -> CloseReason {
        let subject = Subject {
            tseq: Some(tseq.get()),
            buffered: Some(unread),
            cause: Some("window_exceeded"),
            ..Subject::default()
        };
        self.telemetry.record(Decision::Fail, subject);
        CloseReason::Failed("the peer sent more than it was allowed".into())
    }

    fn reassemble(
        &mut self,
        tseq: NonZeroU64,
        frame: Frame,
        state: &mut State,
    ) -> Result<(), CloseReason> {
        let (size, held) = (frame.len(), self.reassembly.buffered_frames());
        let mut subject =
            Subject { tseq: Some(tseq.get()), buffered: Some(held), ..Subject::default() };
        let released = self.reassembly.push(tseq, frame, size).inspect_err(|_| {
            subject.cause = Some("reassembly_overflow");
            self.telemetry.record(Decision::Fail, subject);
        })?;
        state.ready.extend(released.inspect(|frame| state.ready_bytes += frame.len()));
        if self.reassembly.buffered_frames() > held {
            subject.buffered = Some(held + 1);
            self.telemetry.record(Decision::Buffer, subject);
        }
        Ok(())
    }
}

struct Reader<C> {
    link: Arc<Sequencer<C>>,
    max_frame_bytes: usize,
    _in_use: Arc<DropGuard>,
}

#[async_trait]
impl<C: Carrier> FrameReader for Reader<C> {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let limit = self.max_frame_bytes;
        loop {
            {
                let mut state = self.link.state.lock();
                let fitting = state.ready.iter().take_while(|frame| frame.len() <= limit).count();
                if fitting > 0 {
                    frames.extend(state.ready.drain(..fitting));
                    let left = state.ready.iter().map(|frame| frame.len()).sum();
                    state.unacked_bytes += std::mem::replace(&mut state.ready_bytes, left) - left;
                    state.unacked_frames += fitting;
                    state.frames_read += fitting as u64;
                    self.link.to_acknowledge.notify_one();
                    return Ok(());
                }
                if !state.ready.is_empty() {
                    return Err(FrameTooLarge { limit }.into());
                }
                state.input_end.clone().map_or(Ok(()), Err)?;
            }
            self.link.readable.notified().await;
        }
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.max_frame_bytes = max_frame_bytes;
    }
}

struct Writer<C> {
    link: Arc<Sequencer<C>>,
    /// `None` after the close.
    envelope: Option<Envelope>,
    _in_use: Arc<DropGuard>,
}

#[async_trait]
impl<C: Carrier> FrameWriter for Writer<C> {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let envelope = self.envelope.as_mut().ok_or(CloseReason::Closed)?;
        let mut frames = batch.frames().peekable();
        while frames.peek().is_some() {
            let mut packets = Vec::new();
            self.link
                .window(|window| {
                    while let Some(frame) = frames.next_if(|frame| window.try_send(frame.len())) {
                        packets.push(envelope.wrap(frame));
                    }
                    !packets.is_empty()
                })
                .await?;
            self.link.send(packets).await?;
        }
        Ok(())
    }

    async fn close(&mut self) {
        let Some(envelope) = self.envelope.take() else { return };
        let end = async {
            // This end may be dropped next, and the peer's close waits for its acknowledgements.
            self.link.state.lock().is_closing = true;
            self.link.send(vec![self.link.acknowledgement(), envelope.end()]).await?;
            self.link.window(|window| window.is_idle()).await
        };
        _ = timeout(LINGER, end).await;
    }
}
