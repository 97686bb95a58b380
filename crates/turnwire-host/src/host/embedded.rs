//! Keepers as tasks of this process.

use std::{collections::HashMap, io, sync::Arc};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use turnwire::Transport;

use super::{keepers::Keepers, links, socket::Sockets};
use crate::{journal::KeeperAddress, keeper::KeeperOptions};

pub(super) struct Embedded {
    parts: KeeperOptions,
    sockets: Option<Sockets>,
    doors: Arc<Mutex<HashMap<String, mpsc::Sender<Transport>>>>,
    tasks: TaskTracker,
    finishing: CancellationToken,
}

impl Embedded {
    pub fn new(parts: KeeperOptions, sockets: Option<Sockets>) -> Self {
        Self {
            parts,
            sockets,
            doors: Arc::default(),
            tasks: TaskTracker::new(),
            finishing: CancellationToken::new(),
        }
    }
}

#[async_trait]
impl Keepers for Embedded {
    async fn start(&self) -> io::Result<Transport> {
        let (name, (near, far), (door, mut knocks)) =
            (Sockets::new_name(), links::pair(), mpsc::channel(16));
        let outside = match &self.sockets {
            Some(sockets) => sockets.accept(&name, sockets.bind(&name)?)?.boxed(),
            None => stream::pending().boxed(),
        };
        let arrivals =
            stream::select(stream::poll_fn(move |context| knocks.poll_recv(context)), outside);
        self.doors.lock().insert(name.clone(), door);
        let (parts, doors, finishing) =
            (self.parts.clone(), self.doors.clone(), self.finishing.clone());
        self.tasks.spawn(async move {
            let address = KeeperAddress { socket: name.clone(), process: None };
            parts.run(address, far, arrivals, finishing).await;
            doors.lock().remove(&name);
        });
        Ok(near)
    }

    async fn connect(&self, socket: &str) -> io::Result<Transport> {
        let door = self.doors.lock().get(socket).cloned();
        match (door, &self.sockets) {
            (Some(door), _) => {
                let (near, far) = links::pair();
                door.send(far)
                    .await
                    .map(|()| near)
                    .map_err(|_| io::ErrorKind::ConnectionRefused.into())
            }
            (None, Some(sockets)) => sockets.connect(socket).await,
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    async fn finish(&self) {
        self.finishing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
