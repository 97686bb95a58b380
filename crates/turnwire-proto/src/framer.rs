//! Splits a byte stream into frames.

use std::{mem::take, ops::Range};

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::{Frame, frame::within, json::string::is_plain};

const ESCAPE: u8 = 0x1b;
/// Room on a line, beyond the frame limit, for line endings and escape codes.
const DECORATION_BYTES: usize = 4096;
const SMALLEST_READ: usize = 2 << 10;
const LARGEST_READ: usize = 256 << 10;
const HUGE_BYTES: usize = 2 << 20;

/// A splitter for newline-delimited JSON. Any chunking of the same bytes gives the same frames, in
/// linear time.
///
/// It skips blank lines, and strips a byte-order mark before a frame, and white space and terminal
/// escape codes around it. Lines of log text come out as frames too, cut short past the limit;
/// [`Message::parse`](crate::Message::parse) tells them apart.
///
/// ```
/// use turnwire_proto::Framer;
///
/// let mut framer = Framer::default();
/// framer.push(b"\x1b[0m{\"a\":1}\r\n\n{\"b\"");
/// assert_eq!(framer.next_frame()?.as_deref(), Some("{\"a\":1}"));
/// assert_eq!(framer.next_frame()?, None);
/// framer.push(b":2}");
/// framer.finish();
/// assert_eq!(framer.next_frame()?.as_deref(), Some("{\"b\":2}"));
/// # Ok::<(), turnwire_proto::FrameTooLarge>(())
/// ```
#[derive(Debug)]
pub struct Framer {
    buffer: BytesMut,
    /// How much of `buffer` is known to hold no line feed.
    searched: usize,
    /// A stretch of that which is [plain](is_plain).
    plain: Range<usize>,
    /// The size of the frame that the buffer grew for, while more of its kind may follow.
    huge_bytes: usize,
    max_frame_bytes: usize,
    /// Grows with the traffic, so that a quiet connection costs little.
    read_size: usize,
    largest_read: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Splitting,
    SkippingLongLogLine,
    Failed,
}

/// A frame passed the limit. It may have been anyone's update or response, so this is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame is larger than the limit of {limit} bytes")]
pub struct FrameTooLarge {
    /// The limit in bytes.
    pub limit: usize,
}

impl Default for Framer {
    fn default() -> Self {
        Self::new(Self::DEFAULT_MAX_FRAME_BYTES)
    }
}

impl Framer {
    /// 64 MiB.
    pub const DEFAULT_MAX_FRAME_BYTES: usize = 64 << 20;

    /// A framer that accepts frames of up to `max_frame_bytes`.
    pub fn new(max_frame_bytes: usize) -> Self {
        Self {
            buffer: BytesMut::new(),
            searched: 0,
            plain: 0..0,
            huge_bytes: 0,
            max_frame_bytes,
            read_size: SMALLEST_READ,
            largest_read: LARGEST_READ,
            state: State::Splitting,
        }
    }

    /// Changes the limit.
    pub fn set_max_frame_bytes(&mut self, max_frame_bytes: usize) {
        self.max_frame_bytes = max_frame_bytes;
    }

    /// Lowers the [`room`](Self::room) for one read from 256 KiB, for a program with many
    /// connections.
    #[doc(hidden)]
    pub fn set_largest_read(&mut self, bytes: usize) {
        self.largest_read = bytes.clamp(SMALLEST_READ, LARGEST_READ);
        self.read_size = self.read_size.min(self.largest_read);
        if self.buffer.is_empty() && self.buffer.try_reclaim(2 * self.largest_read + 1) {
            self.buffer = BytesMut::new();
        }
    }

    /// Takes more bytes. Call [`next_frame`](Self::next_frame) until it gives `None` afterwards.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.state != State::Failed {
            self.buffer.extend_from_slice(bytes);
        }
    }

    /// Room to read into, which saves the copy that [`push`](Self::push) makes.
    pub fn room(&mut self) -> impl BufMut + Send + '_ {
        if self.state == State::Failed {
            self.buffer.clear();
        }
        // Rewinding keeps the buffer in the cache; it works once all frames in it are dropped.
        let wanted = self.read_size.max(self.huge_bytes.saturating_sub(self.buffer.len()));
        let rewound = self.buffer.try_reclaim(wanted);
        if !rewound && self.buffer.capacity() - self.buffer.len() < self.read_size / 4 {
            self.buffer.reserve(self.read_size);
        }
        (&mut self.buffer).limit(self.read_size)
    }

    /// Marks the end of input, which completes a last frame that has no line feed.
    pub fn finish(&mut self) {
        self.push(b"\n");
    }

    /// The next complete frame, if there is one.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame>, FrameTooLarge> {
        if self.buffer.len() >= self.read_size {
            self.read_size = (self.read_size * 2).min(self.largest_read);
        }
        let longest_line = self.max_frame_bytes.saturating_add(DECORATION_BYTES);
        while self.state != State::Failed {
            let line_feed = memchr::memchr(b'\n', &self.buffer[self.searched..]);
            let length = line_feed.map_or(self.buffer.len(), |at| self.searched + at);
            let (searched, plain) = (take(&mut self.searched), take(&mut self.plain));
            if self.state == State::SkippingLongLogLine {
                self.buffer.advance(length);
                if line_feed.is_none() {
                    return Ok(None);
                }
                self.state = State::Splitting;
            } else if length > longest_line {
                return self.cut_short(content(&self.buffer[..longest_line])).map(Some);
            } else if line_feed.is_none() {
                (self.searched, self.plain) = (length, self.widen(plain, searched));
                return Ok(None);
            } else {
                let content = content(&self.buffer[..length]);
                if content.len() > self.max_frame_bytes {
                    return self.cut_short(content).map(Some);
                }
                let mut line = self.take_line(length + 1);
                if !content.is_empty() {
                    line.truncate(content.end);
                    line.advance(content.start);
                    let frame = Frame::with_plain(line, within(plain, content));
                    // Replacing invalid UTF-8 makes it longer, and the next hop sees that length.
                    if frame.len() > self.max_frame_bytes && frame.starts_with('{') {
                        return Err(self.fail());
                    }
                    return Ok(Some(frame));
                }
            }
        }
        Err(FrameTooLarge { limit: self.max_frame_bytes })
    }

    /// Looks at the bytes from `new` on while they are in the cache, and the peer writes the rest.
    fn widen(&self, plain: Range<usize>, new: usize) -> Range<usize> {
        let stretch = if plain.end == new { plain.start } else { new }..self.buffer.len();
        if stretch.len() > plain.len() && is_plain(&self.buffer[new..]) { stretch } else { plain }
    }

    /// A large frame takes its buffer with it. That of a huge one is used again if another is
    /// well under way, which saves a page fault for every 4 KiB.
    #[inline]
    fn take_line(&mut self, length: usize) -> Bytes {
        if length < self.huge_bytes / 4 {
            self.leave_buffer();
        }
        let line = self.buffer.split_to(length).freeze();
        // Copying a rest that is longer than the frame would take quadratic time.
        if length > (4 * self.largest_read).min(LARGEST_READ).max(self.buffer.len()) {
            match length >= HUGE_BYTES && self.buffer.len() >= SMALLEST_READ {
                true => self.huge_bytes = self.huge_bytes.max(length),
                false => self.leave_buffer(),
            }
        }
        line
    }

    fn leave_buffer(&mut self) {
        (self.buffer, self.huge_bytes) = (BytesMut::from(&self.buffer[..]), 0);
    }

    fn fail(&mut self) -> FrameTooLarge {
        (self.state, self.buffer) = (State::Failed, BytesMut::new());
        FrameTooLarge { limit: self.max_frame_bytes }
    }

    /// Handles a line past the limit: log text loses its end, and anything else is fatal.
    #[cold]
    fn cut_short(&mut self, content: Range<usize>) -> Result<Frame, FrameTooLarge> {
        let text = &self.buffer[content];
        if matches!(text.first(), None | Some(b'{')) {
            return Err(self.fail());
        }
        self.state = State::SkippingLongLogLine;
        Ok(Frame::new(text[..text.len().min(self.max_frame_bytes).min(1024)].to_vec()))
    }
}

/// Where a line's content is, without the decoration around it.
#[inline]
fn content(line: &[u8]) -> Range<usize> {
    if let [b'{', .., b'}'] = line {
        return 0..line.len();
    }
    let start = decoration_length(line);
    let mut text = line[start..].trim_ascii_end();
    if text.starts_with(b"{")
        && let Some(escape) = memchr::memchr(ESCAPE, text)
        && escape + decoration_length(&text[escape..]) == text.len()
    {
        text = text[..escape].trim_ascii_end();
    }
    start..start + text.len()
}

/// How many leading bytes are white space, byte-order marks or escape codes (ECMA-48).
fn decoration_length(line: &[u8]) -> usize {
    let mut rest = line;
    loop {
        let after = match rest {
            [b' ' | b'\t' | b'\r' | 0x07 | 0x08 | 0x0e | 0x0f, after @ ..] => Some(after),
            [0xef, 0xbb, 0xbf, after @ ..] => Some(after),
            [ESCAPE, b'[', code @ ..] => past(code, |byte| byte >= 0x40),
            // A string ends at a bell, or at the escape of its terminator.
            [ESCAPE, b']' | b'P' | b'X' | b'^' | b'_', code @ ..] => {
                memchr::memchr2(0x07, ESCAPE, code).map(|end| &code[end..])
            }
            [ESCAPE, code @ ..] => past(code, |byte| byte >= 0x30),
            _ => None,
        };
        match after {
            Some(after) => rest = after,
            None => return line.len() - rest.len(),
        }
    }
}

fn past(code: &[u8], is_final: impl Fn(u8) -> bool) -> Option<&[u8]> {
    let end = code.iter().position(|&byte| is_final(byte))?;
    // No terminal ends a code with a brace: that is a frame after a code that was cut short.
    Some(&code[end + usize::from(code[end] != b'{')..])
}
