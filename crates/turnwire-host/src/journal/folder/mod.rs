//! Journals on disk: a folder for each session, with its records, its summary and its lock.

mod migration;
mod names;
mod open_journal;
mod record_files;
mod session_folder;
mod summary_file;

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use super::{Claimed, Journal, JournalError, KeeperLog, Store, Stored, Summary};
use crate::unix::files::private_folder;
use session_folder::{DELETED, DRAFT, SessionFolder};

const SESSIONS: &str = "sessions";

/// Journals in files under one folder, private to the user. Nothing is made before the
/// first session is.
#[derive(Clone, Debug)]
pub struct Folder {
    root: Arc<Path>,
    has_copies: bool,
}

impl Folder {
    /// The store under `root`.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().into(), has_copies: false }
    }

    /// A store for copies of another machine's journals.
    #[cfg(feature = "cluster")]
    pub(crate) fn of_copies(root: impl AsRef<Path>) -> Self {
        Self { has_copies: true, ..Self::new(root) }
    }

    /// The path of a keeper's socket.
    pub(crate) fn socket(&self, name: &str) -> io::Result<PathBuf> {
        let keepers = self.subfolder("keepers")?;
        Ok(keepers.join(Path::new(name).file_name().ok_or(ErrorKind::InvalidInput)?))
    }

    /// The path of a keeper's log, while that keeper runs.
    fn log(&self, keeper: &str) -> io::Result<PathBuf> {
        Ok(self.socket(keeper)?.with_extension("log"))
    }

    /// Makes a private folder under the root, if it is missing.
    fn subfolder(&self, name: &str) -> io::Result<PathBuf> {
        private_folder(&self.root.join(name))
    }

    fn scan(&self) -> Result<Vec<Stored>, JournalError> {
        let entries = match fs::read_dir(self.root.join(SESSIONS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| io_error(&self.root, error))?,
        };
        let mut sessions = Vec::new();
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(DELETED) {
                // A crash has cut its deletion short.
                _ = fs::remove_dir_all(entry.path());
            } else if name.starts_with(DRAFT) {
                SessionFolder::new(self, entry.file_name()).remove_if_abandoned();
            } else if !name.starts_with('.')
                && let Some(stored) = SessionFolder::new(self, entry.file_name()).stored()
            {
                sessions.push(stored);
            }
        }
        Ok(sessions)
    }
}

#[async_trait]
impl Store for Folder {
    async fn create(&self, summary: Summary) -> Result<Arc<dyn Journal>, JournalError> {
        let session = SessionFolder::of(self, &summary.id);
        blocking(move || session.create(&summary)).await
    }

    async fn claim(&self, id: &str) -> Result<Claimed, JournalError> {
        let (session, id) = (SessionFolder::of(self, id), id.to_owned());
        blocking(move || session.claim(&id)).await
    }

    async fn remove(&self, id: &str) -> Result<(), JournalError> {
        self.expire(id, u64::MAX).await.map(drop)
    }

    async fn expire(&self, id: &str, changed_by: u64) -> Result<bool, JournalError> {
        let session = SessionFolder::of_listed(self, id);
        blocking(move || session.expire(changed_by)).await
    }

    async fn get(&self, id: &str) -> Result<Option<Stored>, JournalError> {
        let session = SessionFolder::of(self, id);
        blocking(move || {
            let Some(stored) = session.stored() else { return Ok(None) };
            // Unlike a listing, this also notices a keeper that has not written its address yet.
            Ok(Some(Stored { is_held: session.is_locked(), ..stored }))
        })
        .await
    }

    async fn named(&self, cwd: &str, name: &str) -> Result<Option<Stored>, JournalError> {
        let (store, cwd, name) = (self.clone(), cwd.to_owned(), name.to_owned());
        blocking(move || Ok(store.find_named(&cwd, &name).and_then(|session| session.stored())))
            .await
    }

    async fn list(&self) -> Result<Vec<Stored>, JournalError> {
        let store = self.clone();
        blocking(move || store.scan()).await
    }

    fn open_log(&self, keeper: &str) -> KeeperLog {
        self.log(keeper).and_then(KeeperLog::open).unwrap_or_default()
    }

    fn has_copies(&self) -> bool {
        self.has_copies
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

fn io_error(place: &Path, error: io::Error) -> JournalError {
    JournalError::Io { place: place.display().to_string(), cause: error.to_string() }
}
