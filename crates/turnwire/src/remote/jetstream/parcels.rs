//! Packets as messages of a bounded size: small ones share a message, and a large one takes several.
//!
//! A parcel is packets as lines of JSON. A message is a part of a parcel, followed by three numbers
//! of 64 bits: its own, and those of its parcel's first and last message.

use std::collections::{BTreeMap, BTreeSet};

use turnwire_proto::Framer;

use super::{Address, Secret};
use crate::{
    durable::wire,
    transport::{Batch, CloseReason, Packet},
};

const TRAILER_BYTES: usize = 24;
const OVERHEAD: usize = TRAILER_BYTES + Secret::OVERHEAD + Address::LABEL_BYTES;
/// Twice the largest packet, which is more than a window lets a sender have on its way.
pub(super) const MAX_PARTIAL_BYTES: usize = 2 * wire::MAX_FRAME_BYTES;

#[derive(Default)]
pub(super) struct Packer {
    next: u64,
}

impl Packer {
    /// Messages that have at most `max_bytes` once sealed and labelled. No packets make one empty message.
    pub fn pack(&mut self, packets: &[Packet], max_bytes: usize) -> Vec<Vec<u8>> {
        let room = max_bytes.saturating_sub(OVERHEAD).max(1);
        let (mut messages, mut parcel) = (Vec::new(), Batch::default());
        for packet in packets {
            let size = if let Packet::Frame { frame, .. } = packet { frame.len() } else { 0 };
            if !parcel.is_empty() && parcel.len() + size + Packet::MAX_OVERHEAD > room {
                self.split(parcel.as_bytes(), room, &mut messages);
                parcel.clear();
            }
            parcel.packet(packet);
        }
        self.split(parcel.as_bytes(), room, &mut messages);
        messages
    }

    fn split(&mut self, parcel: &[u8], room: usize, messages: &mut Vec<Vec<u8>>) {
        let (first, mut parts) = (self.next, parcel.chunks(room));
        self.next += parts.len().max(1) as u64;
        for number in first..self.next {
            let part = parts.next().unwrap_or_default();
            let mut message = Vec::with_capacity(part.len() + OVERHEAD);
            message.extend_from_slice(part);
            message.extend([number, first, self.next - 1].map(u64::to_be_bytes).as_flattened());
            messages.push(message);
        }
    }
}

#[derive(Default)]
pub(super) struct Unpacker {
    /// Every message before this one has arrived.
    pub contiguous: u64,
    /// The later ones that have.
    ahead: BTreeSet<u64>,
    /// The parts of unfinished parcels, by the parcel's first number and then their own.
    partial: BTreeMap<u64, BTreeMap<u64, Vec<u8>>>,
    partial_bytes: usize,
}

impl Unpacker {
    /// Appends the packets of the parcel that this message completes, if it does.
    pub fn unpack(
        &mut self,
        mut message: Vec<u8>,
        packets: &mut Vec<Packet>,
    ) -> Result<(), CloseReason> {
        let foreign = || CloseReason::Failed("a message on the bus has no packets".into());
        let (part, trailer) = message.split_last_chunk::<TRAILER_BYTES>().ok_or_else(foreign)?;
        let [number, first, last] =
            std::array::from_fn(|index| u64::from_be_bytes(trailer.as_chunks().0[index]));
        message.truncate(part.len());
        if number < self.contiguous || !self.ahead.insert(number) {
            return Ok(());
        }
        while self.ahead.remove(&self.contiguous) {
            self.contiguous += 1;
        }
        self.partial_bytes += message.len();
        if self.partial_bytes > MAX_PARTIAL_BYTES {
            return Err(CloseReason::Failed("the peer sent more than it was allowed".into()));
        }
        let parts = self.partial.entry(first).or_default();
        parts.insert(number, message);
        if parts.len() as u64 <= last.wrapping_sub(first) {
            return Ok(());
        }
        let mut framer = Framer::new(MAX_PARTIAL_BYTES);
        for part in self.partial.remove(&first).unwrap_or_default().into_values() {
            self.partial_bytes -= part.len();
            framer.push(&part);
        }
        while let Some(frame) = framer.next_frame()? {
            packets.push(Packet::from_json(&frame).ok_or_else(foreign)?);
        }
        Ok(())
    }
}
