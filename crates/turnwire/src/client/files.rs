//! Ready-made `fs/*` for a client.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    path::{Component, Path, PathBuf},
};

use cap_std::fs::{Dir, File, Metadata, OpenOptions};

use super::ClientBuilder;
use crate::{
    RpcError,
    schema::{
        ReadTextFileRequest, ReadTextFileResponse, WriteTextFileRequest, WriteTextFileResponse,
    },
    unix,
};

const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_LINKS: usize = 40;

/// Reads and writes regular files inside a session's roots, and nothing else.
///
/// Links are resolved first, the roots' own included. The file is then opened through a handle on
/// its root, so a link that changes meanwhile cannot lead outside either.
/// [`ClientBuilder::files`](super::ClientBuilder::files) offers this to the agent; use it directly
/// in a handler of your own that asks first, or that knows of unsaved buffers.
#[derive(Clone, Debug)]
pub struct Files {
    roots: Vec<PathBuf>,
}

impl Files {
    /// Confined to `roots`, as [`Session::roots`](super::Session::roots) gives them. A relative
    /// path starts at the first.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots }
    }

    /// Reads a file, or some of its lines. A missing file is -32002; more than 16 MiB is refused.
    pub async fn read(
        self,
        request: ReadTextFileRequest,
    ) -> Result<ReadTextFileResponse, RpcError> {
        let ReadTextFileRequest { path, line, limit, .. } = request;
        let read = move |root: &Dir, inside: &Path| {
            read_lines(open_regular(root, inside, OpenOptions::new().read(true))?, line, limit)
        };
        self.at(path, read).await.map(ReadTextFileResponse::new)
    }

    /// Replaces a file's text in one step, so that a failure leaves the old text. It makes parent
    /// folders, and keeps the file's mode.
    pub async fn write(
        self,
        request: WriteTextFileRequest,
    ) -> Result<WriteTextFileResponse, RpcError> {
        let WriteTextFileRequest { path, content, .. } = request;
        self.at(path, move |root, inside| replace(root, inside, &content)).await?;
        Ok(WriteTextFileResponse::new())
    }

    async fn at<T: Send + 'static>(
        self,
        path: PathBuf,
        act: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, RpcError> {
        let work = move || {
            let done = self.locate(&path).and_then(|(root, inside)| act(&root, &inside));
            done.map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })
        };
        Ok(tokio::task::spawn_blocking(work).await.map_err(RpcError::internal)??)
    }

    /// The root that holds `path`, and the path within it.
    fn locate(&self, path: &Path) -> io::Result<(Dir, PathBuf)> {
        let outside = || io::Error::other("outside the session's directories");
        let path = resolve(&self.roots.first().ok_or_else(outside)?.join(path))
            .ok_or_else(|| io::Error::other("too many levels of links"))?;
        let mut roots = self.roots.iter().filter_map(|root| root.canonicalize().ok());
        let (inside, root) = roots
            .find_map(|root| Some((path.strip_prefix(&root).ok()?.to_owned(), root)))
            .ok_or_else(outside)?;
        // Only a missing folder leaves a `..` here, and the links behind it are not resolved.
        if inside.components().any(|part| part == Component::ParentDir) {
            return Err(io::Error::new(ErrorKind::NotFound, "a folder before `..` does not exist"));
        }
        Ok((
            Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            Path::new(".").join(inside),
        ))
    }
}

impl ClientBuilder {
    /// Lets the agent read and write the [`Files`] in each session's directories, without asking.
    pub fn files(self) -> Self {
        self.on(async |client, request: ReadTextFileRequest| {
            Files::new(client.roots(&request.session_id)?).read(request).await
        })
        .on(async |client, request: WriteTextFileRequest| {
            Files::new(client.roots(&request.session_id)?).write(request).await
        })
    }
}

/// Follows every link in a path whose end need not exist.
fn resolve(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let (existing, rest) = path.ancestors().find_map(|ancestor| {
            Some((ancestor.canonicalize().ok()?, path.strip_prefix(ancestor).ok()?))
        })?;
        let mut rest = rest.components();
        let Some(missing) = rest.next() else { return Some(existing) };
        match existing.join(missing).read_link() {
            Ok(target) => path = existing.join(target).components().chain(rest).collect(),
            Err(_) => return Some(existing.join(missing).components().chain(rest).collect()),
        }
    }
    None
}

fn open_regular(root: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    require_regular(&root.metadata(path)?)?;
    // Something else may take the file's place meanwhile, so it is checked again once it is open.
    let file = unix::open_without_waiting(root, path, options)?;
    require_regular(&file.metadata()?)?;
    Ok(file)
}

fn require_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) }
}

fn read_lines(file: File, first: Option<u32>, count: Option<u32>) -> io::Result<String> {
    let mut file = BufReader::new(file);
    for _ in 1..first.unwrap_or(1) {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut file, mut bytes) = (file.take(MAX_READ_BYTES + 1), Vec::new());
    for _ in 0..count.unwrap_or(u32::MAX) {
        if file.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    // JSON writes these as six bytes each, which could pass the agent's limit on a frame.
    let controls = bytes.iter().filter(|byte| **byte < b' ' && !byte.is_ascii_whitespace()).count();
    if (bytes.len() + 5 * controls) as u64 > MAX_READ_BYTES {
        return Err(io::Error::other(
            "more than 16 MiB; read it in parts, with `line` and `limit`",
        ));
    }
    // Replacing bad bytes would corrupt the file when the agent writes it back.
    String::from_utf8(bytes).map_err(|_| io::Error::other("not UTF-8 text"))
}

fn replace(root: &Dir, path: &Path, text: &str) -> io::Result<()> {
    // Opening it checks that it may be written, which a rename would not.
    let old = match open_regular(root, path, OpenOptions::new().write(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file?.metadata()?),
    };
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
    root.create_dir_all(parent)?;
    let folder = root.open_dir(parent)?;
    let mut new = cap_tempfile::TempFile::new(&folder)?;
    if let Some(old) = old {
        // Only root may give a file away, and others' files are then ours as after any editor.
        _ = unix::copy_owner(&old, new.as_file());
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_data()?;
    new.replace(name)
}
