//! One session as one stream: a journal's blocks, and then a mark of its last offset.

use std::{fs::File, io, path::Path, sync::Arc};

use turnwire::{
    Json,
    durable::{Created, Entry, Launch, Record, SessionState, Setup, SetupChange},
    proto::{Settings, object},
};

use super::{
    Journal, JournalError, Store, Summary, Writer,
    format::{
        Block, Blocks, Encoder,
        frame::{self, Kind},
    },
    now, recover,
};

/// How much text is handled at a time.
const BATCH_BYTES: usize = 1 << 20;
const MAX_IMPORTED_BYTES: usize = 64 << 30;
const MAX_MISSING_RECORDS: u64 = 1_000_000;

/// Turns a session's records, from the first on, into the bytes of an export.
#[derive(Default)]
pub struct Export {
    writer: Writer,
    encoder: Encoder,
}

impl Export {
    /// Takes the next record of the session with this id, and gives the bytes that are ready.
    pub fn push(&mut self, record: &Record, session: &str) -> io::Result<Vec<u8>> {
        self.writer.record(record, session);
        if self.writer.bytes() < BATCH_BYTES {
            return Ok(Vec::new());
        }
        bytes_of(self.encoder.push(&self.writer.take()))
    }

    /// Gives the rest.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let mut blocks = self.encoder.push(&self.writer.take());
        blocks.extend(self.encoder.seal());
        Ok([bytes_of(blocks)?, frame::mark(self.writer.head())].concat())
    }
}

fn bytes_of(blocks: Vec<Block>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in blocks {
        block.write(0, &mut bytes)?;
    }
    Ok(bytes)
}

/// What an export had, of which much was not trusted.
#[derive(Debug)]
pub struct Imported {
    /// The session as the export describes it.
    pub original: Created,
    /// The mode that it had.
    pub mode: Option<String>,
    /// The directory that it has here.
    pub cwd: String,
    /// How many of its records were missing or damaged.
    pub missing: u64,
}

/// Makes a session from an export. `choose_cwd` is given the directory that the export names.
///
/// The session gets no agent, MCP server, `_meta`, further directory or setting from the export.
pub async fn import(
    store: &dyn Store,
    (file, path): (File, &Path),
    choose_cwd: impl FnOnce(&str) -> String,
) -> Result<Imported, JournalError> {
    let mut source = Source::open(file, path)?;
    let mut state = SessionState::default();
    source.blocks.fold_into(&mut state, source.head);
    let first =
        source.blocks.read(1..=1, 1, 0, None).first().and_then(|it| it.lines(1).next()?.record(""));
    let Some(Record { entry: Entry::SessionCreated(payload), ts, .. }) = first else {
        return Err(source.fault("its first record is missing"));
    };
    let original = state.created().clone();
    let created = Created {
        session_id: original.session_id.clone(),
        agent_session_id: payload.get_text("agentSessionId").unwrap_or_default(),
        journal: uuid::Uuid::new_v4().simple().to_string(),
        name: original.name.clone(),
        cwd: choose_cwd(&original.cwd),
        prompt_capabilities: original.prompt_capabilities.clone(),
        ..Created::default()
    };
    let journal = store.create(Summary::of_new(&created)).await?;
    let first =
        Record { offset: 1, ts, entry: Entry::created(&created, &Settings::read(&payload)) };
    let missing = match source.copy(first, &created, &*journal).await {
        Ok(missing) => missing,
        Err(error) => return journal.delete().await.and(Err(error)),
    };
    drop(journal);
    recover(store, &created.session_id).await?;
    Ok(Imported { original, mode: state.settings().mode(), cwd: created.cwd, missing })
}

struct Source {
    blocks: Blocks,
    head: u64,
    place: String,
}

impl Source {
    fn open(file: File, path: &Path) -> Result<Self, JournalError> {
        let frames = frame::scan(&file).map_err(|error| error.at(path))?;
        let head =
            frames.last().filter(|frame| frame.kind == Kind::Mark).map_or(0, |mark| mark.last);
        let marks = frames.iter().filter(|frame| frame.kind == Kind::Mark).count();
        let mut source =
            Self { blocks: Blocks::default(), head, place: path.display().to_string() };
        frames.into_iter().for_each(|frame| source.blocks.add_frame(frame));
        source.blocks.set_file(Arc::new(file));
        if head == 0 {
            return Err(source.fault("it is cut short, or is no export of turnwire's"));
        }
        if marks > 1 {
            return Err(source.fault("it has several exports, and each needs a file of its own"));
        }
        Ok(source)
    }

    fn fault(&self, cause: &str) -> JournalError {
        JournalError::Damaged { place: self.place.clone(), cause: cause.into() }
    }

    /// Parses each record and writes it anew. It gives how many are missing.
    async fn copy(
        &mut self,
        first: Record,
        created: &Created,
        to: &dyn Journal,
    ) -> Result<u64, JournalError> {
        let (mut writer, mut missing, mut bytes, id) =
            (Writer::default(), 0, 0, &created.session_id);
        writer.record(&first, id);
        while writer.head() < self.head {
            for segment in self.blocks.read(writer.head() + 1..=self.head, BATCH_BYTES, 0, None) {
                bytes += segment.text.len();
                for line in segment.lines(0) {
                    let record = without_trust(line.record_or_missing(id), created);
                    missing += u64::from(matches!(record.entry, Entry::Missing(_)));
                    writer.record(&record, id);
                }
            }
            if missing > MAX_MISSING_RECORDS || bytes > MAX_IMPORTED_BYTES {
                return Err(self.fault("it lacks over a million records, or has over 64 GiB"));
            }
            to.append(writer.take(), None).await?;
        }
        writer.entry(now(), &Entry::Imported(object! {}));
        to.append(writer.take(), None).await.map(|()| missing)
    }
}

fn without_trust(record: Record, created: &Created) -> Record {
    let entry = match record.entry {
        Entry::SessionCreated(_) => Entry::Unknown("other".into(), Json::null()),
        Entry::SetupChanged(_) => Entry::SetupChanged(Box::new(SetupChange {
            cwd: created.cwd.clone(),
            additional_directories: Vec::new(),
            agent: Launch::default(),
            setup: Setup::default(),
        })),
        entry => entry,
    };
    Record { entry, ..record }
}
