use std::num::NonZeroU64;

use crate::{
    Batch, Frame, ReassemblyLimits,
    json::scan::{Scanner, Span},
};

/// The send side of [`Reassembly`](crate::Reassembly): numbers one direction's frames from 1.
///
/// ```
/// use turnwire_proto::{Envelope, Frame, Packet};
///
/// let packet = Envelope::default().wrap(Frame::new(r#"{"id":7}"#));
/// assert_eq!(packet.to_json().as_str(), r#"{"acpenv":1,"s":1,"f":{"id":7}}"#);
/// assert_eq!(Packet::from_json(&packet.to_json()), Some(packet));
/// assert_eq!(Packet::from_json(&Frame::new(r#"{"id":7}"#)), None);
/// ```
#[derive(Debug)]
pub struct Envelope {
    next: NonZeroU64,
}

impl Default for Envelope {
    fn default() -> Self {
        Self { next: NonZeroU64::MIN }
    }
}

impl Envelope {
    /// Gives `frame` the next number.
    pub fn wrap(&mut self, frame: Frame) -> Packet {
        let tseq = self.next;
        self.next = tseq.checked_add(1).expect("2^64 frames take centuries to send");
        Packet::Frame { tseq, frame }
    }

    /// The packet that says that no more frames follow.
    pub fn end(&self) -> Packet {
        Packet::End { next: self.next }
    }
}

/// What an unordered carrier carries. Any packet may overtake another, or arrive twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    /// `{"acpenv":1,"s":<tseq>,"f":<frame>}`
    Frame {
        /// Its number, which is never seen above the transport.
        tseq: NonZeroU64,
        /// A JSON object.
        frame: Frame,
    },
    /// `{"acpenv":1,"ack":<next>,"frames":<limit>,"bytes":<limit>}`, from the receiver.
    Ack {
        /// Every frame before this one has been passed on.
        next: NonZeroU64,
        /// How much may be unacknowledged.
        limits: ReassemblyLimits,
    },
    /// `{"acpenv":1,"end":<next>}`, so that a close cannot overtake the last frames.
    End {
        /// One more than the last frame's number.
        next: NonZeroU64,
    },
}

impl Batch {
    /// Appends a packet's JSON form.
    pub fn packet(&mut self, packet: &Packet) {
        packet.with_json_parts(|parts| self.extend(parts));
        self.extend(&["\n"]);
    }
}

impl Packet {
    /// How many bytes the JSON form has at most, besides its frame.
    pub const MAX_OVERHEAD: usize = 128;

    /// The JSON form, for a carrier that has no header to put the numbers in.
    pub fn to_json(&self) -> Frame {
        Frame::new(self.with_json_parts(|parts| parts.concat()))
    }

    #[inline]
    fn with_json_parts<T>(&self, take: impl FnOnce(&[&str]) -> T) -> T {
        let [first, second, third] = &mut [itoa::Buffer::new(); 3];
        match self {
            Self::Frame { tseq, frame } => {
                take(&[r#"{"acpenv":1,"s":"#, first.format(tseq.get()), r#","f":"#, frame, "}"])
            }
            Self::Ack { next, limits } => take(&[
                r#"{"acpenv":1,"ack":"#,
                first.format(next.get()),
                r#","frames":"#,
                second.format(limits.max_buffered_frames.get()),
                r#","bytes":"#,
                third.format(limits.max_buffered_bytes.get()),
                "}",
            ]),
            Self::End { next } => take(&[r#"{"acpenv":1,"end":"#, first.format(next.get()), "}"]),
        }
    }

    /// Reads the JSON form; `None` if `json` is not enveloped.
    pub fn from_json(json: &Frame) -> Option<Self> {
        const KEYS: [&[u8]; 7] = [b"acpenv", b"s", b"f", b"ack", b"frames", b"bytes", b"end"];
        let mut spans = [Span::default(); KEYS.len()];
        Scanner::whole(json, |scanner| {
            scanner.object(|scanner, key| {
                let value = scanner.value()?;
                if let Some(index) = KEYS.iter().position(|known| *known == key) {
                    spans[index] = value;
                }
                Ok(())
            })
        })
        .ok()?;
        let [version, tseq, frame, ack, frames, bytes, end] = spans;
        let text = |span: Span| &json[span.range()];
        if text(version) != "1" {
            return None;
        }
        Some(if text(frame).starts_with('{') {
            Self::Frame { tseq: text(tseq).parse().ok()?, frame: json.slice(frame.range()) }
        } else if ack.is_present() {
            let limits = ReassemblyLimits {
                max_buffered_frames: text(frames).parse().ok()?,
                max_buffered_bytes: text(bytes).parse().ok()?,
            };
            Self::Ack { next: text(ack).parse().ok()?, limits }
        } else {
            Self::End { next: text(end).parse().ok()? }
        })
    }
}
