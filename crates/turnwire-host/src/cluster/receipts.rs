//! Tells a session that was deleted from one that this state folder never had.
//!
//! A node keeps an empty file for each session that it has entered in the directory, until that
//! session's entry and mirror are gone. So a receipt without a session is a deletion that NATS has
//! yet to hear of. A new machine or an old backup has no receipt for what it lacks.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::PathBuf,
};

use super::{BusError, NodeState, view::SessionDigest};
use crate::unix::files::private_folder;

pub(super) struct Receipts {
    folder: PathBuf,
}

impl Receipts {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        Ok(Self { folder: private_folder(&folder)? })
    }

    pub fn all(&self) -> io::Result<HashSet<SessionDigest>> {
        let mut receipts = HashSet::new();
        for file in fs::read_dir(&self.folder)? {
            receipts.extend(file?.file_name().to_str().and_then(SessionDigest::parse));
        }
        Ok(receipts)
    }

    pub fn has(&self, session: &SessionDigest) -> bool {
        self.path(session).exists()
    }

    /// A failure is left to the next scan, which finds the receipt missing.
    pub fn add(&self, session: &SessionDigest) {
        _ = File::create_new(self.path(session));
    }

    fn path(&self, session: &SessionDigest) -> PathBuf {
        self.folder.join(session.as_str())
    }
}

impl NodeState {
    /// Removes what deleted sessions have left on NATS, and then their receipts. It must not run
    /// beside the copying of journals, which could write to a mirror after its removal.
    pub(super) async fn finish_deletions(&self) -> Result<(), BusError> {
        let deleted = std::mem::take(&mut self.own.lock().deleted);
        if deleted.is_empty() {
            return Ok(());
        }
        self.catch_up().await?;
        for session in deleted {
            if !self.receipts.has(&session) || self.has_session(&session) {
                continue;
            }
            let home = self.view.borrow().sessions.get(&session).map(|entry| entry.home.clone());
            // Another machine may have a session of this id by now, and the mirror is then its own.
            if home.is_none_or(|home| home == self.home) {
                self.bus.remove_session(&session).await?;
                // An entry that outlasted its receipt in the view would look like a lost session's.
                self.catch_up().await?;
            }
            fs::remove_file(self.receipts.path(&session))?;
        }
        Ok(())
    }

    fn has_session(&self, session: &SessionDigest) -> bool {
        self.own.lock().sessions.keys().any(|id| SessionDigest::of(id) == *session)
    }
}
