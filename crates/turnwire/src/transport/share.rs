//! How much each of a process's lean streams reads at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::{
    sync::Semaphore,
    task::{JoinHandle, yield_now},
};

/// What the streams divide among themselves.
const BUDGET_BYTES: usize = 2 << 20;
/// The least that one gets.
pub(super) const LEAN_BYTES: usize = 3 << 10;
/// The least that a busy one gets, since each read wakes every stage behind it.
const BUSY_BYTES: usize = 16 << 10;
/// More busy ones than this take turns.
const CROWD: usize = 16;

static OPEN: AtomicUsize = AtomicUsize::new(0);
static BUSY: AtomicUsize = AtomicUsize::new(0);
static TURNS: Semaphore = Semaphore::const_new(4);

/// One stream's part of the budget. Busy ones, whose last read was full, divide it among themselves.
/// A stalled one stays busy, as what it read is still held.
pub(super) struct Share {
    is_busy: bool,
    /// Kept, so that a cancelled read does not lose its place.
    turn: Option<JoinHandle<()>>,
}

impl Share {
    pub fn new() -> Self {
        OPEN.fetch_add(1, Relaxed);
        Self { is_busy: false, turn: None }
    }

    /// How much to read now. In a crowd a few go at a time, so that their frames have left the
    /// process before the next ones are read.
    pub async fn next_read(&mut self) -> usize {
        if !self.is_busy {
            return (BUDGET_BYTES / OPEN.load(Relaxed)).max(LEAN_BYTES);
        }
        if BUSY.load(Relaxed) > CROWD {
            // In a task, since a reader that is no longer polled must not keep its turn.
            let turn = async {
                let _turn = TURNS.acquire().await;
                yield_now().await;
            };
            _ = self.turn.get_or_insert_with(|| tokio::spawn(turn)).await;
        }
        self.turn = None;
        (BUDGET_BYTES / BUSY.load(Relaxed)).max(BUSY_BYTES)
    }

    pub fn set_busy(&mut self, is_busy: bool) {
        match (std::mem::replace(&mut self.is_busy, is_busy), is_busy) {
            (false, true) => _ = BUSY.fetch_add(1, Relaxed),
            (true, false) => _ = BUSY.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set_busy(false);
        OPEN.fetch_sub(1, Relaxed);
    }
}
