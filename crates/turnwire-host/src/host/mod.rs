//! A machine's sessions, and the ways in to them.

mod detached;
mod directory;
mod embedded;
mod keepers;
pub(crate) mod links;
mod sessions;
mod socket;

use std::{ffi::OsString, path::Path, sync::Arc, time::Duration};

use turnwire::{
    CloseReason, Transport,
    durable::{Connector, Presentation},
};

use crate::{
    Launch, Launcher, Visitor,
    journal::{Folder, Store},
    keeper::KeeperOptions,
    launch::NoAgents,
};
pub use detached::{KeeperProcess, check_own_program};
pub(crate) use directory::real_spelling;
use embedded::EmbeddedKeepers;
use keepers::Keepers;
#[cfg(feature = "cluster")]
pub(crate) use keepers::loose_matches;
pub(crate) use links::{Frames, frames};
pub(crate) use sessions::{Sessions, serve};
use socket::KeeperSockets;

/// Finds and starts keepers, and runs a gateway for each client. Clones are the same host, and any
/// number of processes may be hosts of one folder.
#[derive(Clone)]
pub struct Host {
    store: Arc<dyn Store>,
    keepers: Arc<dyn Keepers>,
}

impl Host {
    /// How long a keeper keeps a silent agent that has no client and no turn, unless told otherwise.
    pub const DEFAULT_IDLE: Duration = Duration::from_secs(600);

    /// A host whose keepers are processes that outlive it. `command` must run [`KeeperProcess::run`].
    pub fn detached(folder: impl AsRef<Path>, command: Vec<OsString>) -> Self {
        let folder = Folder::new(folder);
        let keepers = detached::DetachedKeepers { sockets: KeeperSockets(folder.clone()), command };
        Self { store: Arc::new(folder), keepers: Arc::new(keepers) }
    }

    /// A host whose keepers are tasks of this process. The `turnwire` command sees their sessions,
    /// and can attach to them, if `folder` is its own.
    pub fn embedded(folder: impl AsRef<Path>, launcher: impl Launcher) -> Self {
        let folder = Folder::new(folder);
        let options = KeeperOptions {
            store: Arc::new(folder.clone()),
            launcher: Arc::new(launcher),
            idle: Self::DEFAULT_IDLE,
        };
        Self {
            store: options.store.clone(),
            keepers: Arc::new(EmbeddedKeepers::new(options, Some(KeeperSockets(folder)))),
        }
    }

    /// The same on any store, with no sockets: only this host reaches its keepers.
    pub fn in_process(options: KeeperOptions) -> Self {
        Self {
            store: options.store.clone(),
            keepers: Arc::new(EmbeddedKeepers::new(options, None)),
        }
    }

    /// One that starts no agent, and needs neither a process nor a socket.
    pub(crate) fn for_reading(store: Arc<dyn Store>) -> Self {
        Self::in_process(KeeperOptions {
            store,
            launcher: Arc::new(NoAgents),
            idle: Duration::ZERO,
        })
    }

    /// Serves the editor that started this process with the embedded agent, and returns once the
    /// editor has left and every turn has ended.
    pub async fn serve_stdio(&self) -> Result<(), CloseReason> {
        let launch = Launch { name: Some("embedded".into()), ..Launch::default() };
        let visitor = Visitor { has_terminal: false, ..Visitor::local(Some(launch)) };
        let served = self.serve(Transport::stdio()?, visitor).await;
        self.finish().await;
        served
    }

    /// Lets the keepers in this process leave as soon as they have no client and no turn, and waits
    /// for that.
    pub async fn finish(&self) {
        self.keepers.finish().await;
    }

    /// Serves one client until it leaves: as an ordinary ACP agent, or with the extension if its
    /// `initialize` opts in.
    pub async fn serve(&self, client: Transport, visitor: Visitor) -> Result<(), CloseReason> {
        self.serve_with(client, visitor, Presentation::default()).await
    }

    /// The same, with options for an ordinary client.
    pub async fn serve_with(
        &self,
        client: Transport,
        visitor: Visitor,
        options: Presentation,
    ) -> Result<(), CloseReason> {
        serve(Arc::new(self.clone()), client, visitor, options).await
    }

    /// A way in for a [`Resumer`](turnwire::durable::Resumer) of this process.
    pub fn connector(&self, visitor: Visitor) -> impl Connector + use<> {
        sessions::InProcessConnector { sessions: Arc::new(self.clone()), visitor }
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Host").finish_non_exhaustive()
    }
}
