//! Opening and replacing files.

use std::{io, path::Path};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

/// Opens a file so that a named pipe cannot make us wait, nor a terminal become ours.
pub(crate) fn open_without_waiting(
    root: &Dir,
    path: &Path,
    options: &mut OpenOptions,
) -> io::Result<File> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    root.open_with(path, options.custom_flags(flags.bits() as i32))
}

/// Gives `file` the user and the group of `original`.
pub(crate) fn copy_owner(original: &Metadata, file: &File) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(original.uid()), Some(original.gid()))
}
