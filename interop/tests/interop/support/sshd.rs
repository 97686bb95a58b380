//! OpenSSH's server on loopback. The test accepts each connection and hands it to `sshd -i`, so it
//! needs no fixed port, and holds a socket to cut.

use std::{
    net::{Shutdown, TcpStream},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
};

use tempfile::TempDir;
use tokio::{net::TcpListener, process::Command, task::JoinHandle};

use super::{host::Host, installed, turnwire_path};

pub struct Sshd {
    /// The far side.
    pub host: Host,
    folder: TempDir,
    port: u16,
    sockets: Arc<Mutex<Vec<TcpStream>>>,
    acceptor: JoinHandle<()>,
}

impl Sshd {
    pub async fn start() -> Self {
        let (host, folder) = (Host::new(), TempDir::new().unwrap());
        super::ssh_config::write(folder.path()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut sshd = Command::new(installed("/usr/sbin/sshd"));
        sshd.args(["-i", "-e", "-f"]).arg(folder.path().join("sshd_config"));
        let sockets = Arc::<Mutex<Vec<TcpStream>>>::default();
        let acceptor = tokio::spawn(accept(listener, sshd, sockets.clone()));
        Self { host, folder, port, sockets, acceptor }
    }

    /// A `turnwire` command on the near side, which shares no files with the far one.
    pub fn turnwire(&self, arguments: &[&str]) -> Command {
        let (near, far) = (self.folder.path().display(), self.host.home().display());
        let remote_command = format!("env TURNWIRE_HOME='{far}' '{}'", turnwire_path());
        let mut command = self.host.turnwire(arguments);
        command
            .env("TURNWIRE_HOME", self.folder.path().join("turnwire"))
            .env("TURNWIRE_HOST", format!("ssh://127.0.0.1:{}", self.port))
            .env("TURNWIRE_SSH", format!("ssh -F '{near}/ssh_config'"))
            .env("TURNWIRE_REMOTE_COMMAND", remote_command);
        command
    }

    /// Breaks the connection made since the last cut. There must be exactly one.
    pub fn cut(&self) {
        let sockets = std::mem::take(&mut *self.sockets.lock().unwrap());
        assert_eq!(sockets.len(), 1, "connections since the last cut");
        sockets[0].shutdown(Shutdown::Both).unwrap();
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.acceptor.abort();
        // Each sshd ends with its connection.
        for socket in self.sockets.lock().into_iter().flat_map(|mut it| std::mem::take(&mut *it)) {
            _ = socket.shutdown(Shutdown::Both);
        }
    }
}

async fn accept(listener: TcpListener, mut sshd: Command, sockets: Arc<Mutex<Vec<TcpStream>>>) {
    loop {
        let socket = listener.accept().await.unwrap().0.into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        let copy = || OwnedFd::from(socket.try_clone().unwrap());
        sshd.stdin(copy()).stdout(copy()).spawn().unwrap();
        sockets.lock().unwrap().push(socket);
    }
}
