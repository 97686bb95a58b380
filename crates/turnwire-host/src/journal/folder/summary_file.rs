//! A session's `summary.json`.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    journal::Summary,
    unix::files::{self, FileExt},
};

const SUMMARY: &str = "summary.json";
/// A copy that is written less often. It keeps a running keeper within reach if the summary is lost.
const SPARE: &str = "summary.spare.json";

/// It starts the last member, which is the checksum of all before it. Format 1 has none.
const CHECKSUM: &str = r#","crc32":"#;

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
    // The first attempt may have crossed a write.
    read_file(folder, SUMMARY).or_else(|| read_file(folder, SUMMARY))
}

pub(super) fn read_spare(folder: &Path) -> Option<Summary> {
    read_file(folder, SPARE)
}

fn read_file(folder: &Path, name: &str) -> Option<Summary> {
    let contents = fs::read_to_string(folder.join(name)).ok()?;
    if let Some((body, _)) = contents.rsplit_once(CHECKSUM)
        && sealed(body) != contents.trim_end()
    {
        return None;
    }
    let SummaryFile { mut summary, folder: origin } = serde_json::from_str(&contents).ok()?;
    if let Some(keeper) = &mut summary.keeper
        && origin.is_some_and(|origin| identity(folder).ok() != Some(origin))
    {
        (keeper.process, summary.agent_process, summary.commands) = Default::default();
    }
    Some(summary)
}

/// Writes over the summary in place. That costs a turn far less than a new file, and works on a full
/// disk.
pub(super) fn write(folder: &Path, summary: &Summary, with_spare: bool) -> io::Result<()> {
    let contents = SummaryFile { summary: summary.clone(), folder: Some(identity(folder)?) };
    let contents = serde_json::to_string(&contents)?;
    let contents = sealed(&contents[..contents.len() - 1]).into_bytes();
    let write_over = |name| {
        let (file, mut padded) = (files::open_private(&folder.join(name))?, contents.clone());
        padded.resize(contents.len().max(file.metadata()?.len() as usize), b' ');
        file.write_all_at(&padded, 0)
    };
    if with_spare {
        _ = write_over(SPARE);
    }
    write_over(SUMMARY)
}

/// Closes a JSON object that lacks only its last brace.
fn sealed(body: &str) -> String {
    format!("{body}{CHECKSUM}{}}}", crc32fast::hash(body.as_bytes()))
}

fn identity(folder: &Path) -> io::Result<(u64, u64)> {
    Ok(files::identity(&folder.metadata()?))
}
