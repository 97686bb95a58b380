//! Text from a process, on its way from that process's task to the keeper's.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Clones are the same tap. Its writer never waits, so past a limit only the latest bytes are kept.
#[derive(Clone)]
pub(super) struct Tap {
    unread: Arc<Mutex<Unread>>,
    news: Arc<Notify>,
    max_unread_bytes: usize,
}

#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    has_gap: bool,
}

impl Tap {
    /// `news` is notified of each write.
    pub fn new(news: Arc<Notify>, max_unread_bytes: usize) -> Self {
        Self { unread: Arc::default(), news, max_unread_bytes }
    }

    pub fn write(&self, bytes: &[u8]) {
        let mut unread = self.unread.lock();
        unread.bytes.extend_from_slice(bytes);
        if unread.bytes.len() > self.max_unread_bytes {
            let excess = unread.bytes.len() - self.max_unread_bytes / 2;
            unread.bytes.drain(..excess);
            unread.has_gap = true;
        }
        self.news.notify_one();
    }

    /// Takes what has been written. Unless it `is_last`, half a character waits for its rest.
    pub fn read(&self, is_last: bool) -> String {
        let mut unread = self.unread.lock();
        let last_chunk = unread.bytes.utf8_chunks().last().filter(|_| !is_last);
        let end = unread.bytes.len() - last_chunk.map_or(0, |chunk| chunk.invalid().len());
        let gap =
            if std::mem::take(&mut unread.has_gap) { "\n[some output is left out]\n" } else { "" };
        let text = format!("{gap}{}", String::from_utf8_lossy(&unread.bytes[..end]));
        unread.bytes.drain(..end);
        text
    }
}
