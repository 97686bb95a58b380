//! Keepers as processes of their own, with no daemon above them.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::time::timeout;
use turnwire::{Transport, internal::hide_secrets};

use super::{keepers::Keepers, socket::KeeperSockets};
use crate::{
    Launcher, Process,
    journal::{Folder, KeeperAddress, Store},
    keeper::KeeperOptions,
    unix::{
        daemon, signals,
        systemd::{self, Manager},
    },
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
        if let Some(program) = self.command.first() {
            check_own_program(program)?;
        }
        if let Some(manager) = Manager::find().await
            && let Ok(link) = self.start_under(Some(manager)).await
        {
            return Ok(link);
        }
        self.start_under(None).await
    }

    async fn connect(&self, socket: &str) -> io::Result<Transport> {
        self.sockets.connect(socket).await
    }
}

/// Fails with advice if the `turnwire` at this path has gone since its caller started.
pub fn check_own_program(program: &OsStr) -> io::Result<()> {
    daemon::check_program(program).map_err(|error| {
        let advice = format!(
            "{} can no longer be run: {error}. If an upgrade has moved or removed it, restart \
             `turnwire serve`, or the editor that runs `turnwire acp`, with the new one",
            program.display()
        );
        io::Error::new(error.kind(), advice)
    })
}

impl DetachedKeepers {
    /// Each attempt has a socket of its own, so a keeper that starts too late has no client, and leaves.
    async fn start_under(&self, manager: Option<Manager>) -> io::Result<Transport> {
        // The socket exists before the keeper does, so there is no start-up to wait for.
        let name = KeeperSockets::new_name();
        let socket = self.sockets.bind(&name)?;
        let link = self.sockets.connect(&name).await?;
        let scope = manager.map(|manager| manager.scope(&format!("turnwire-keeper-{name}")));
        let mut keeper = daemon::command(scope, &self.command, socket);
        keeper.env(SOCKET_VARIABLE, &name);
        hide_secrets(keeper.as_std_mut());
        let status = match manager {
            Some(_) => {
                timeout(systemd::PATIENCE, keeper.status()).await.map_err(Into::into).flatten()
            }
            None => keeper.status().await,
        };
        let error = match status {
            Ok(status) if status.success() => return Ok(link),
            Ok(status) => io::Error::other(format!("the shell that starts it ended with {status}")),
            Err(error) => error,
        };
        self.sockets.remove(&name);
        Err(error)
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
        let log = folder.open_log(&name);
        std::panic::set_hook(Box::new(move |panic| log.note(panic)));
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
