//! Takes a connection away from whatever serves it.

use std::{pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;
use turnwire::{
    CloseReason, Transport,
    transport::{Batch, Frame, FrameReader, FrameWriter},
};

/// How long the service has to notice, and to end its own tasks.
const WINDING_UP: Duration = Duration::from_secs(10);

/// Serves `client`. Once `deadline` comes nothing passes either way, and the connection is closed.
/// Merely dropping the service would leave it open, since another task holds its writer.
pub(super) async fn serve_until<F: Future>(
    deadline: impl Future<Output = ()>,
    client: Transport,
    serve: impl FnOnce(Transport) -> F,
) {
    let (cut, writer) = (CancellationToken::new(), Arc::new(Mutex::new(client.writer)));
    let mut served = pin!(serve(Transport::new(
        Cuttable { half: client.reader, cut: cut.clone() },
        Cuttable { half: writer.clone(), cut: cut.clone() },
    )));
    tokio::select! {
        biased;
        () = deadline => cut.cancel(),
        _ = &mut served => return,
    }
    _ = tokio::join!(async { writer.lock().await.close().await }, timeout(WINDING_UP, served));
}

struct Cuttable<T> {
    half: T,
    cut: CancellationToken,
}

#[async_trait]
impl FrameReader for Cuttable<Box<dyn FrameReader>> {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let read = self.cut.run_until_cancelled(self.half.read(frames));
        read.await.unwrap_or(Err(CloseReason::Closed))
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.half.limit_frames(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.half.progress()
    }
}

#[async_trait]
impl FrameWriter for Cuttable<Arc<Mutex<Box<dyn FrameWriter>>>> {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        let write = async { self.half.lock().await.write(batch).await };
        self.cut.run_until_cancelled(write).await.unwrap_or(Err(CloseReason::Closed))
    }

    async fn close(&mut self) {
        self.half.lock().await.close().await;
    }
}
