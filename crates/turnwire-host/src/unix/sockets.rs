//! Local sockets, which work however long their paths are.

use std::{
    io,
    os::unix::net,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tokio::net::{
    UnixListener, UnixStream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};

use super::files;

/// A socket's address has room for about this much on every platform.
const MAX_ADDRESS_BYTES: usize = 100;

/// The input and the output of a connected socket.
pub type Connection = (OwnedReadHalf, OwnedWriteHalf);

/// A socket that queues its callers until this process or another listens to it.
pub struct BoundSocket(pub(super) net::UnixListener);

impl BoundSocket {
    /// Makes a socket that only its owner can connect to.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let (short, _link) = shortened(path)?;
        let listener = net::UnixListener::bind(short)?;
        files::make_private(path)?;
        Ok(Self(listener))
    }

    pub fn listen(self) -> io::Result<Listener> {
        self.0.set_nonblocking(true)?;
        Ok(Listener(UnixListener::from_std(self.0)?))
    }
}

/// A socket whose callers this process accepts.
pub struct Listener(UnixListener);

impl Listener {
    pub async fn accept(&self) -> io::Result<Connection> {
        let (stream, _) = self.0.accept().await?;
        Ok(stream.into_split())
    }
}

pub async fn connect(path: &Path) -> io::Result<Connection> {
    let (short, _link) = shortened(path)?;
    Ok(UnixStream::connect(short).await?.into_split())
}

/// A long path is reached through a link in a private temporary folder, while that is kept.
fn shortened(path: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    if path.as_os_str().len() > MAX_ADDRESS_BYTES
        && let Some(folder) = path.parent()
        && let Some(name) = path.file_name()
    {
        let temporary = files::private_temporary_folder(Path::new("/tmp"), ".tmp")?;
        let link = temporary.path().join("k");
        files::symlink(std::path::absolute(folder)?, &link)?;
        return Ok((link.join(name), Some(temporary)));
    }
    Ok((path.into(), None))
}
