//! Keepers' sockets, which work however long the folder's path is.

use std::{
    io,
    os::unix::{fs::PermissionsExt, net},
    path::{Path, PathBuf},
};

use futures_util::Stream;
use tokio::net::{UnixListener, UnixStream};
use turnwire::Transport;

use super::links;
use crate::journal::Folder;

/// A socket's address has room for about this much on every platform.
const MAX_ADDRESS_BYTES: usize = 100;

#[derive(Clone)]
pub(super) struct Sockets(pub Folder);

impl Sockets {
    pub fn new_name() -> String {
        format!("{:.16}", uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn bind(&self, name: &str) -> io::Result<net::UnixListener> {
        let path = self.0.socket(name)?;
        let (short, _link) = shortened(&path)?;
        let listener = net::UnixListener::bind(short)?;
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o600)).map(|()| listener)
    }

    pub async fn connect(&self, name: &str) -> io::Result<Transport> {
        let (short, _link) = shortened(&self.0.socket(name)?)?;
        UnixStream::connect(short).await.map(links::over)
    }

    pub fn remove(&self, name: &str) {
        _ = self.0.socket(name).and_then(std::fs::remove_file);
    }

    /// The links that arrive. Dropping the stream removes the socket.
    pub fn accept(
        &self,
        name: &str,
        listener: net::UnixListener,
    ) -> io::Result<impl Stream<Item = Transport> + use<>> {
        listener.set_nonblocking(true)?;
        let listening = Listening {
            listener: UnixListener::from_std(listener)?,
            sockets: self.clone(),
            name: name.into(),
        };
        Ok(futures_util::stream::unfold(listening, async |listening| {
            loop {
                match listening.listener.accept().await {
                    Ok((stream, _)) => return Some((links::over(stream), listening)),
                    // Out of descriptors, most likely, which passes.
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
                }
            }
        }))
    }
}

struct Listening {
    listener: UnixListener,
    sockets: Sockets,
    name: String,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.sockets.remove(&self.name);
    }
}

/// A long path is reached through a link in a private temporary folder, while that is kept.
fn shortened(path: &Path) -> io::Result<(PathBuf, Option<tempfile::TempDir>)> {
    let Some((folder, name)) =
        path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_ADDRESS_BYTES)
    else {
        return Ok((path.into(), None));
    };
    let temporary = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in("/tmp")?;
    let link = temporary.path().join("k");
    std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
    Ok((link.join(name), Some(temporary)))
}
