//! The unit that transports carry.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Range,
};

use bytes::{Buf, Bytes};

/// One line of text: valid UTF-8 with no line feed. Clones share the bytes.
#[derive(Clone, Default)]
pub struct Frame {
    bytes: Bytes,
    /// A stretch known to be [plain](crate::json::string::is_plain), such as most of an image,
    /// which no later pass has to look at.
    plain: Range<u32>,
}

impl Frame {
    /// Takes one message. Invalid UTF-8 becomes U+FFFD, and line feeds, which JSON allows only
    /// between tokens, become tabs, which it allows in the same places.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        if memchr::memchr(b'\n', &bytes).is_none() {
            return Self::from_line(bytes);
        }
        Self::from_line(
            bytes.iter().map(|&byte| if byte == b'\n' { b'\t' } else { byte }).collect(),
        )
    }

    #[inline]
    pub(crate) fn from_line(line: Bytes) -> Self {
        Self::with_plain(line, 0..0)
    }

    #[inline]
    pub(crate) fn with_plain(line: Bytes, plain: Range<usize>) -> Self {
        let is_text = |part: &[u8]| part.is_ascii() || simdutf8::basic::from_utf8(part).is_ok();
        if (plain.start == 0 || is_text(&line[..plain.start])) && is_text(&line[plain.end..]) {
            return Self::checked(line, plain);
        }
        Self::checked(String::from_utf8_lossy(&line).into_owned().into(), 0..0)
    }

    #[inline]
    fn checked(bytes: Bytes, plain: Range<usize>) -> Self {
        let plain = u32::try_from(plain.end).map_or(0..0, |end| plain.start as u32..end);
        Self { bytes, plain }
    }

    #[inline]
    pub(crate) fn plain(&self) -> Range<usize> {
        self.plain.start as usize..self.plain.end as usize
    }

    /// The text.
    #[inline]
    #[allow(unsafe_code)]
    pub fn as_str(&self) -> &str {
        // SAFETY: `with_plain` checks the bytes, `slice` cuts only at character boundaries, and a
        // batch holds only UTF-8, which `into_frames` cuts at line feeds.
        unsafe { std::str::from_utf8_unchecked(&self.bytes) }
    }

    /// The text's bytes, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// A copy that does not keep the rest of its read buffer alive.
    pub fn compact(&self) -> Self {
        Self::checked(Bytes::copy_from_slice(&self.bytes), self.plain())
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let bytes = self.bytes.slice_ref(self.as_str()[range.clone()].as_bytes());
        Self::checked(bytes, within(self.plain(), range))
    }
}

/// What lies of `range` in `part`, counted from the start of that.
#[inline]
pub(crate) fn within(range: Range<usize>, part: Range<usize>) -> Range<usize> {
    let place = |at: usize| at.saturating_sub(part.start).min(part.len());
    place(range.start)..place(range.end)
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Frame {}

impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl std::ops::Deref for Frame {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

/// Frames on their way out, each followed by a line feed, so that many go in one write.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Always UTF-8, since its frames are not checked again.
    pub(crate) lines: Vec<u8>,
}

impl Batch {
    /// Appends a frame as it is.
    pub fn push(&mut self, frame: &Frame) {
        self.extend(&[frame, "\n"]);
    }

    /// Makes room for this many more bytes.
    pub fn reserve(&mut self, bytes: usize) {
        self.lines.reserve(bytes);
    }

    /// Appends the frames of another batch.
    pub fn append(&mut self, other: &Batch) {
        self.lines.extend_from_slice(&other.lines);
    }

    /// Moves the frames of another batch here, without a copy if this one is empty. The other is
    /// left with no buffer.
    #[doc(hidden)]
    pub fn take_from(&mut self, other: &mut Batch) {
        let other = std::mem::take(other);
        if self.is_empty() { *self = other } else { self.append(&other) }
    }

    /// Appends one frame that is given in parts, as [`Frame::new`] would take it.
    #[inline]
    #[doc(hidden)]
    pub fn push_parts(&mut self, parts: &[&str]) {
        let start = self.len();
        self.extend(parts);
        if memchr::memchr(b'\n', &self.lines[start..]).is_some() {
            let frame = Frame::new(self.lines.split_off(start));
            self.extend(&[&frame]);
        }
        self.lines.push(b'\n');
    }

    #[inline(always)]
    pub(crate) fn extend(&mut self, parts: &[&str]) {
        self.lines.reserve(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| self.lines.extend_from_slice(part.as_bytes()));
    }

    /// The newline-delimited form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.lines
    }

    /// The frames, for a transport that sends them one by one. They share one copy of the batch.
    pub fn frames(&self) -> impl Iterator<Item = Frame> + use<> {
        self.clone().into_frames()
    }

    /// The same without the copy.
    pub fn into_frames(self) -> impl Iterator<Item = Frame> {
        let mut rest = Bytes::from(self.lines);
        std::iter::from_fn(move || {
            let line = rest.split_to(memchr::memchr(b'\n', &rest)?);
            rest.advance(1);
            Some(Frame::checked(line, 0..0))
        })
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether it holds no frame.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Empties it for reuse, and gives back memory that earlier, larger frames took.
    pub fn clear(&mut self) {
        self.lines.shrink_to((2 * self.lines.len()).max(1 << 20));
        self.lines.clear();
    }
}

impl FromIterator<Frame> for Batch {
    fn from_iter<I: IntoIterator<Item = Frame>>(frames: I) -> Self {
        let mut batch = Self::default();
        frames.into_iter().for_each(|frame| batch.push(&frame));
        batch
    }
}
