//! One session's folder: making it, looking at it, locking it and deleting it.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{Folder, SESSIONS, database::Database, io_error, open_journal, summary_file};
use crate::{
    journal::{Claimed, Journal, JournalError, KeeperAddress, Stored, Summary, digest},
    unix::files,
};

const DATABASE: &str = "journal.db";
const WRITE_AHEAD_LOG: &str = "journal.db-wal";
/// The start of a session folder's name while it is being deleted.
pub(super) const DELETED: &str = ".gone";
/// A listing holds a lock for an instant, to see whether it is free.
const LOCK_TRIES: u32 = 10;

/// Where a session's files are, or would be.
#[derive(Clone)]
pub(super) struct SessionFolder {
    store: Folder,
    pub path: PathBuf,
}

impl SessionFolder {
    pub fn new(store: &Folder, folder_name: impl AsRef<Path>) -> Self {
        Self { store: store.clone(), path: store.root.join(SESSIONS).join(folder_name) }
    }

    /// The folder of the session with this id. An id is never used as a path.
    pub fn of(store: &Folder, id: &str) -> Self {
        Self::new(store, digest(&[id]))
    }

    /// The same for an id from a listing. A session that has lost both summary and journal is
    /// listed under its folder's name.
    pub fn of_listed(store: &Folder, id: &str) -> Self {
        let by_id = Self::of(store, id);
        let by_folder_name = Self::new(store, id.replace(['/', '.'], "_"));
        if id.len() == 32 && !by_id.path.exists() && by_folder_name.summary().is_none() {
            by_folder_name
        } else {
            by_id
        }
    }

    /// Makes the folder with an empty journal, and locks it.
    pub fn create(self, summary: &Summary) -> Result<Arc<dyn Journal>, JournalError> {
        let failed = |error| io_error(&self.store.root, error);
        let sessions = self.store.subfolder(SESSIONS).map_err(failed)?;
        // It is made aside and then moved, so that nobody sees a session that is half there.
        let draft = files::private_temporary_folder(&sessions, ".new").map_err(failed)?;
        let lock = File::open(draft.path()).map_err(failed)?;
        lock.lock().map_err(failed)?;
        summary_file::write(draft.path(), summary).map_err(failed)?;
        files::create_private(&draft.path().join(DATABASE)).map_err(failed)?;
        drop(Database::create(&draft.path().join(DATABASE))?);
        let _names_lock = match &summary.name {
            Some(name) => Some(self.store.link_name(&summary.cwd, name, &self)?),
            None => None,
        };
        fs::rename(draft.path(), &self.path).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => JournalError::IdTaken,
            _ => failed(error),
        })?;
        _ = draft.keep();
        files::sync_folder(&sessions).map_err(failed)?;
        let (database, _) = Database::open(&self.path.join(DATABASE), 0)?;
        Ok(open_journal::new(self, database, lock, &summary.cwd))
    }

    /// Locks the folder and opens its journal.
    pub fn claim(self) -> Result<Claimed, JournalError> {
        let lock = self.lock()?;
        let summary = self.summary();
        let at_least = summary.as_ref().map_or(0, |summary| summary.records);
        let (database, state) = Database::open(&self.path.join(DATABASE), at_least)?;
        let summary = summary.unwrap_or_else(|| {
            let rebuilt = Summary::of(&state);
            _ = summary_file::write(&self.path, &rebuilt);
            rebuilt
        });
        if let Some(KeeperAddress { socket, process: Some(process) }) = &summary.keeper
            && !process.is_running()
        {
            _ = self.store.socket(socket).and_then(fs::remove_file);
            _ = self.store.log(socket).and_then(fs::remove_file);
        }
        Ok(Claimed {
            journal: open_journal::new(self, database, lock, &summary.cwd),
            state,
            summary,
        })
    }

    /// A name counts in one directory, so it follows a session that has moved. If it is taken there,
    /// the session is still found by its id.
    pub fn move_name(&self, name: &str, from: &str, to: &str) {
        _ = self.store.link_name(to, name, self);
        _ = self.store.unlink_name(from, name);
    }

    /// Deletes the session unless it has changed after that time, and says whether it did.
    pub fn expire(&self, changed_by: u64) -> Result<bool, JournalError> {
        let _lock = self.lock()?;
        if self.usage().updated_at > changed_by {
            return Ok(false);
        }
        self.delete()?;
        Ok(true)
    }

    /// The caller has the lock. The session goes in one step, and its files after it.
    pub fn delete(&self) -> Result<(), JournalError> {
        let summary = self.summary();
        let failed = |error| io_error(&self.path, error);
        let gone = self.path.with_file_name(format!("{DELETED}{}", uuid::Uuid::new_v4().simple()));
        fs::rename(&self.path, &gone).map_err(failed)?;
        if let Some(Summary { name: Some(name), cwd, .. }) = summary {
            _ = self.store.unlink_name(&cwd, &name);
        }
        match fs::remove_dir_all(&gone) {
            // A listing may have removed it first.
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed(error)),
            _ => files::sync_folder(&self.store.root.join(SESSIONS)).map_err(failed),
        }
    }

    /// The session as a listing shows it, if it exists.
    pub fn stored(&self) -> Option<Stored> {
        let mut stored = self.usage();
        match self.summary() {
            Some(summary) => stored.summary = summary,
            None if !self.path.is_dir() => return None,
            // A summary is not synced, so a power cut can take it.
            None => match self.clone().claim() {
                Ok(claimed) => stored.summary = claimed.summary,
                Err(error) => {
                    stored.summary.id = self.path.file_name()?.to_string_lossy().into_owned();
                    stored.error = Some(error.to_string());
                }
            },
        }
        stored.is_held = stored.summary.keeper.is_some() && self.is_locked();
        Some(stored)
    }

    pub fn is_locked(&self) -> bool {
        File::open(&self.path).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    fn summary(&self) -> Option<Summary> {
        summary_file::read(&self.path)
    }

    /// Gives its size and the time of its last change. A write-ahead log counts whoever has it,
    /// since that of a damaged journal is never folded in.
    fn usage(&self) -> Stored {
        let mut stored = Stored::default();
        for name in [DATABASE, WRITE_AHEAD_LOG] {
            if let Ok(file) = fs::metadata(self.path.join(name))
                && file.len() > 0
            {
                stored.bytes += file.len();
                stored.updated_at = stored.updated_at.max(files::changed_at(&file));
            }
        }
        stored
    }

    /// The lock is on the folder itself.
    fn lock(&self) -> Result<File, JournalError> {
        let lock = File::open(&self.path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => JournalError::Missing,
            _ => io_error(&self.path, error),
        })?;
        for _ in 0..LOCK_TRIES {
            match lock.try_lock() {
                Ok(()) if self.is_at(&lock) => return Ok(lock),
                Ok(()) => return Err(JournalError::Missing),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
                Err(TryLockError::Error(error)) => return Err(io_error(&self.path, error)),
            }
        }
        Err(JournalError::Held)
    }

    /// An open folder may have been deleted since, and another made in its place.
    fn is_at(&self, folder: &File) -> bool {
        match (folder.metadata(), self.path.metadata()) {
            (Ok(open), Ok(current)) => files::identity(&open) == files::identity(&current),
            _ => false,
        }
    }
}
