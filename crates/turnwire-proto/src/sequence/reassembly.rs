use std::{
    collections::hash_map::Entry,
    num::{NonZeroU64, NonZeroUsize},
};

use foldhash::HashMap;

/// A bounded reorder buffer, for carriers that reorder or repeat frames but never lose them:
/// several independently ordered streams, a partitioned bus, datagrams with their own
/// retransmission.
///
/// Each frame comes with its sequence number, `tseq`. The rules:
///
/// - The expected frame is released at once, with the unbroken run of held frames after it.
/// - A later frame is held.
/// - An earlier frame, or one already held, is dropped: the first copy wins.
/// - Holding a frame that would take a total *past* its [limit](ReassemblyLimits) is an overflow.
///   The expected frame and duplicates are never held, so they never overflow.
/// - Overflow is the only failure, and final: held frames are freed, and nothing more is released.
/// - It waits for a missing frame for ever. Loss recovery and keepalive belong to the carrier.
///
/// Memory follows the frames held, not the distance between their numbers, and frames that arrive
/// in order cost no allocation.
///
/// ```
/// use std::num::NonZeroU64;
/// use turnwire_proto::Reassembly;
///
/// let mut reassembly = Reassembly::default();
/// let mut arrive = |tseq, frame: &'static str| -> Vec<&str> {
///     let tseq = NonZeroU64::new(tseq).unwrap();
///     reassembly.push(tseq, frame, frame.len()).unwrap().collect()
/// };
/// assert!(arrive(3, "c").is_empty());
/// assert_eq!(arrive(1, "a"), ["a"]);
/// assert!(arrive(1, "a again").is_empty());
/// assert_eq!(arrive(2, "b"), ["b", "c"]);
/// ```
#[derive(Debug)]
pub struct Reassembly<T> {
    /// `None` after `u64::MAX` is released, or after an overflow.
    next: Option<NonZeroU64>,
    /// Frames after `next`, with their sizes.
    held: HashMap<NonZeroU64, (T, usize)>,
    held_bytes: usize,
    /// Where a run is gathered; empty between calls.
    run: Vec<T>,
    limits: ReassemblyLimits,
    overflow: Option<ReassemblyOverflow>,
}

/// How much a [`Reassembly`] may hold. Reaching a limit exactly is fine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReassemblyLimits {
    /// 1,024 by default.
    pub max_buffered_frames: NonZeroUsize,
    /// In bytes on the wire; 16 MiB by default.
    pub max_buffered_bytes: NonZeroUsize,
}

impl Default for ReassemblyLimits {
    fn default() -> Self {
        Self {
            max_buffered_frames: NonZeroUsize::new(1024).unwrap(),
            max_buffered_bytes: NonZeroUsize::new(16 << 20).unwrap(),
        }
    }
}

impl ReassemblyLimits {
    /// Whether one more frame of `size` bytes fits beside `frames` frames of `bytes` in all.
    #[inline]
    pub fn has_room(&self, frames: usize, bytes: usize, size: usize) -> bool {
        frames < self.max_buffered_frames.get()
            && bytes.checked_add(size).is_some_and(|total| total <= self.max_buffered_bytes.get())
    }
}

/// A frame did not fit, so order cannot be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "reassembly_overflow: no room for frame {refused} beside {frames} frames of {bytes} bytes, \
     while waiting for frame {missing}"
)]
pub struct ReassemblyOverflow {
    /// The frame that was awaited.
    pub missing: NonZeroU64,
    /// The frame that did not fit.
    pub refused: NonZeroU64,
    /// How many frames were held.
    pub frames: usize,
    /// Their size in all.
    pub bytes: usize,
}

impl<T> Default for Reassembly<T> {
    fn default() -> Self {
        Self::new(ReassemblyLimits::default())
    }
}

impl<T> Reassembly<T> {
    /// A buffer that expects frame 1 first.
    pub fn new(limits: ReassemblyLimits) -> Self {
        Self::starting_at(NonZeroU64::MIN, limits)
    }

    /// A buffer that expects frame `start` first.
    pub fn starting_at(start: NonZeroU64, limits: ReassemblyLimits) -> Self {
        let (held, run) = Default::default();
        Self { next: Some(start), held, held_bytes: 0, run, limits, overflow: None }
    }

    /// Takes a frame that was `size` bytes on the wire, and gives the frames that it releases, in
    /// send order.
    ///
    /// # Errors
    ///
    /// When the frame must be held and does not fit, and on every call after that.
    ///
    /// ```
    /// use std::num::{NonZeroU64, NonZeroUsize};
    /// use turnwire_proto::{Reassembly, ReassemblyLimits};
    ///
    /// let limits = ReassemblyLimits { max_buffered_frames: NonZeroUsize::MIN, ..Default::default() };
    /// let mut reassembly = Reassembly::new(limits);
    /// let tseq = |number| NonZeroU64::new(number).unwrap();
    /// assert!(reassembly.push(tseq(2), 'b', 1).is_ok());
    /// assert_eq!(reassembly.push(tseq(3), 'c', 1).unwrap_err().missing, tseq(1));
    /// assert!(reassembly.push(tseq(1), 'a', 1).is_err());
    /// ```
    #[inline]
    pub fn push(
        &mut self,
        tseq: NonZeroU64,
        frame: T,
        size: usize,
    ) -> Result<Released<'_, T>, ReassemblyOverflow> {
        if Some(tseq) != self.next {
            return self.hold(tseq, frame, size).map(|()| Released { first: None, rest: None });
        }
        self.next = tseq.checked_add(1);
        let rest = if self.held.is_empty() { None } else { Some(self.take_run()) };
        Ok(Released { first: Some(frame), rest })
    }

    fn take_run(&mut self) -> std::vec::Drain<'_, T> {
        while let Some(next) = self.next
            && let Some((frame, size)) = self.held.remove(&next)
        {
            self.held_bytes -= size;
            self.run.push(frame);
            self.next = next.checked_add(1);
        }
        self.run.drain(..)
    }

    fn hold(&mut self, tseq: NonZeroU64, frame: T, size: usize) -> Result<(), ReassemblyOverflow> {
        let Some(missing) = self.next.filter(|next| tseq > *next) else {
            return self.overflow.map_or(Ok(()), Err);
        };
        let (frames, bytes) = (self.held.len(), self.held_bytes);
        let Entry::Vacant(place) = self.held.entry(tseq) else { return Ok(()) };
        if self.limits.has_room(frames, bytes, size) {
            place.insert((frame, size));
            self.held_bytes += size;
            return Ok(());
        }
        let overflow = ReassemblyOverflow { missing, refused: tseq, frames, bytes };
        *self = Self { next: None, overflow: Some(overflow), ..Self::new(self.limits) };
        Err(overflow)
    }

    /// The number that it waits for; `None` once it has overflowed or released `u64::MAX`.
    pub fn next_expected(&self) -> Option<NonZeroU64> {
        self.next
    }

    /// How many frames it holds.
    pub fn buffered_frames(&self) -> usize {
        self.held.len()
    }

    /// Their size on the wire, in all.
    pub fn buffered_bytes(&self) -> usize {
        self.held_bytes
    }
}

/// The frames that one [`Reassembly::push`] released, in send order.
#[derive(Debug)]
#[must_use = "these frames have left the buffer; dropping them loses them"]
pub struct Released<'a, T> {
    first: Option<T>,
    rest: Option<std::vec::Drain<'a, T>>,
}

impl<T> Iterator for Released<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.first.take().or_else(|| self.rest.as_mut()?.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let length =
            usize::from(self.first.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len());
        (length, Some(length))
    }
}

impl<T> ExactSizeIterator for Released<'_, T> {}
