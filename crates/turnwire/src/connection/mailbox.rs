use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::panics::survive;

const MAX_ITEMS: usize = 65_536;
const MAX_BYTES: usize = 16 << 20;

/// Hands items from the reader to user code, in order, on a task of its own. It never makes the
/// reader wait: past its limits it drops items, and says in their place how many.
pub(crate) struct Mailbox<T> {
    queue: Arc<Mutex<Queue<T>>>,
    doorbell: mpsc::Sender<()>,
}

struct Queue<T> {
    /// An item or a count of dropped ones, with its size.
    entries: VecDeque<(Result<T, u64>, usize)>,
    bytes: usize,
}

impl<T: Send + 'static> Mailbox<T> {
    /// `handle` gets each item, or how many were dropped. The task ends after the mailbox does.
    pub fn start<F: Future<Output = ()> + Send>(
        mut handle: impl FnMut(Result<T, u64>) -> F + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let queue = Arc::new(Mutex::new(Queue { entries: VecDeque::new(), bytes: 0 }));
        let (doorbell, mut rings) = mpsc::channel(1);
        let mailbox = Self { queue: queue.clone(), doorbell };
        let task = tokio::spawn(async move {
            let next = || queue.lock().pop();
            while rings.recv().await.is_some() {
                while let Some(entry) = next() {
                    survive(async { handle(entry).await }).await;
                    tokio::task::coop::consume_budget().await;
                }
            }
        });
        (mailbox, task)
    }

    pub fn post(&self, item: T, bytes: usize) {
        self.queue.lock().push(item, bytes);
        _ = self.doorbell.try_send(());
    }
}

impl<T> Queue<T> {
    fn push(&mut self, item: T, bytes: usize) {
        if self.entries.len() < MAX_ITEMS && self.bytes < MAX_BYTES {
            self.bytes += bytes;
            self.entries.push_back((Ok(item), bytes));
        } else if let Some((Err(missed), _)) = self.entries.back_mut() {
            *missed += 1;
        } else {
            self.entries.push_back((Err(1), 0));
        }
    }

    fn pop(&mut self) -> Option<Result<T, u64>> {
        let (entry, bytes) = self.entries.pop_front()?;
        self.bytes -= bytes;
        Some(entry)
    }
}
