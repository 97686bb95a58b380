//! Keepers as processes of their own, with no daemon above them.

use std::{
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixListener,
    },
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures_util::StreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use turnwire::{Transport, transport::hide_secrets};

use super::{keepers::Keepers, socket::Sockets};
use crate::{
    Launcher, Process,
    journal::{Folder, KeeperAddress},
    keeper::KeeperOptions,
};

/// Tells a keeper its socket's name. The socket itself is its standard input.
const SOCKET_VARIABLE: &str = "TURNWIRE_KEEPER";

pub(super) struct Detached {
    pub sockets: Sockets,
    pub command: Vec<OsString>,
}

#[async_trait]
impl Keepers for Detached {
    async fn start(&self) -> io::Result<Transport> {
        // The socket exists before the keeper does, so there is no start-up to wait for.
        let name = Sockets::new_name();
        let listener = OwnedFd::from(self.sockets.bind(&name)?);
        let link = self.sockets.connect(&name).await?;
        // A pipe that we inherited would never end while the keeper had it.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        // The shell leaves at once, so an editor that kills its children's children misses the keeper.
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", r#"exec 3<&0; "$@" <&3 3<&- &"#, "sh"]).args(&self.command);
        shell.env(SOCKET_VARIABLE, &name).process_group(0);
        hide_secrets(shell.as_std_mut());
        let started =
            shell.stdin(listener).stdout(Stdio::null()).stderr(Stdio::null()).status().await;
        started.map(|_| link).inspect_err(|_| self.sockets.remove(&name))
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
    /// Keeps until it is not needed, or gets TERM.
    pub async fn run(self) -> io::Result<()> {
        let name = std::env::var(SOCKET_VARIABLE)
            .map_err(|_| io::Error::other("only a host starts a keeper"))?;
        rustix::process::setsid()?;
        allow_many_files();
        // A background job ignores these, and the agent would inherit that. With a handler, the last
        // makes a write past the size limit fail, as on a full disk.
        for kind in [
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()),
        ] {
            drop(signal(kind)?);
        }
        let mut terminate = signal(SignalKind::terminate())?;
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        let folder = Folder::new(self.folder);
        let arrivals = Sockets(folder.clone()).accept(&name, listener)?;
        let mut arrivals = Box::pin(arrivals.take_until(async move { terminate.recv().await }));
        let Some(first) = arrivals.next().await else { return Ok(()) };
        let parts = KeeperOptions {
            store: Arc::new(folder),
            launcher: Arc::new(self.launcher),
            idle: self.idle,
        };
        parts
            .run(
                KeeperAddress { socket: name, process: Process::find(std::process::id()) },
                first,
                arrivals,
                Default::default(),
            )
            .await;
        Ok(())
    }
}

/// Each session and each client takes a few descriptors, and the usual limit is 1,024.
pub(crate) fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
