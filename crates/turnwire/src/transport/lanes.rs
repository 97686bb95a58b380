use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures_util::future::{select_all, try_join_all};
use tokio::sync::Mutex;

use super::{
    Batch, Carrier, CloseReason, FrameReader, FrameWriter, Packet, Transport, async_trait,
};
use crate::durable::wire;

/// A [`Carrier`] that deals packets out over several transports, such as sockets on different
/// routes. Each lane keeps its own order, and none keeps order with the others.
///
/// Losing one lane ends them all.
pub struct Lanes {
    readers: Mutex<Vec<Box<dyn FrameReader>>>,
    writers: Vec<Arc<Mutex<Box<dyn FrameWriter>>>>,
    next_lane: AtomicUsize,
}

impl Lanes {
    /// Takes the lanes, in any order.
    ///
    /// # Panics
    ///
    /// If there are none.
    pub fn new(lanes: impl IntoIterator<Item = Transport>) -> Self {
        let (mut readers, writers): (Vec<_>, Vec<_>) =
            lanes.into_iter().map(|lane| (lane.reader, Arc::new(Mutex::new(lane.writer)))).unzip();
        assert!(!readers.is_empty(), "a carrier needs at least one lane");
        for reader in &mut readers {
            reader.limit_frames(wire::MAX_FRAME_BYTES);
        }
        Self { readers: Mutex::new(readers), writers, next_lane: AtomicUsize::new(0) }
    }

    /// In the background: a write under way ends only if the peer reads on, and the peer's only if
    /// we do.
    fn close_writers(&self) {
        for writer in self.writers.clone() {
            tokio::spawn(async move { writer.lock().await.close().await });
        }
    }
}

#[async_trait]
impl Carrier for Lanes {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let mut batches = vec![Batch::default(); self.writers.len()];
        let first = self.next_lane.fetch_add(packets.len(), Ordering::Relaxed);
        for (index, packet) in packets.iter().enumerate() {
            batches[first.wrapping_add(index) % self.writers.len()].packet(packet);
        }
        let used = self.writers.iter().zip(&batches).filter(|(_, batch)| !batch.is_empty());
        let writes = used.map(async |(writer, batch)| writer.lock().await.write(batch).await);
        try_join_all(writes.collect::<Vec<_>>()).await.map(drop)
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        let mut readers = self.readers.lock().await;
        while !readers.is_empty() {
            let mut reads = Vec::new();
            for reader in readers.iter_mut() {
                reads.push(Box::pin(async move {
                    let mut frames = Vec::new();
                    reader.read(&mut frames).await.map(|()| frames)
                }));
            }
            let (read, lane, _) = select_all(reads).await;
            let reader = readers.remove(lane);
            match read {
                Ok(frames) => {
                    // To the back, so that a busy lane starves no other.
                    readers.push(reader);
                    let foreign = || CloseReason::Failed("a frame has no envelope".into());
                    for frame in frames {
                        packets.push(Packet::from_json(&frame).ok_or_else(foreign)?);
                    }
                    return Ok(());
                }
                // The peer does likewise, so the other lanes end too, after what they still carry.
                Err(CloseReason::PeerClosed) => self.close_writers(),
                Err(reason) => return Err(reason),
            }
        }
        Err(CloseReason::PeerClosed)
    }
}
