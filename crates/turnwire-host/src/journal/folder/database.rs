//! One journal's SQLite file.

use std::{path::Path, sync::Arc};

use rusqlite::{Connection, ErrorCode, OpenFlags, Row, config::DbConfig, params};

use turnwire::durable::SessionState;

use crate::journal::{JournalError, Segment, VERSION};

/// "TWJL", which tells a journal from another program's database.
const APPLICATION_ID: i64 = 0x5457_4a4c;

/// SQLite's own limit, less the room that it wants for a suffix.
const MAX_PATH_BYTES: usize = 504;

const SCHEMA: &str = "
    CREATE TABLE segments (
        last     INTEGER PRIMARY KEY,
        first    INTEGER NOT NULL,
        landmark INTEGER NOT NULL,
        crc32    INTEGER NOT NULL,
        lines    BLOB NOT NULL
    ) STRICT;
    CREATE INDEX landmarks ON segments (last) WHERE landmark;";

/// Our own lock keeps others out, so SQLite needs no shared memory. A write-ahead log that is written
/// over syncs much faster than one that grows, and so does a transaction that was never spilt.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -256;
    PRAGMA cache_spill = 1024;
    PRAGMA journal_size_limit = 16777216;";

const COLUMNS: &str = "SELECT first, last, landmark, crc32, lines FROM segments";

pub(super) struct Database {
    connection: Connection,
    place: String,
}

enum DatabaseFault {
    Sqlite(rusqlite::Error),
    Damage(String),
    Newer(u32),
}

impl From<rusqlite::Error> for DatabaseFault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Database {
    /// Sets up an empty file.
    pub fn create(path: &Path) -> Result<Self, JournalError> {
        let database = Self::connect(path)?;
        database.run(|connection| {
            connection.execute_batch(&format!(
                "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA}
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT;"
            ))?;
            Ok(())
        })?;
        database.trust().map(|()| database)
    }

    /// Opens a journal that is known to have had `at_least` records. One that is damaged or newer
    /// is not written to.
    pub fn open(path: &Path, at_least: u64) -> Result<(Self, SessionState), JournalError> {
        // SQLite would delete the write-ahead log of an empty file.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(explain(
                DatabaseFault::Damage("it is empty".into()),
                &path.display().to_string(),
            ));
        }
        let database = Self::connect(path)?;
        let state = database.run(|connection| {
            let pragma =
                |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
            let (application, version) =
                (pragma("application_id")?, pragma("user_version")? as u32);
            if application == APPLICATION_ID && version > VERSION {
                return Err(DatabaseFault::Newer(version));
            }
            if application != APPLICATION_ID {
                return Err(DatabaseFault::Damage("it is no journal".into()));
            }
            let head =
                connection.query_row("SELECT coalesce(max(last), 0) FROM segments", [], |row| {
                    row.get::<_, i64>(0)
                })? as u64;
            if head < at_least {
                return Err(DatabaseFault::Damage(format!(
                    "it has {head} of at least {at_least} records"
                )));
            }
            let mut state = SessionState::default();
            let mut landmarks =
                connection.prepare(&format!("{COLUMNS} WHERE landmark ORDER BY last"))?;
            for landmark in landmarks.query_and_then([], segment)? {
                landmark?
                    .apply_to(&mut state)
                    .map_err(|error| DatabaseFault::Damage(error.to_string()))?;
            }
            if head > 0 && state.created().journal.is_empty() {
                return Err(DatabaseFault::Damage("its first record is missing".into()));
            }
            state.skip_updates_to(head);
            Ok(state)
        })?;
        database.trust().map(|()| (database, state))
    }

    fn connect(path: &Path) -> Result<Self, JournalError> {
        let place = path.display().to_string();
        if path.canonicalize().is_ok_and(|path| path.as_os_str().len() > MAX_PATH_BYTES) {
            let cause = format!("SQLite takes paths of up to {MAX_PATH_BYTES} bytes");
            return Err(JournalError::Io { place, cause });
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)
            .map_err(|error| explain(error.into(), &place))?;
        let database = Self { connection, place };
        database.run(|connection| {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            Ok(connection.execute_batch(SETTINGS)?)
        })?;
        Ok(database)
    }

    /// From now on, closing folds the write-ahead log into the file.
    fn trust(&self) -> Result<(), JournalError> {
        self.run(|it| {
            Ok(it.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map(drop)?)
        })
    }

    pub fn append(&self, segments: &[Segment]) -> Result<(), JournalError> {
        self.run(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let mut insert =
                connection.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?, ?)")?;
            for Segment { first, last, is_landmark, text } in segments {
                let lines = text.as_bytes();
                insert.execute(params![
                    *last as i64,
                    *first as i64,
                    is_landmark,
                    crc32fast::hash(lines),
                    lines
                ])?;
            }
            Ok(transaction.commit()?)
        })
    }

    /// Moves the write-ahead log's records into the file. They are safe where they are if that fails.
    pub fn fold_log(&self) {
        let keeps_log = self.connection.db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE);
        if keeps_log == Ok(false) {
            _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }

    pub fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        self.run(|connection| {
            let mut select =
                connection.prepare_cached(&format!("{COLUMNS} WHERE last >= ? ORDER BY last"))?;
            let (mut segments, mut bytes, mut next) = (Vec::new(), 0, from);
            for segment in select.query_and_then([from as i64], segment)? {
                let segment = match segment {
                    Ok(segment) if segment.first <= next => segment,
                    // What precedes the damage is delivered first.
                    _ if !segments.is_empty() => break,
                    Ok(_) => {
                        return Err(DatabaseFault::Damage(format!("record {next} is missing")));
                    }
                    Err(fault) => return Err(fault),
                };
                (bytes, next) = (bytes + segment.text.len(), segment.last + 1);
                segments.push(segment);
                if bytes >= max_bytes {
                    break;
                }
            }
            Ok(segments)
        })
    }

    fn run<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, DatabaseFault>,
    ) -> Result<T, JournalError> {
        work(&self.connection).map_err(|fault| {
            // What is damaged stays as it is, for whoever wants to rescue it.
            _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            explain(fault, &self.place)
        })
    }
}

fn segment(row: &Row) -> Result<Segment, DatabaseFault> {
    let (first, last) = (row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64);
    let lines: Vec<u8> = row.get(4)?;
    let is_intact = crc32fast::hash(&lines) == row.get::<_, u32>(3)?;
    let text = String::from_utf8(lines).ok().filter(|_| is_intact);
    let text = text.ok_or_else(|| {
        DatabaseFault::Damage(format!("records {first} to {last} fail their checksum"))
    })?;
    Ok(Segment { first, last, is_landmark: row.get(2)?, text: Arc::new(text) })
}

fn explain(fault: DatabaseFault, place: &str) -> JournalError {
    let place = place.to_owned();
    match fault {
        DatabaseFault::Newer(version) => JournalError::Newer { place, version },
        DatabaseFault::Damage(cause) => JournalError::Damaged { place, cause },
        DatabaseFault::Sqlite(error) => match (error.sqlite_error_code(), error.to_string()) {
            (Some(ErrorCode::DatabaseBusy), _) => JournalError::Held,
            (
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
                | None,
                cause,
            ) => JournalError::Damaged { place, cause },
            (_, cause) => JournalError::Io { place, cause },
        },
    }
}
