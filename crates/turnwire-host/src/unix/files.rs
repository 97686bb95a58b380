//! Private files and folders, links, and the identity of a file.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

pub use std::os::unix::fs::{FileExt, symlink};
use tempfile::TempDir;

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

/// Makes a folder that only its owner can enter, if it is missing.
pub fn private_folder(path: &Path) -> io::Result<PathBuf> {
    let missing = path.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path)?;
    // Without this, a power cut could take the new folders and all that was synced in them.
    for parent in std::path::absolute(path)?.ancestors().skip(1).take(missing) {
        sync_folder(parent)?;
    }
    Ok(path.into())
}

/// Makes a folder that only its owner can enter, and that is removed when the result is dropped.
pub fn private_temporary_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let permissions = Permissions::from_mode(PRIVATE_FOLDER);
    tempfile::Builder::new().prefix(prefix).permissions(permissions).tempdir_in(parent)
}

/// Makes or empties a file. Only its owner can read a new one.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(PRIVATE_FILE).open(path)
}

/// Opens a file to read it and to write anywhere in it. Only its owner can read a new one.
pub fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(PRIVATE_FILE)
        .open(path)
}

/// Opens a file to add to its end. Only its owner can read a new one.
pub fn append_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(PRIVATE_FILE).open(path)
}

/// Whether this process may make files in a folder.
pub fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Lets only its owner use a file.
pub fn make_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(PRIVATE_FILE))
}

/// Waits until the names in a folder are on disk.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// A file's device and inode, which a rename keeps and a copy does not.
pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// When a file last changed, in milliseconds since 1970.
pub fn changed_at(file: &Metadata) -> u64 {
    (file.mtime() * 1000 + file.mtime_nsec() / 1_000_000).try_into().unwrap_or(0)
}
