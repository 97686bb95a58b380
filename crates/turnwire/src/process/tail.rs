use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The last bytes of a process's output.
pub(crate) struct Tail {
    limit: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    bytes: VecDeque<u8>,
    is_truncated: bool,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { limit, kept: Mutex::default() }
    }

    /// Reads `output` to its end, showing each piece to `watch`.
    pub async fn follow(&self, mut output: impl AsyncRead + Unpin, mut watch: impl FnMut(&[u8])) {
        let mut piece = Vec::with_capacity(64 << 10);
        while output.read_buf(&mut piece).await.is_ok_and(|size| size > 0) {
            watch(&piece);
            let mut kept = self.kept.lock();
            kept.bytes.extend(&piece);
            let excess = kept.bytes.len().saturating_sub(self.limit);
            kept.bytes.drain(..excess);
            kept.is_truncated |= excess > 0;
            piece.clear();
        }
    }

    /// The text from a character's start, and whether earlier output was dropped.
    pub fn text(&self) -> (String, bool) {
        let mut kept = self.kept.lock();
        let is_truncated = kept.is_truncated;
        let bytes = kept.bytes.make_contiguous();
        let cut = bytes.iter().take(3).take_while(|byte| is_truncated && **byte & 0xc0 == 0x80);
        (String::from_utf8_lossy(&bytes[cut.count()..]).into_owned(), is_truncated)
    }
}
