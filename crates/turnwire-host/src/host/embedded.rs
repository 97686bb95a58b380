//! Keepers as tasks of this process.

use std::{collections::HashMap, io, sync::Arc};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use turnwire::Transport;

use super::{keepers::Keepers, links, socket::KeeperSockets};
use crate::{journal::KeeperAddress, keeper::KeeperOptions};

pub(super) struct EmbeddedKeepers {
    options: KeeperOptions,
    sockets: Option<KeeperSockets>,
    /// Takes new links to each keeper, by the name of its socket.
    inboxes: Arc<Mutex<HashMap<String, mpsc::Sender<Transport>>>>,
    tasks: TaskTracker,
    finishing: CancellationToken,
}

impl EmbeddedKeepers {
    pub fn new(options: KeeperOptions, sockets: Option<KeeperSockets>) -> Self {
        Self {
            options,
            sockets,
            inboxes: Arc::default(),
            tasks: TaskTracker::new(),
            finishing: CancellationToken::new(),
        }
    }
}

#[async_trait]
impl Keepers for EmbeddedKeepers {
    async fn start(&self) -> io::Result<Transport> {
        let name = KeeperSockets::new_name();
        let (near, far) = links::pair();
        let (inbox, mut from_this_process) = mpsc::channel(16);
        let from_other_processes = match &self.sockets {
            Some(sockets) => sockets.accept(&name, sockets.bind(&name)?)?.boxed(),
            None => stream::pending().boxed(),
        };
        let arrivals = stream::select(
            stream::poll_fn(move |context| from_this_process.poll_recv(context)),
            from_other_processes,
        );
        self.inboxes.lock().insert(name.clone(), inbox);
        let (options, inboxes, finishing) =
            (self.options.clone(), self.inboxes.clone(), self.finishing.clone());
        self.tasks.spawn(async move {
            let address = KeeperAddress { socket: name.clone(), process: None };
            options.run(address, far, arrivals, finishing).await;
            inboxes.lock().remove(&name);
        });
        Ok(near)
    }

    async fn connect(&self, socket: &str) -> io::Result<Transport> {
        let inbox = self.inboxes.lock().get(socket).cloned();
        match (inbox, &self.sockets) {
            (Some(inbox), _) => {
                let (near, far) = links::pair();
                inbox
                    .send(far)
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
