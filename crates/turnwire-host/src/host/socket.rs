//! The sockets that keepers are reached through.

use std::{io, time::Duration};

use futures_util::Stream;
use turnwire::Transport;

use super::links;
use crate::{
    journal::Folder,
    unix::sockets::{self, BoundSocket, Listener},
};

/// The keepers' sockets in one host's folder.
#[derive(Clone)]
pub(super) struct KeeperSockets(pub Folder);

impl KeeperSockets {
    pub fn new_name() -> String {
        format!("{:.16}", uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn bind(&self, name: &str) -> io::Result<BoundSocket> {
        BoundSocket::bind(&self.0.socket(name)?)
    }

    pub async fn connect(&self, name: &str) -> io::Result<Transport> {
        sockets::connect(&self.0.socket(name)?).await.map(links::over)
    }

    pub fn remove(&self, name: &str) {
        _ = self.0.socket(name).and_then(std::fs::remove_file);
    }

    /// The links that arrive. Dropping the stream removes the socket.
    pub fn accept(
        &self,
        name: &str,
        socket: BoundSocket,
    ) -> io::Result<impl Stream<Item = Transport> + use<>> {
        let socket =
            OpenSocket { listener: socket.listen()?, sockets: self.clone(), name: name.into() };
        Ok(futures_util::stream::unfold(socket, async |socket| {
            Some((socket.next_link().await, socket))
        }))
    }
}

/// A socket that is being listened to. Dropping it removes its file.
struct OpenSocket {
    listener: Listener,
    sockets: KeeperSockets,
    name: String,
}

impl OpenSocket {
    async fn next_link(&self) -> Transport {
        loop {
            match self.listener.accept().await {
                Ok(connection) => return links::over(connection),
                // The process is most likely out of descriptors, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

impl Drop for OpenSocket {
    fn drop(&mut self) {
        self.sockets.remove(&self.name);
    }
}
