//! A keeper's log: its own diagnostics and panics, and its agent's standard error.
//!
//! Each of the keeper's sessions has a hard link to it, so it lasts as long as they do.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::unix::files;

/// A log that grows past this loses its older half.
const MAX_BYTES: usize = 1 << 20;
const LATEST: &str = "keeper.log";
/// A keeper's panic can still be read after the next keeper has taken over.
const PREVIOUS: &str = "keeper.previous.log";

/// Where a keeper writes what is for no journal. Clones are the same log, and the default keeps
/// nothing. A log that cannot be written is no reason to fail anything.
#[derive(Clone, Default)]
pub struct KeeperLog(Option<Arc<LogFile>>);

struct LogFile {
    path: PathBuf,
    file: Mutex<File>,
}

impl KeeperLog {
    /// The path is removed when the last clone is dropped.
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let file = Mutex::new(files::append_private(&path)?);
        Ok(Self(Some(Arc::new(LogFile { path, file }))))
    }

    /// Adds a line of the keeper's own.
    pub(crate) fn note(&self, what: impl Display) {
        self.write(format!("[keeper {:.0}] {what}\n", jiff::Timestamp::now()).as_bytes());
    }

    pub(crate) fn write(&self, bytes: &[u8]) {
        if let Some(log) = &self.0 {
            _ = log.append(bytes);
        }
    }

    /// Makes this the latest log of the session in this folder.
    pub(super) fn link_into(&self, folder: &Path) -> io::Result<()> {
        let (Some(log), latest) = (&self.0, folder.join(LATEST)) else { return Ok(()) };
        if let Ok(earlier) = latest.metadata() {
            if files::identity(&earlier) == files::identity(&log.path.metadata()?) {
                return Ok(());
            }
            fs::rename(&latest, folder.join(PREVIOUS))?;
        }
        fs::hard_link(&log.path, latest)
    }

    /// The logs of the last two keepers of the session in this folder.
    pub(super) fn read_from(folder: &Path) -> String {
        let logs = [PREVIOUS, LATEST].map(|name| fs::read(folder.join(name)).unwrap_or_default());
        String::from_utf8_lossy(&logs.concat()).into_owned()
    }
}

impl LogFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.file.lock();
        file.write_all(bytes)?;
        if file.metadata()?.len() > MAX_BYTES as u64 {
            // It is cut in place, since a new file would not be the one that the sessions link to.
            let all = fs::read(&self.path)?;
            file.set_len(0)?;
            file.write_all(&all[all.len().saturating_sub(MAX_BYTES / 2)..])?;
        }
        Ok(())
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
