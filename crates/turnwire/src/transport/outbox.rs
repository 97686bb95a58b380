use std::{
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Batch, CloseReason, FrameWriter, share::LEAN_BYTES};
use crate::panics::close_on_panic;

/// With this much queued, senders wait.
const FULL_BYTES: usize = 128 << 10;
/// How long a hang-up waits for a peer that does not read.
const HANG_UP_GRACE: Duration = Duration::from_secs(1);

/// One ordered queue in front of a [`FrameWriter`], shared by any number of senders.
///
/// A task sends all that is queued in one write, and never waits for more. Clones share the queue;
/// call [`close`](Self::close) or [`hang_up`](Self::hang_up) to end the task.
#[derive(Clone)]
pub struct Outbox(Arc<OutboxState>);

#[derive(Default)]
struct OutboxState {
    queue: Mutex<Queue>,
    has_room: Notify,
    hung_up: CancellationToken,
    finished: CancellationToken,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    full_bytes: usize,
    closed: Option<CloseReason>,
    idle_writer: Option<Waker>,
}

impl Outbox {
    /// Starts the writing task.
    pub fn start(writer: Box<dyn FrameWriter>) -> Self {
        Self::start_with(writer, FULL_BYTES)
    }

    /// The same, full at 3 KiB and with no buffer while it is idle, for a program that has a
    /// thousand of them.
    pub fn start_lean(writer: Box<dyn FrameWriter>) -> Self {
        Self::start_with(writer, LEAN_BYTES)
    }

    fn start_with(mut writer: Box<dyn FrameWriter>, full_bytes: usize) -> Self {
        let queue = Mutex::new(Queue { full_bytes, ..Queue::default() });
        let outbox = Self(Arc::new(OutboxState { queue, ..OutboxState::default() }));
        let task = outbox.clone();
        tokio::spawn(async move {
            let _finished = task.0.finished.clone().drop_guard();
            if let Err(reason) = close_on_panic(task.write_all(&mut *writer)).await {
                task.close_with(reason);
            }
            task.0.queue.lock().batch = Batch::default();
            writer.close().await;
        });
        outbox
    }

    async fn write_all(&self, writer: &mut dyn FrameWriter) -> Result<(), CloseReason> {
        let mut batch = Batch::default();
        let mut give_up = std::pin::pin!(async {
            self.0.hung_up.cancelled().await;
            tokio::time::sleep(HANG_UP_GRACE).await;
        });
        while std::future::poll_fn(|context| self.take(&mut batch, context.waker())).await {
            tokio::select! {
                biased;
                written = writer.write(&batch) => written?,
                () = &mut give_up => break,
            }
            batch.clear();
        }
        Ok(())
    }

    /// Swaps the queue with the empty `batch`; `false` when it is closed and empty.
    fn take(&self, batch: &mut Batch, waker: &Waker) -> Poll<bool> {
        let mut queue = self.0.queue.lock();
        if queue.batch.is_empty() && queue.closed.is_none() {
            queue.idle_writer = Some(waker.clone());
            if queue.full_bytes == LEAN_BYTES {
                (queue.batch, *batch) = Default::default();
            }
            return Poll::Pending;
        }
        std::mem::swap(&mut queue.batch, batch);
        if batch.len() >= queue.full_bytes {
            self.0.has_room.notify_one();
        }
        Poll::Ready(!batch.is_empty())
    }

    /// Queues whatever `write` appends, without waiting. For frames whose number is bounded
    /// elsewhere, such as responses.
    pub fn push<T>(&self, write: impl FnOnce(&mut Batch) -> T) -> Result<T, CloseReason> {
        self.0.queue.lock().append(write)
    }

    /// Waits for room, then queues whatever `write` appends.
    #[inline]
    pub async fn send<T>(&self, write: impl FnOnce(&mut Batch) -> T) -> Result<T, CloseReason> {
        // A sender in a tight loop must let the writer run.
        tokio::task::coop::consume_budget().await;
        {
            let mut queue = self.0.queue.lock();
            if !queue.is_full() {
                return queue.append(write);
            }
        }
        self.room().await;
        self.push(write)
    }

    /// Waits until a sender may queue a frame. Senders take turns, first come first served.
    pub async fn room(&self) {
        if !self.is_full() {
            return;
        }
        let turn = self.0.has_room.notified();
        let mut turn = std::pin::pin!(turn);
        turn.as_mut().enable();
        if self.is_full() {
            turn.await;
        }
        // Waking them one by one keeps a thousand senders from all waking for each write.
        if !self.is_full() {
            self.0.has_room.notify_one();
        }
    }

    /// Whether senders should wait.
    pub fn is_full(&self) -> bool {
        self.0.queue.lock().is_full()
    }

    /// How many bytes are queued.
    pub fn queued_bytes(&self) -> usize {
        self.0.queue.lock().batch.len()
    }

    /// Takes no more frames, sends those queued however long that takes, and closes the writer.
    pub fn close(&self) {
        self.close_with(CloseReason::Closed);
    }

    /// The same, but waits only a second for a peer that does not read.
    pub fn hang_up(&self) {
        self.close();
        self.0.hung_up.cancel();
    }

    /// Hangs up when the guard is dropped, as it is with the future that holds it.
    #[must_use]
    pub fn hang_up_on_drop(&self) -> impl Send + use<> {
        struct Guard(Outbox);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.hang_up();
            }
        }
        Guard(self.clone())
    }

    pub(crate) fn close_with(&self, reason: CloseReason) {
        let mut queue = self.0.queue.lock();
        queue.closed.get_or_insert(reason);
        queue.wake_writer();
        self.0.has_room.notify_waiters();
    }

    /// Waits until the writer is closed, by request or by a failed write, and says why.
    pub async fn finished(&self) -> CloseReason {
        self.0.finished.cancelled().await;
        self.0.queue.lock().closed.clone().unwrap_or(CloseReason::Closed)
    }

    pub(crate) async fn hung_up(&self) {
        self.0.hung_up.cancelled().await;
    }
}

impl Queue {
    #[inline]
    fn is_full(&self) -> bool {
        self.batch.len() >= self.full_bytes && self.closed.is_none()
    }

    #[inline]
    fn append<T>(&mut self, write: impl FnOnce(&mut Batch) -> T) -> Result<T, CloseReason> {
        if let Some(reason) = &self.closed {
            return Err(reason.clone());
        }
        let written = write(&mut self.batch);
        self.wake_writer();
        Ok(written)
    }

    #[inline]
    fn wake_writer(&mut self) {
        if let Some(writer) = self.idle_writer.take() {
            writer.wake();
        }
    }
}
