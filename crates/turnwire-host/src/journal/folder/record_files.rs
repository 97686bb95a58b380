//! The three files that hold one session's records.
//!
//! A small commit goes to the tail, which is written over and so syncs fast. The commit that fills a
//! block goes to the journal instead, compressed together with all that the tail had. So packing is
//! only a commit, and large records are written once.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use turnwire::durable::SessionState;

use super::io_error;
use crate::{
    journal::{
        JournalError, Segment,
        format::{
            Block, Blocks, Encoder,
            frame::{self, Frame, Kind},
        },
    },
    unix::files::{self, FileExt},
};

pub(super) const JOURNAL: &str = "journal";
/// It exists only while a keeper writes, or after one has died.
pub(super) const TAIL: &str = "journal.tail";
/// It has the last offset that was committed, so that no loss in the other two goes unnoticed.
pub(super) const HEAD: &str = "journal.head";
/// The tail grows by this much at a time, since a write that changes its size syncs slowly.
const TAIL_STEP_BYTES: u64 = 64 << 10;

pub(super) struct RecordFiles {
    folder: PathBuf,
    blocks: Blocks,
    encoder: Encoder,
    /// The last offset that is on disk, or was.
    stored_head: u64,
    /// The last offset, with those that are only [held](Self::append_or_hold).
    head: u64,
    /// The position after the journal's last sound frame.
    journal_end: u64,
    has_tail: bool,
    /// Why it must not be written at all, if that is so.
    refusal: Option<JournalError>,
    /// It is there from the first write until the files come to rest.
    writing: Option<OpenFiles>,
}

struct OpenFiles {
    journal: Arc<File>,
    tail: File,
    head: File,
    tail_end: u64,
    tail_bytes: u64,
}

/// Opening, which changes nothing on disk.
impl RecordFiles {
    /// Opens the files of a session that is known to have had `at_least` records.
    pub fn open(folder: &Path, at_least: u64) -> Result<Self, JournalError> {
        let [journal, tail, head] =
            [JOURNAL, TAIL, HEAD].map(|name| open_with_frames(&folder.join(name)));
        let (journal, tail) = (journal?, tail?);
        let marked = head?.and_then(|(_, marks)| Some(marks.first()?.last)).unwrap_or(0);
        let is_empty =
            journal.as_ref().is_some_and(|(file, _)| file.metadata().is_ok_and(|it| it.len() == 0));
        let files = Self::of(folder, journal, tail, at_least.max(marked));
        if files.head == 0 && !is_empty {
            let place = folder.join(JOURNAL).display().to_string();
            return Err(JournalError::Damaged { place, cause: "nothing is left of it".into() });
        }
        Ok(files)
    }

    /// The records in a file that is not the session's own, and so is never written.
    pub fn of_copy(
        folder: &Path,
        file: File,
        at_least: u64,
        refusal: JournalError,
    ) -> Result<Self, JournalError> {
        let frames = frame::scan(&file).map_err(|error| error.at(folder))?;
        Ok(Self {
            refusal: Some(refusal),
            ..Self::of(folder, Some((file, frames)), None, at_least)
        })
    }

    fn of(
        folder: &Path,
        journal: Option<(File, Vec<Frame>)>,
        tail: Option<(File, Vec<Frame>)>,
        at_least: u64,
    ) -> Self {
        let (mut blocks, mut journal_end, has_tail) = (Blocks::default(), 0, tail.is_some());
        if let Some((file, mut frames)) = journal {
            if has_tail {
                // A crash may have torn the last write. An outline alone is then of no commit.
                frames.retain(|frame| frame.is_intact(&file));
                frames.pop_if(|frame| frame.kind == Kind::Outline && frame.last > at_least);
            }
            journal_end = frames.last().map_or(0, Frame::end);
            frames.into_iter().for_each(|frame| blocks.add_frame(frame));
            blocks.set_file(Arc::new(file));
        }
        if let Some((file, frames)) = tail {
            for block in unpacked(&file, frames, &blocks) {
                blocks.add_loose(block);
            }
        }
        let head = blocks.head().max(at_least);
        let (encoder, refusal, writing) = Default::default();
        Self {
            folder: folder.into(),
            blocks,
            encoder,
            stored_head: head,
            head,
            journal_end,
            has_tail,
            refusal,
            writing,
        }
    }

    pub fn fold_into(&mut self, state: &mut SessionState) {
        self.blocks.fold_into(state, self.head);
    }

    pub fn stored_head(&self) -> u64 {
        self.stored_head
    }

    /// Whether nothing but a new prompt should write to it, since it is damaged or cannot be written.
    pub fn is_fragile(&self) -> bool {
        self.writing.is_none()
            && (self.refusal.is_some()
                || self.head > self.stored_head
                || self.blocks.count_missing(self.head) > 0
                || !files::is_writable(&self.folder))
    }

    pub fn read(&mut self, from: u64, max_bytes: usize, skims_until: u64) -> Vec<Segment> {
        self.blocks.read(from.max(1)..=self.head, max_bytes, skims_until, self.encoder.open_block())
    }
}

/// Writing.
impl RecordFiles {
    /// Returns once the segments are on disk.
    pub fn append(&mut self, segments: &[Segment]) -> Result<(), JournalError> {
        let Some((first, last)) = segments.first().zip(segments.last()) else { return Ok(()) };
        self.write(|files| {
            let written = files.encoder.open_block().map_or(0, |block| block.text.len());
            let full = files.encoder.push(segments);
            match (files.encoder.open_block(), &mut files.writing) {
                (Some(block), Some(open)) => {
                    open.add_to_tail(first.first, last.last, &block.text[written..])?
                }
                _ => files.add_to_journal(&full)?,
            }
            (files.head, files.stored_head) = (last.last, last.last);
            // This is not synced, so it may fall behind the records but is never ahead of them.
            if let Some(open) = &files.writing {
                _ = open.head.write_all_at(&frame::mark(last.last), 0);
            }
            Ok(())
        })
    }

    /// The same, except that a fragile journal keeps them in memory until its next append.
    pub fn append_or_hold(&mut self, segments: &[Segment]) {
        if segments.is_empty() || (!self.is_fragile() && self.append(segments).is_ok()) {
            return;
        }
        let mut encoder = Encoder::default();
        for block in encoder.push(segments).into_iter().chain(encoder.seal()) {
            self.head = block.last;
            self.blocks.add_loose(block);
        }
    }

    /// Packs all that the tail has, and removes it. The records are safe where they are if that fails.
    pub fn rest(&mut self) {
        if !self.has_tail || self.is_fragile() {
            return;
        }
        _ = self.write(|files| {
            let last_block = Vec::from_iter(files.encoder.seal());
            files.add_to_journal(&last_block)?;
            fs::remove_file(files.folder.join(TAIL))?;
            (files.encoder, files.writing, files.has_tail) = Default::default();
            Ok(())
        });
    }

    /// After a failure, it starts again from what is on disk.
    fn write(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<(), JournalError> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let Err(error) = self.start_writing().and_then(|()| work(self)) else { return Ok(()) };
        let error = io_error(&self.folder.join(JOURNAL), error);
        match Self::open(&self.folder, self.stored_head) {
            Ok(reopened) => *self = reopened,
            Err(_) => self.refusal = Some(error.clone()),
        }
        Err(error)
    }

    fn start_writing(&mut self) -> io::Result<()> {
        if self.writing.is_some() {
            return Ok(());
        }
        let [journal, tail, head] =
            [JOURNAL, TAIL, HEAD].map(|name| files::open_private(&self.folder.join(name)));
        let (journal, tail, head) = (Arc::new(journal?), tail?, head?);
        files::sync_folder(&self.folder)?;
        // The header of a frame that is cut short would hide the frames after it.
        journal.set_len(self.journal_end)?;
        self.blocks.set_file(journal.clone());
        let old_tail = tail.try_clone()?;
        self.writing = Some(OpenFiles { journal, tail, head, tail_end: 0, tail_bytes: 0 });
        let loose = self.blocks.loose();
        self.add_to_journal(&loose)?;
        self.has_tail = true;
        old_tail.set_len(0)
    }

    fn add_to_journal(&mut self, blocks: &[Block]) -> io::Result<()> {
        let Some(open) = self.writing.as_mut().filter(|_| !blocks.is_empty()) else {
            return Ok(());
        };
        let (mut bytes, mut frames) = (Vec::new(), Vec::new());
        for block in blocks {
            frames.extend(block.write(self.journal_end, &mut bytes)?);
        }
        open.journal.write_all_at(&bytes, self.journal_end)?;
        open.journal.sync_data()?;
        self.journal_end += bytes.len() as u64;
        frames.into_iter().for_each(|frame| self.blocks.add_frame(frame));
        open.tail_end = 0;
        Ok(())
    }
}

impl OpenFiles {
    fn add_to_tail(&mut self, first: u64, last: u64, text: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(text.len() + 64);
        let end = frame::write(Kind::Commit, first..=last, text, self.tail_end, &mut bytes)?.end();
        if end > self.tail_bytes {
            self.tail_bytes = end.next_multiple_of(TAIL_STEP_BYTES);
            bytes.resize((self.tail_bytes - self.tail_end) as usize, 0);
        }
        self.tail.write_all_at(&bytes, self.tail_end)?;
        self.tail_end = end;
        self.tail.sync_data()
    }
}

fn open_with_frames(path: &Path) -> Result<Option<(File, Vec<Frame>)>, JournalError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|error| io_error(path, error))?,
    };
    let frames = frame::scan(&file).map_err(|error| error.at(path))?;
    Ok(Some((file, frames)))
}

/// The tail's commits that the journal lacks, with each unbroken run of them as one block.
fn unpacked(tail: &File, mut commits: Vec<Frame>, blocks: &Blocks) -> Vec<Block> {
    commits.retain(|commit| commit.kind == Kind::Commit && !blocks.has(commit.first));
    commits.sort_by_key(|commit| commit.first);
    let mut runs: Vec<Block> = Vec::new();
    for commit in commits {
        let Some(text) = commit.text(tail) else { continue };
        match runs.last_mut() {
            Some(run) if run.last + 1 == commit.first => {
                run.last = commit.last;
                run.text.extend(text);
            }
            _ => runs.push(Block {
                first: commit.first,
                last: commit.last,
                text,
                outline: Vec::new(),
            }),
        }
    }
    runs
}
