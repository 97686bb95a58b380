//! A journal on disk, while its one writer has the lock.

use std::{
    fs::File,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use turnwire::durable::wire::State;

use super::{SessionFolder, blocking, record_files::RecordFiles, summary_file};
use crate::journal::{Journal, JournalError, KeeperLog, Segment, Summary};

/// How soon a summary that could not be written is tried again.
const SUMMARY_RETRY: Duration = Duration::from_millis(200);

pub(super) fn new(
    folder: SessionFolder,
    records: RecordFiles,
    lock: File,
    summary: Summary,
) -> Arc<dyn Journal> {
    let files = LockedFiles {
        folder: folder.clone(),
        records: Some(records),
        summary,
        is_summary_written: true,
        _lock: lock,
    };
    Arc::new(OpenJournal { folder, files: Arc::new(Mutex::new(files)) })
}

/// Hands its work on the files to threads that may block.
struct OpenJournal {
    folder: SessionFolder,
    files: Arc<Mutex<LockedFiles>>,
}

struct LockedFiles {
    folder: SessionFolder,
    /// This is `None` once the session is deleted.
    records: Option<RecordFiles>,
    summary: Summary,
    is_summary_written: bool,
    _lock: File,
}

impl OpenJournal {
    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LockedFiles) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, JournalError> {
        let files = self.files.clone();
        let (outcome, needs_retry) = blocking(move || {
            let mut files = files.lock();
            let was_written = files.is_summary_written;
            Ok((work(&mut files), was_written && !files.is_summary_written))
        })
        .await?;
        if needs_retry {
            tokio::spawn(retry_summary(Arc::downgrade(&self.files)));
        }
        outcome
    }
}

#[async_trait]
impl Journal for OpenJournal {
    async fn append(
        &self,
        segments: Vec<Segment>,
        summary: Option<Summary>,
    ) -> Result<(), JournalError> {
        self.with_files(move |files| {
            files.records()?.append(&segments)?;
            summary.map_or(Ok(()), |summary| files.replace_summary(summary))
        })
        .await
    }

    async fn append_endings(
        &self,
        segments: Vec<Segment>,
        summary: Summary,
    ) -> Result<(), JournalError> {
        self.with_files(move |files| {
            files.records()?.append_or_hold(&segments);
            files.replace_summary(summary)
        })
        .await
    }

    async fn note_failure(&self, failure: &JournalError) {
        let failure = Some(failure.to_string());
        _ = self
            .with_files(|files| files.replace_summary(Summary { failure, ..files.summary.clone() }))
            .await;
    }

    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        self.skim(from, max_bytes, 0).await
    }

    async fn skim(
        &self,
        from: u64,
        max_bytes: usize,
        until: u64,
    ) -> Result<Vec<Segment>, JournalError> {
        self.with_files(move |files| Ok(files.records()?.read(from, max_bytes, until))).await
    }

    fn share_log(&self, log: &KeeperLog) {
        _ = log.link_into(&self.folder.path);
    }

    async fn read_log(&self) -> String {
        let folder = self.folder.path.clone();
        blocking(move || Ok(KeeperLog::read_from(&folder))).await.unwrap_or_default()
    }

    async fn delete(&self) -> Result<(), JournalError> {
        self.with_files(|files| {
            files.records.take().ok_or(JournalError::Missing)?;
            files.folder.delete()
        })
        .await
    }
}

impl LockedFiles {
    fn records(&mut self) -> Result<&mut RecordFiles, JournalError> {
        self.records.as_mut().ok_or(JournalError::Missing)
    }

    fn replace_summary(&mut self, mut summary: Summary) -> Result<(), JournalError> {
        let records = self.records()?;
        if summary.state == State::Stopped {
            // The files can then be copied, whenever a client that is still attached leaves.
            records.rest();
        }
        // A record that is only held must not count as lost the next time.
        summary.records = summary.records.min(records.stored_head());
        let earlier = std::mem::replace(&mut self.summary, summary);
        let Summary { keeper, agent_process, is_blank, cwd, .. } = &self.summary;
        let has_moved = *cwd != earlier.cwd;
        let is_spare_stale = has_moved
            || (keeper, agent_process, is_blank)
                != (&earlier.keeper, &earlier.agent_process, &earlier.is_blank);
        self.write_summary(is_spare_stale);
        if let Some(name) = self.summary.name.as_ref().filter(|_| has_moved) {
            self.folder.move_name(name, &earlier.cwd, &self.summary.cwd);
        }
        Ok(())
    }

    fn write_summary(&mut self, with_spare: bool) {
        self.is_summary_written = self.records.is_none()
            || summary_file::write(&self.folder.path, &self.summary, with_spare).is_ok();
    }
}

impl Drop for LockedFiles {
    fn drop(&mut self) {
        if let Some(records) = &mut self.records {
            records.rest();
        }
        if !self.is_summary_written {
            self.write_summary(true);
        }
    }
}

/// Others find the session's keeper through its summary, so a failed write is tried until it works.
async fn retry_summary(files: Weak<Mutex<LockedFiles>>) {
    loop {
        tokio::time::sleep(SUMMARY_RETRY).await;
        let Some(files) = files.upgrade() else { return };
        let retry = move || {
            let mut files = files.lock();
            files.write_summary(true);
            Ok(files.is_summary_written)
        };
        if blocking(retry).await != Ok(false) {
            return;
        }
    }
}
