//! Keepers as processes of their own, with no daemon above them.

use std::{ffi::OsString, io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::StreamExt;
use turnwire::{Transport, internal::hide_secrets};

use super::{keepers::Keepers, socket::KeeperSockets};
use crate::{
    Launcher, Process,
    journal::{Folder, KeeperAddress},
    keeper::KeeperOptions,
    unix::{daemon, signals},
};

/// Tells a keeper its socket's name. The socket itself is its standard input.
const SOCKET_VARIABLE: &str = "TURNWIRE_KEEPER";

pub(super) struct DetachedKeepers {
    pub sockets: KeeperSockets,
    pub command: Vec<OsString>,
}

#[async_trait]
impl Keepers for DetachedKeepers {
    async fn start(&self) -> io::Result<Transport> {
        // The socket exists before the keeper does, so there is no start-up to wait for.
        let name = KeeperSockets::new_name();
        let socket = self.sockets.bind(&name)?;
        let link = self.sockets.connect(&name).await?;
        let mut keeper = daemon::command(&self.command, socket);
        keeper.env(SOCKET_VARIABLE, &name);
        hide_secrets(keeper.as_std_mut());
        if let Err(error) = keeper.status().await {
            self.sockets.remove(&name);
            return Err(error);
        }
        Ok(link)
    }

    async fn connect(&self, socket: &str) -> io::Result<Transport> {
        self.sockets.connect(socket).await
    }
}

/// The body of a keeper's process, which a [detached host](super::Host::detached) starts.
pub struct KeeperProcess<L> {
    /// The host's folder.
    pub folder: PathBuf,
    /// How it starts agents.
    pub launcher: L,
    /// How long it keeps a silent agent that has no client and no turn.
    pub idle: Duration,
}

impl<L: Launcher> KeeperProcess<L> {
    /// Runs the keeper until it is idle or gets SIGTERM.
    pub async fn run(self) -> io::Result<()> {
        let name = std::env::var(SOCKET_VARIABLE)
            .map_err(|_| io::Error::other("only a host starts a keeper"))?;
        daemon::leave_terminal()?;
        daemon::allow_many_files();
        signals::disarm()?;
        let termination = signals::termination()?;
        let folder = Folder::new(self.folder);
        let arrivals = KeeperSockets(folder.clone()).accept(&name, daemon::take_socket()?)?;
        let mut arrivals = Box::pin(arrivals.take_until(termination));
        let Some(first) = arrivals.next().await else { return Ok(()) };
        let options = KeeperOptions {
            store: Arc::new(folder),
            launcher: Arc::new(self.launcher),
            idle: self.idle,
        };
        let address = KeeperAddress { socket: name, process: Process::find(std::process::id()) };
        options.run(address, first, arrivals, Default::default()).await;
        Ok(())
    }
}
