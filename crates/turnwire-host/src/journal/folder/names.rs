//! Sessions' names. Each is a symbolic link to its session's folder, and counts only while that
//! session's summary agrees.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::{Folder, SESSIONS, SessionFolder, io_error};
use crate::{
    journal::{JournalError, digest},
    unix::files::symlink,
};

const NAMES: &str = "names";

impl Folder {
    pub(super) fn find_named(&self, cwd: &str, name: &str) -> Option<SessionFolder> {
        let target = self.name_link(cwd, name).read_link().ok()?;
        let session = SessionFolder::new(self, target.file_name()?);
        let summary = session.summary()?;
        (summary.cwd == cwd && summary.name.as_deref() == Some(name)).then_some(session)
    }

    /// Points a name at a session that is about to exist. No other name is given out until the
    /// returned lock is dropped.
    pub(super) fn link_name(
        &self,
        cwd: &str,
        name: &str,
        session: &SessionFolder,
    ) -> Result<File, JournalError> {
        let link = self.name_link(cwd, name);
        let failed = |error| io_error(&link, error);
        let names = self.subfolder(NAMES).and_then(File::open).map_err(failed)?;
        names.lock().map_err(failed)?;
        if self.find_named(cwd, name).is_some() {
            return Err(JournalError::NameTaken);
        }
        _ = fs::remove_file(&link);
        let folder_name = session.path.file_name().unwrap_or_default();
        symlink(Path::new("..").join(SESSIONS).join(folder_name), &link).map_err(failed)?;
        names.sync_all().map_err(failed)?;
        Ok(names)
    }

    /// Removes a name that leads to no session. Another may have taken it already.
    pub(super) fn unlink_name(&self, cwd: &str, name: &str) -> io::Result<()> {
        let names = File::open(self.root.join(NAMES))?;
        names.lock()?;
        match self.find_named(cwd, name) {
            Some(_) => Ok(()),
            None => fs::remove_file(self.name_link(cwd, name)),
        }
    }

    fn name_link(&self, cwd: &str, name: &str) -> PathBuf {
        self.root.join(NAMES).join(digest(&[cwd, name]))
    }
}
