//! From format 1, which is one SQLite database, to format 2. Nothing else knows format 1.
//!
//! The database is only read, and is removed last, so a kill at any step loses nothing.

mod write_ahead_log;

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use rusqlite::{Connection, OpenFlags, Row};

use super::{
    io_error,
    record_files::{HEAD, JOURNAL, RecordFiles},
};
use crate::{
    journal::{
        JournalError, Segment,
        format::{Block, Encoder, frame},
    },
    unix::files,
};

pub(super) const DATABASE: &str = "journal.db";
pub(super) const WRITE_AHEAD_LOG: &str = "journal.db-wal";
const DRAFT: &str = "journal.new";
/// How much text is handed to the encoder at a time.
const BATCH_BYTES: usize = 1 << 20;

/// What follows the writing of the draft. The session has format 2 from the rename on.
const STEPS: [fn(&Path, u64) -> io::Result<()>; 4] = [
    write_head,
    |folder, _| {
        fs::rename(folder.join(DRAFT), folder.join(JOURNAL))
            .and_then(|()| files::sync_folder(folder))
    },
    |folder, _| remove(&folder.join(WRITE_AHEAD_LOG)),
    |folder, _| remove(&folder.join(DATABASE)),
];

/// Opens a session's records in either format. The caller has its lock.
///
/// A database that is damaged, or in a folder that cannot be written, stays as it is. Its records
/// are then read from a temporary copy.
pub(super) fn open(folder: &Path, at_least: u64) -> Result<RecordFiles, JournalError> {
    let failed = |error| io_error(&folder.join(DATABASE), error);
    let has_database = folder.join(DATABASE).symlink_metadata().is_ok_and(|it| it.is_file());
    if folder.join(JOURNAL).exists() {
        if has_database {
            STEPS[2..].iter().for_each(|step| _ = step(folder, 0));
        }
    } else if has_database {
        match write_draft(folder, at_least) {
            Ok(Some(head)) => {
                STEPS.iter().try_for_each(|step| step(folder, head)).map_err(failed)?
            }
            outcome => {
                _ = remove(&folder.join(DRAFT));
                let place = folder.join(DATABASE).display().to_string();
                let cause = "it can be read, and exported, but not added to".into();
                let refusal = outcome.err().map_or(JournalError::Damaged { place, cause }, failed);
                let mut copy = tempfile::tempfile().map_err(failed)?;
                let (head, _) = convert(folder, at_least, &mut copy).map_err(failed)?;
                return RecordFiles::of_copy(folder, copy, head, refusal);
            }
        }
    }
    show_age(folder);
    RecordFiles::open(folder, at_least)
}

/// Release 0.1.0 takes a session's age from its database, and would delete one without as ancient.
pub(super) fn show_age(folder: &Path) {
    _ = files::symlink(HEAD, folder.join(DATABASE));
}

/// Gives the last offset, unless a record is missing.
fn write_draft(folder: &Path, at_least: u64) -> io::Result<Option<u64>> {
    let mut draft = files::create_private(&folder.join(DRAFT))?;
    let (head, is_whole) = convert(folder, at_least, &mut draft)?;
    draft.sync_all()?;
    Ok(is_whole.then_some(head))
}

/// A session's age is that of its head, which must not start again.
fn write_head(folder: &Path, head: u64) -> io::Result<()> {
    let sizable = [DATABASE, WRITE_AHEAD_LOG]
        .map(|name| folder.join(name).metadata().ok().filter(|it| it.len() > 0));
    let changed_at = sizable.iter().flatten().filter_map(|file| file.modified().ok()).max();
    let mut file = files::create_private(&folder.join(HEAD))?;
    file.write_all(&frame::mark(head))?;
    file.set_modified(changed_at.unwrap_or_else(SystemTime::now))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Writes all rows that can be read as blocks. It gives the last offset, and whether none is missing.
fn convert(folder: &Path, at_least: u64, out: &mut File) -> io::Result<(u64, bool)> {
    let (mut encoder, mut head, mut is_whole) = (Encoder::default(), 0, true);
    let (database, mut from, mut leap) = (connect(folder), 1, 1);
    let mut write = |blocks: Vec<Block>| {
        let mut bytes = Vec::new();
        blocks.iter().try_for_each(|block| block.write(0, &mut bytes).map(drop))?;
        out.write_all(&bytes)
    };
    while leap < 1 << 40 {
        let mut segments = Vec::new();
        let outcome =
            database.as_ref().map(|database| read_rows(database, &mut from, &mut segments));
        segments.retain(|segment| {
            is_whole &= segment.first == head + 1;
            let is_new = segment.first > head;
            head = head.max(segment.last);
            is_new
        });
        write(encoder.push(&segments))?;
        match outcome {
            Ok(Ok(true)) => leap = 1,
            Ok(Ok(false)) => break,
            // A page is damaged, so a search starts again ever further on.
            _ => (is_whole, from, leap) = (false, from + leap, leap * 2),
        }
    }
    write(Vec::from_iter(encoder.seal()))?;
    // What lay behind the last damage is unknown, and at least one record is said to be missing.
    let log = fs::read(folder.join(WRITE_AHEAD_LOG)).unwrap_or_default();
    let has_lost_end = from > head + 1 || write_ahead_log::hides_commits(&log);
    Ok((
        at_least.max(head + u64::from(has_lost_end)),
        is_whole && !has_lost_end && head >= at_least,
    ))
}

/// Our own lock keeps writers out, so SQLite takes none and changes neither file.
fn connect(folder: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let has_log = [DATABASE, WRITE_AHEAD_LOG]
        .iter()
        .all(|name| folder.join(name).metadata().is_ok_and(|it| it.len() > 0));
    let path = folder.join(DATABASE);
    let path: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let options = if has_log { "vfs=unix-none" } else { "immutable=1" };
    let database = Connection::open_with_flags(format!("file:{path}?{options}"), flags)?;
    database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // The second lets a file that is cut short be read.
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON")?;
    Ok(database)
}

/// Moves `from` past the rows that it has seen, and says whether there may be more.
fn read_rows(
    database: &Connection,
    from: &mut u64,
    segments: &mut Vec<Segment>,
) -> rusqlite::Result<bool> {
    let mut select = database.prepare_cached(
        "SELECT first, last, landmark, crc32, lines FROM segments WHERE last >= ? ORDER BY last",
    )?;
    let (mut rows, mut bytes) = (select.query([*from as i64])?, 0);
    while let Some(row) = rows.next()? {
        let segment = sound_segment(row);
        *from = segment.as_ref().map_or(*from, |segment| segment.last.max(*from)) + 1;
        bytes += segment.as_ref().map_or(1024, |segment| segment.text.len());
        segments.extend(segment);
        if bytes >= BATCH_BYTES {
            return Ok(true);
        }
    }
    Ok(false)
}

fn sound_segment(row: &Row) -> Option<Segment> {
    let [first, last] = [0, 1].map(|index| u64::try_from(row.get::<_, i64>(index).ok()?).ok());
    let (first, last, is_landmark) = (first?, last?, row.get::<_, bool>(2).ok()?);
    let text = String::from_utf8(row.get(4).ok()?).ok()?;
    let count = memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
    let is_sound = crc32fast::hash(text.as_bytes()) == row.get::<_, u32>(3).ok()?
        && first > 0
        && first + count == last + 1
        && (count == 1 || !is_landmark);
    is_sound.then(|| Segment { first, last, is_landmark, text: Arc::new(text) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_at_any_step_loses_nothing() {
        let fixture = include_bytes!("../../../../tests/host/fixtures/version-1.db");
        let mut outcomes = Vec::new();
        for (has_whole_draft, steps_taken) in
            [(false, 0)].into_iter().chain((0..=STEPS.len()).map(|it| (true, it)))
        {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            fs::write(folder.join(DATABASE), fixture).unwrap();
            fs::write(folder.join(WRITE_AHEAD_LOG), "").unwrap();
            let head = write_draft(folder, 0).unwrap().unwrap();
            if !has_whole_draft {
                files::open_private(&folder.join(DRAFT)).unwrap().set_len(50).unwrap();
            }
            STEPS[..steps_taken].iter().for_each(|step| step(folder, head).unwrap());

            outcomes.push(open(folder, 0).unwrap().read(1, usize::MAX, 0));
            let mut left: Vec<_> =
                fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name()).collect();
            left.sort();
            assert_eq!(left, [JOURNAL, DATABASE, HEAD]);
            assert!(folder.join(DATABASE).is_symlink());
        }
        assert_eq!(outcomes[0].last().unwrap().last, 12);
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
        assert!(!outcomes[0].iter().any(|segment| segment.text.contains("\tmissing\t")));
    }
}
