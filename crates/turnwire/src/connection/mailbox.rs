use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use tokio::{sync::mpsc, task::JoinHandle};

const MAX_ITEMS: usize = 65_536;
const MAX_BYTES: usize = 16 << 20;

/// Hands items from the reader to user code, in order, on a task of its own. It never makes the
/// reader wait: past its limits it drops items, and says how many.
pub(crate) struct Mailbox<T> {
    sender: mpsc::Sender<(T, usize)>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    bytes: AtomicUsize,
    missed: AtomicU64,
}

impl<T: Send + 'static> Mailbox<T> {
    /// `handle` gets each item, or how many were dropped. The task ends after the mailbox does.
    pub fn start<F: Future<Output = ()> + Send>(
        mut handle: impl FnMut(Result<T, u64>) -> F + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let (sender, mut receiver) = mpsc::channel(MAX_ITEMS);
        let mailbox = Self { sender, counts: Arc::default() };
        let counts = mailbox.counts.clone();
        let task = tokio::spawn(async move {
            while let Some((item, bytes)) = receiver.recv().await {
                counts.bytes.fetch_sub(bytes, Relaxed);
                handle(Ok(item)).await;
                if let missed @ 1.. = counts.missed.swap(0, Relaxed) {
                    handle(Err(missed)).await;
                }
            }
        });
        (mailbox, task)
    }

    pub fn post(&self, item: T, bytes: usize) {
        let has_room = self.counts.bytes.fetch_add(bytes, Relaxed) < MAX_BYTES;
        if !has_room || self.sender.try_send((item, bytes)).is_err() {
            self.counts.bytes.fetch_sub(bytes, Relaxed);
            self.counts.missed.fetch_add(1, Relaxed);
        }
    }
}
