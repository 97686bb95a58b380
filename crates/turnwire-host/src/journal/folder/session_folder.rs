//! One session's folder: making it, looking at it, locking it and deleting it.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use turnwire::{
    Json,
    durable::{Created, Entry, Record, SessionState},
};

use super::{
    Folder, SESSIONS, io_error,
    migration::{self, DATABASE, WRITE_AHEAD_LOG},
    open_journal,
    record_files::{HEAD, JOURNAL, RecordFiles, TAIL},
    summary_file,
};
use crate::{
    journal::{Claimed, Journal, JournalError, KeeperAddress, Stored, Summary, digest, now},
    unix::files,
};

/// The start of a session folder's name while it is being made.
pub(super) const DRAFT: &str = ".new";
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
        let draft = files::private_temporary_folder(&sessions, DRAFT).map_err(failed)?;
        let lock = File::open(draft.path()).map_err(failed)?;
        lock.lock().map_err(failed)?;
        files::create_private(&draft.path().join(JOURNAL)).map_err(failed)?;
        migration::show_age(draft.path());
        // The summary and the name are caches, so only a name that is taken is a reason to fail.
        _ = summary_file::write(draft.path(), summary, true);
        let _names_lock =
            match summary.name.as_ref().map(|name| self.store.link_name(&summary.cwd, name, &self))
            {
                Some(Err(JournalError::NameTaken)) => return Err(JournalError::NameTaken),
                linked => linked,
            };
        fs::rename(draft.path(), &self.path).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => JournalError::IdTaken,
            _ => failed(error),
        })?;
        _ = draft.keep();
        files::sync_folder(&sessions).map_err(failed)?;
        let records = RecordFiles::open(&self.path, 0)?;
        Ok(open_journal::new(self, records, lock, summary.clone()))
    }

    /// Locks the folder and opens its journal. `id` is used if all else that has it is lost.
    pub fn claim(self, id: &str) -> Result<Claimed, JournalError> {
        let lock = self.lock()?;
        let (current, spare) =
            (summary_file::read(&self.path), summary_file::read_spare(&self.path));
        let known = current
            .clone()
            .or(spare)
            .unwrap_or_else(|| Summary { id: id.into(), ..Summary::default() });
        let mut records = migration::open(&self.path, known.records)?;
        let mut state = state_before_records(&known);
        records.fold_into(&mut state);
        // A keeper that died may have left a tail.
        records.rest();
        let summary = current.unwrap_or_else(|| {
            let Summary { keeper, agent_process, commands, .. } = known;
            let rebuilt = Summary { keeper, agent_process, commands, ..Summary::of(&state) };
            if !rebuilt.id.is_empty() {
                _ = summary_file::write(&self.path, &rebuilt, true);
            }
            rebuilt
        });
        if let Some(name) =
            summary.name.as_ref().filter(|name| self.store.find_named(&summary.cwd, name).is_none())
        {
            _ = self.store.link_name(&summary.cwd, name, &self);
        }
        if let Some(KeeperAddress { socket, process: Some(process) }) = &summary.keeper
            && !process.is_running()
        {
            _ = self.store.socket(socket).and_then(fs::remove_file);
            _ = self.store.log(socket).and_then(fs::remove_file);
        }
        let is_fragile = records.is_fragile();
        let journal = open_journal::new(self, records, lock, summary.clone());
        Ok(Claimed { journal, state, summary, is_fragile })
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
        match summary_file::read(&self.path) {
            Some(summary) => stored.summary = summary,
            None if !self.path.is_dir() => return None,
            // A summary is not synced, so a power cut can take it.
            None => match (self.clone().claim(""), summary_file::read_spare(&self.path)) {
                (Ok(claimed), _) if !claimed.summary.id.is_empty() => {
                    stored.summary = claimed.summary
                }
                (_, Some(spare)) => stored.summary = spare,
                (claimed, None) => {
                    stored.summary.id = self.path.file_name()?.to_string_lossy().into_owned();
                    stored.error = Some(claimed.map_or_else(
                        |error| error.to_string(),
                        |_| "its first record is lost".into(),
                    ));
                }
            },
        }
        stored.is_held = stored.summary.keeper.is_some() && self.is_locked();
        Some(stored)
    }

    pub fn is_locked(&self) -> bool {
        File::open(&self.path).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn summary(&self) -> Option<Summary> {
        summary_file::read(&self.path).or_else(|| summary_file::read_spare(&self.path))
    }

    /// Removes a draft whose maker has died.
    pub fn remove_if_abandoned(&self) {
        let is_old =
            self.path.metadata().is_ok_and(|draft| files::changed_at(&draft) + 60_000 < now());
        if is_old && !self.is_locked() {
            _ = fs::remove_dir_all(&self.path);
        }
    }

    /// Gives its size, and the time of its last record. Packing is no change, so the head has that.
    fn usage(&self) -> Stored {
        let file = |name| {
            fs::symlink_metadata(self.path.join(name))
                .ok()
                .filter(|file| file.is_file() && file.len() > 0)
        };
        let head = file(HEAD);
        let mut others = Vec::from_iter([JOURNAL, TAIL].into_iter().filter_map(file));
        if others.is_empty() {
            others.extend([DATABASE, WRITE_AHEAD_LOG].into_iter().filter_map(file));
        }
        let updated_at = head
            .as_ref()
            .map(files::changed_at)
            .or_else(|| others.iter().map(files::changed_at).max());
        let bytes = others.iter().map(fs::Metadata::len).sum();
        Stored { bytes, updated_at: updated_at.unwrap_or(0), ..Stored::default() }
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

/// If the first record is lost, a session is still known by what its summary says. It then has no
/// journal id, and takes no prompt.
fn state_before_records(summary: &Summary) -> SessionState {
    let Summary { id, agent_session_id, name, agent, cwd, .. } = summary.clone();
    let created =
        Created { session_id: id, agent_session_id, name, agent, cwd, ..Created::default() };
    let mut state = SessionState::default();
    state.apply(&Record { offset: 0, ts: 0, entry: Entry::SessionCreated(Json::of(&created)) });
    state
}
