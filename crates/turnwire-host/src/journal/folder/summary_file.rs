//! A session's `summary.json`.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{journal::Summary, unix::files};

const SUMMARY: &str = "summary.json";
const DRAFT: &str = "summary.new";

#[derive(Serialize, Deserialize)]
struct SummaryFile {
    #[serde(flatten)]
    summary: Summary,
    /// The device and inode of the folder that it was written in.
    folder: Option<(u64, u64)>,
}

/// The summary in a session's folder. In a copy of that folder it names no process, since those
/// belong to the original.
pub(super) fn read(folder: &Path) -> Option<Summary> {
    let contents = fs::read(folder.join(SUMMARY)).ok()?;
    let SummaryFile { mut summary, folder: origin } = serde_json::from_slice(&contents).ok()?;
    if let Some(keeper) = &mut summary.keeper
        && origin.is_some_and(|origin| identity(folder).ok() != Some(origin))
    {
        (keeper.process, summary.agent_process, summary.commands) = Default::default();
    }
    Some(summary)
}

/// Replaces the summary in one step.
pub(super) fn write(folder: &Path, summary: &Summary) -> io::Result<()> {
    let mut draft = files::create_private(&folder.join(DRAFT))?;
    draft.write_all(&encode(folder, summary)?)?;
    fs::rename(folder.join(DRAFT), folder.join(SUMMARY))
}

/// Adds why the journal could not be written. On a full disk there is no room for a draft, but the
/// file's own block has some.
pub(super) fn add_failure(folder: &Path, failure: String) -> io::Result<()> {
    let summary =
        Summary { failure: Some(failure), ..read(folder).ok_or(io::ErrorKind::NotFound)? };
    write(folder, &summary).or_else(|_| {
        OpenOptions::new()
            .write(true)
            .open(folder.join(SUMMARY))?
            .write_all(&encode(folder, &summary)?)
    })
}

fn encode(folder: &Path, summary: &Summary) -> io::Result<Vec<u8>> {
    let contents = SummaryFile { summary: summary.clone(), folder: Some(identity(folder)?) };
    Ok(serde_json::to_vec(&contents)?)
}

fn identity(folder: &Path) -> io::Result<(u64, u64)> {
    Ok(files::identity(&folder.metadata()?))
}
