//! A journal on disk, while its one writer has the lock.

use std::{
    fs::File,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use turnwire::durable::wire::State;

use super::{SessionFolder, blocking, database::Database, summary_file};
use crate::journal::{Journal, JournalError, KeeperLog, Segment, Summary};

/// How soon a summary that could not be written is tried again.
const SUMMARY_RETRY: Duration = Duration::from_millis(200);

pub(super) fn new(
    folder: SessionFolder,
    database: Database,
    lock: File,
    cwd: &str,
) -> Arc<dyn Journal> {
    Arc::new(OpenJournal(Arc::new(LockedFiles {
        folder,
        database: Mutex::new(Some(database)),
        unwritten: Mutex::new(None),
        cwd: Mutex::new(cwd.into()),
        has_run: AtomicBool::new(false),
        _lock: lock,
    })))
}

/// Hands its work on the files to threads that may block.
struct OpenJournal(Arc<LockedFiles>);

struct LockedFiles {
    folder: SessionFolder,
    /// This is `None` once the session is deleted. It closes before the lock is released.
    database: Mutex<Option<Database>>,
    /// The latest summary, while it could not be written.
    unwritten: Mutex<Option<Summary>>,
    /// The session's directory, as of the latest summary.
    cwd: Mutex<String>,
    /// Whether the session has had an agent since its write-ahead log was last folded in.
    has_run: AtomicBool,
    _lock: File,
}

#[async_trait]
impl Journal for OpenJournal {
    async fn append(
        &self,
        segments: Vec<Segment>,
        summary: Option<Summary>,
    ) -> Result<(), JournalError> {
        let files = self.0.clone();
        let needs_retry = blocking(move || files.append(&segments, summary)).await?;
        if needs_retry {
            tokio::spawn(retry_summary(Arc::downgrade(&self.0)));
        }
        Ok(())
    }

    async fn note_failure(&self, failure: &JournalError) {
        let (files, failure) = (self.0.clone(), failure.to_string());
        let note = move || {
            files.unwritten.lock().take();
            summary_file::add_failure(&files.folder.path, failure)
        };
        _ = tokio::task::spawn_blocking(note).await;
    }

    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        let files = self.0.clone();
        blocking(move || {
            files.database.lock().as_ref().ok_or(JournalError::Missing)?.read(from, max_bytes)
        })
        .await
    }

    fn share_log(&self, log: &KeeperLog) {
        _ = log.link_into(&self.0.folder.path);
    }

    async fn read_log(&self) -> String {
        let folder = self.0.folder.path.clone();
        blocking(move || Ok(KeeperLog::read_from(&folder))).await.unwrap_or_default()
    }

    async fn delete(&self) -> Result<(), JournalError> {
        let files = self.0.clone();
        blocking(move || {
            files.database.lock().take().ok_or(JournalError::Missing)?;
            files.folder.delete()
        })
        .await
    }
}

impl LockedFiles {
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
        let earlier_cwd = std::mem::replace(&mut *self.cwd.lock(), summary.cwd.clone());
        let moved_name = summary.name.clone().filter(|_| earlier_cwd != summary.cwd);
        let was_unwritten = self.unwritten.lock().replace(summary).is_some();
        let is_written = self.write_summary();
        if let Some(name) = moved_name {
            self.folder.move_name(&name, &earlier_cwd, &self.cwd.lock());
        }
        Ok(!is_written && !was_unwritten)
    }

    /// Says whether the summary is up to date.
    fn write_summary(&self) -> bool {
        let mut unwritten = self.unwritten.lock();
        if let Some(summary) = &*unwritten
            && summary_file::write(&self.folder.path, summary).is_ok()
        {
            *unwritten = None;
        }
        unwritten.is_none()
    }
}

impl Drop for LockedFiles {
    fn drop(&mut self) {
        if self.database.get_mut().is_some() {
            self.write_summary();
        }
    }
}

/// Others find the session's keeper through its summary, so a failed write is tried until it works.
async fn retry_summary(files: Weak<LockedFiles>) {
    loop {
        tokio::time::sleep(SUMMARY_RETRY).await;
        let Some(files) = files.upgrade() else { return };
        let retry = move || Ok(files.database.lock().is_none() || files.write_summary());
        if blocking(retry).await != Ok(false) {
            return;
        }
    }
}
