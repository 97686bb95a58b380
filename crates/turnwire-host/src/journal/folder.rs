//! Journals on disk: a folder for each session, with its database, its summary and its lock.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use turnwire::durable::wire::State;

use super::{
    Claimed, Journal, JournalError, KeeperAddress, Segment, Store, Stored, Summary,
    database::Database, summary_file,
};

const DATABASE: &str = "journal.db";
const WRITE_AHEAD_LOG: &str = "journal.db-wal";

/// The start of a session folder's name while it is being deleted.
const DELETED: &str = ".gone";
/// A listing holds a lock for an instant, to see whether it is free.
const LOCK_TRIES: u32 = 10;
/// How soon a summary that could not be written is tried again.
const SUMMARY_RETRY: Duration = Duration::from_millis(200);

/// Journals in SQLite files under one folder, private to the user. Nothing is made before the
/// first session is.
#[derive(Clone, Debug)]
pub struct Folder {
    root: Arc<Path>,
    has_copies: bool,
}

struct Locked {
    place: Place,
    /// `None` once deleted. It closes before the lock is released.
    database: Mutex<Option<Database>>,
    /// The latest summary, while it could not be written.
    unwritten: Mutex<Option<Summary>>,
    /// Whether the session has had an agent since its write-ahead log was last folded in.
    has_run: AtomicBool,
    _lock: File,
}

impl Locked {
    fn new(place: Place, database: Database, lock: File) -> Self {
        let (database, unwritten) = (Mutex::new(Some(database)), Mutex::new(None));
        Self { place, database, unwritten, has_run: AtomicBool::new(false), _lock: lock }
    }

    /// Says whether a summary is left unwritten that no earlier call had left.
    fn append(&self, segments: &[Segment], summary: Option<Summary>) -> Result<bool, JournalError> {
        let database = self.database.lock();
        let database = database.as_ref().ok_or(JournalError::Missing)?;
        if !segments.is_empty() {
            database.append(segments)?;
        }
        let Some(summary) = summary else { return Ok(false) };
        let is_stopped = summary.state == State::Stopped;
        if self.has_run.swap(!is_stopped, Ordering::Relaxed) && is_stopped {
            // The files can then be copied, whenever a client that is still attached leaves.
            database.fold_log();
        }
        let was_unwritten = self.unwritten.lock().replace(summary).is_some();
        Ok(!self.write_summary() && !was_unwritten)
    }

    /// Says whether the summary is up to date.
    fn write_summary(&self) -> bool {
        let mut unwritten = self.unwritten.lock();
        unwritten.take_if(|summary| summary_file::write(&self.place.path, summary).is_ok());
        unwritten.is_none()
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if self.database.get_mut().is_some() {
            self.write_summary();
        }
    }
}

/// Others find the session's keeper through its summary, so a failed write is tried until it works.
async fn retry_summary(locked: Weak<Locked>) {
    loop {
        tokio::time::sleep(SUMMARY_RETRY).await;
        let Some(locked) = locked.upgrade() else { return };
        let retry = move || Ok(locked.database.lock().is_none() || locked.write_summary());
        if blocking(retry).await != Ok(false) {
            return;
        }
    }
}

/// One session's folder.
struct Place {
    store: Folder,
    path: PathBuf,
}

impl Folder {
    /// The store under `root`.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().into(), has_copies: false }
    }

    /// One for copies of another machine's journals.
    #[cfg(feature = "cluster")]
    pub(crate) fn of_copies(root: impl AsRef<Path>) -> Self {
        Self { has_copies: true, ..Self::new(root) }
    }

    /// The path of a keeper's socket.
    pub(crate) fn socket(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self
            .private("keepers")?
            .join(Path::new(name).file_name().ok_or(ErrorKind::InvalidInput)?))
    }

    /// Makes a private folder under the root.
    fn private(&self, name: &str) -> io::Result<PathBuf> {
        private_folder(&self.root.join(name))
    }

    /// An id is never used as a path.
    fn place(&self, id: &str) -> Place {
        Place { store: self.clone(), path: self.root.join("sessions").join(digest(&[id])) }
    }

    /// A session that has lost both summary and journal is listed under its folder's name.
    fn place_as_listed(&self, id: &str) -> Place {
        let place = self.place(id);
        let own = Place {
            store: self.clone(),
            path: place.path.with_file_name(id.replace(['/', '.'], "_")),
        };
        if id.len() == 32 && !place.path.exists() && own.summary().is_none() { own } else { place }
    }

    fn name_link(&self, cwd: &str, name: &str) -> PathBuf {
        self.root.join("names").join(digest(&[cwd, name]))
    }

    fn find_named(&self, cwd: &str, name: &str) -> Option<Stored> {
        let folder = self.name_link(cwd, name).read_link().ok()?;
        let stored = Place {
            store: self.clone(),
            path: self.root.join("sessions").join(folder.file_name()?),
        }
        .stored()?;
        (stored.summary.cwd == cwd && stored.summary.name.as_deref() == Some(name))
            .then_some(stored)
    }

    fn create_now(&self, summary: &Summary) -> Result<Locked, JournalError> {
        let place = self.place(&summary.id);
        let failed = |error| io_error(&self.root, error);
        let sessions = self.private("sessions").map_err(failed)?;
        // Made aside and then moved, so that nobody sees a session that is half there.
        let draft = tempfile::Builder::new()
            .prefix(".new")
            .permissions(private(0o700))
            .tempdir_in(&sessions)
            .map_err(failed)?;
        let lock =
            File::open(draft.path()).and_then(|lock| lock.lock().map(|()| lock)).map_err(failed)?;
        summary_file::write(draft.path(), summary).map_err(failed)?;
        create_private(&draft.path().join(DATABASE)).map_err(failed)?;
        drop(Database::create(&draft.path().join(DATABASE))?);
        let _names = summary
            .name
            .as_ref()
            .map(|name| self.link_name(&summary.cwd, name, &place))
            .transpose()?;
        fs::rename(draft.path(), &place.path).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => JournalError::IdTaken,
            _ => failed(error),
        })?;
        _ = draft.keep();
        sync_folder(&sessions).map_err(failed)?;
        let (database, _) = Database::open(&place.path.join(DATABASE), 0)?;
        Ok(Locked::new(place, database, lock))
    }

    /// Points a name at a session that is about to exist. No other name is given out until the
    /// returned lock is dropped.
    fn link_name(&self, cwd: &str, name: &str, place: &Place) -> Result<File, JournalError> {
        let link = self.name_link(cwd, name);
        let failed = |error| io_error(&link, error);
        let names = self.private("names").and_then(File::open).map_err(failed)?;
        names.lock().map_err(failed)?;
        if self.find_named(cwd, name).is_some() {
            return Err(JournalError::NameTaken);
        }
        _ = fs::remove_file(&link);
        let target = Path::new("../sessions").join(place.path.file_name().unwrap_or_default());
        std::os::unix::fs::symlink(target, &link)
            .and_then(|()| names.sync_all())
            .map_err(failed)?;
        Ok(names)
    }

    /// Removes a name that leads to no session. Another may have taken it already.
    fn unlink_name(&self, cwd: &str, name: &str) -> io::Result<()> {
        let names = File::open(self.root.join("names"))?;
        names.lock()?;
        match self.find_named(cwd, name) {
            Some(_) => Ok(()),
            None => fs::remove_file(self.name_link(cwd, name)),
        }
    }

    fn list_now(&self) -> Result<Vec<Stored>, JournalError> {
        let entries = match fs::read_dir(self.root.join("sessions")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| io_error(&self.root, error))?,
        };
        let mut sessions = Vec::new();
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(DELETED) {
                // A crash has cut its deletion short.
                _ = fs::remove_dir_all(entry.path());
            } else if !name.starts_with('.') {
                sessions.extend(Place { store: self.clone(), path: entry.path() }.stored());
            }
        }
        Ok(sessions)
    }
}

impl Place {
    fn summary(&self) -> Option<Summary> {
        summary_file::read(&self.path)
    }

    fn stored(&self) -> Option<Stored> {
        let mut stored = self.usage();
        match self.summary() {
            Some(summary) => stored.summary = summary,
            None if !self.path.is_dir() => return None,
            // A summary is not synced, so a power cut can take it.
            None => match (Place { store: self.store.clone(), path: self.path.clone() }).claim() {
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

    /// Its size and the time of its last change. A write-ahead log counts whoever has it, since
    /// that of a damaged journal is never folded in.
    fn usage(&self) -> Stored {
        let mut stored = Stored::default();
        for name in [DATABASE, WRITE_AHEAD_LOG] {
            if let Ok(file) = fs::metadata(self.path.join(name))
                && file.len() > 0
            {
                let changed = file.mtime() * 1000 + file.mtime_nsec() / 1_000_000;
                stored.bytes += file.len();
                stored.updated_at = stored.updated_at.max(changed.try_into().unwrap_or(0));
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
        let both = folder.metadata().ok().zip(self.path.metadata().ok());
        both.is_some_and(|(open, current)| open.ino() == current.ino())
    }

    fn is_locked(&self) -> bool {
        File::open(&self.path).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    fn claim(self) -> Result<Claimed, JournalError> {
        let (lock, summary) = (self.lock()?, self.summary());
        let at_least = summary.as_ref().map_or(0, |summary| summary.records);
        let (database, state) = Database::open(&self.path.join(DATABASE), at_least)?;
        if let Some(KeeperAddress { socket, process: Some(process) }) =
            summary.as_ref().and_then(|it| it.keeper.as_ref())
            && !process.is_running()
        {
            _ = self.store.socket(socket).and_then(fs::remove_file);
        }
        let summary = summary.unwrap_or_else(|| {
            let rebuilt = Summary::of(&state);
            _ = summary_file::write(&self.path, &rebuilt);
            rebuilt
        });
        let locked = Locked::new(self, database, lock);
        Ok(Claimed { journal: Arc::new(Arc::new(locked)), state, summary })
    }

    /// The caller has the lock. The session goes in one step, and its files after it.
    fn delete(&self) -> Result<(), JournalError> {
        let (summary, failed) = (self.summary(), |error| io_error(&self.path, error));
        let gone = self.path.with_file_name(format!("{DELETED}{}", uuid::Uuid::new_v4().simple()));
        fs::rename(&self.path, &gone).map_err(failed)?;
        if let Some(Summary { name: Some(name), cwd, .. }) = summary {
            _ = self.store.unlink_name(&cwd, &name);
        }
        match fs::remove_dir_all(&gone) {
            // A listing may have removed it first.
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed(error)),
            _ => sync_folder(&self.path.with_file_name("")).map_err(failed),
        }
    }
}

#[async_trait]
impl Store for Folder {
    async fn create(&self, summary: Summary) -> Result<Arc<dyn Journal>, JournalError> {
        let store = self.clone();
        Ok(Arc::new(Arc::new(blocking(move || store.create_now(&summary)).await?)))
    }

    async fn claim(&self, id: &str) -> Result<Claimed, JournalError> {
        let place = self.place(id);
        blocking(move || place.claim()).await
    }

    async fn remove(&self, id: &str) -> Result<(), JournalError> {
        self.expire(id, u64::MAX).await.map(drop)
    }

    async fn expire(&self, id: &str, changed_by: u64) -> Result<bool, JournalError> {
        let place = self.place_as_listed(id);
        blocking(move || {
            let _lock = place.lock()?;
            if place.usage().updated_at > changed_by {
                return Ok(false);
            }
            place.delete().map(|()| true)
        })
        .await
    }

    async fn get(&self, id: &str) -> Result<Option<Stored>, JournalError> {
        let place = self.place(id);
        // Unlike a listing, this also notices a keeper that has not written its address yet.
        blocking(move || Ok(place.stored().map(|it| Stored { is_held: place.is_locked(), ..it })))
            .await
    }

    async fn named(&self, cwd: &str, name: &str) -> Result<Option<Stored>, JournalError> {
        let (store, cwd, name) = (self.clone(), cwd.to_owned(), name.to_owned());
        blocking(move || Ok(store.find_named(&cwd, &name))).await
    }

    async fn list(&self) -> Result<Vec<Stored>, JournalError> {
        let store = self.clone();
        blocking(move || store.list_now()).await
    }

    fn has_copies(&self) -> bool {
        self.has_copies
    }
}

#[async_trait]
impl Journal for Arc<Locked> {
    async fn append(
        &self,
        segments: Vec<Segment>,
        summary: Option<Summary>,
    ) -> Result<(), JournalError> {
        let locked = self.clone();
        if blocking(move || Locked::append(&locked, &segments, summary)).await? {
            tokio::spawn(retry_summary(Arc::downgrade(self)));
        }
        Ok(())
    }

    async fn note_failure(&self, failure: &JournalError) {
        let (locked, failure) = (self.clone(), failure.to_string());
        let note = move || {
            locked.unwritten.lock().take();
            summary_file::add_failure(&locked.place.path, failure)
        };
        _ = tokio::task::spawn_blocking(note).await;
    }

    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        let locked = self.clone();
        blocking(move || {
            locked.database.lock().as_ref().ok_or(JournalError::Missing)?.read(from, max_bytes)
        })
        .await
    }

    async fn delete(&self) -> Result<(), JournalError> {
        let locked = self.clone();
        blocking(move || {
            locked.database.lock().take().ok_or(JournalError::Missing)?;
            locked.place.delete()
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| {
        Err(JournalError::Io { place: "the journal".into(), cause: error.to_string() })
    })
}

/// Makes a folder that only its owner can enter, if it is missing.
pub(crate) fn private_folder(path: &Path) -> io::Result<PathBuf> {
    let missing = path.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    // Or a power cut could take it, with all that was synced in it.
    std::path::absolute(path)?.ancestors().skip(1).take(missing).try_for_each(sync_folder)?;
    Ok(path.into())
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

fn private(mode: u32) -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(mode)
}

pub(crate) fn digest(parts: &[&str]) -> String {
    let hash = Sha256::digest(parts.join("\0"));
    hash[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn io_error(place: &Path, error: io::Error) -> JournalError {
    JournalError::Io { place: place.display().to_string(), cause: error.to_string() }
}
