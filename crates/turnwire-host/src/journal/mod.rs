//! A session's records, with offsets 1, 2, 3 and one writer. `docs/journal.md` has the format.
//!
//! [`Folder`] keeps journals on disk, and [`Memory`] is its twin for tests.

mod folder;
mod format;
mod keeper_log;
mod memory;
mod recovery;
mod segment;
mod summary;
mod transfer;

use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use turnwire::{RpcError, durable::SessionState, proto::Cause};

pub use folder::Folder;
pub use keeper_log::KeeperLog;
pub use memory::Memory;
pub(crate) use recovery::{recover, take_over};
pub(crate) use segment::{Line, SUPERSEDED};
pub use segment::{Segment, Writer};
pub use summary::{KeeperAddress, Stored, Summary};
pub use transfer::{Export, Imported, import};

/// The version of the journal's format.
pub const VERSION: u32 = 2;

/// Where journals are kept.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Makes an empty journal, and locks it.
    async fn create(&self, summary: Summary) -> Result<Arc<dyn Journal>, JournalError>;

    /// Locks a journal, and reads what its writer must know.
    async fn claim(&self, id: &str) -> Result<Claimed, JournalError>;

    /// Removes a journal that nobody has locked, even a damaged one.
    async fn remove(&self, id: &str) -> Result<(), JournalError>;

    /// The same, unless it has changed after `changed_by`, in milliseconds since 1970. Says whether
    /// it was removed.
    async fn expire(&self, id: &str, changed_by: u64) -> Result<bool, JournalError>;

    /// One session, without opening its journal.
    async fn get(&self, id: &str) -> Result<Option<Stored>, JournalError>;

    /// The session that has this name in this directory.
    async fn named(&self, cwd: &str, name: &str) -> Result<Option<Stored>, JournalError>;

    /// Every session, in no order.
    async fn list(&self) -> Result<Vec<Stored>, JournalError>;

    /// The log for the keeper of this name.
    fn open_log(&self, _keeper: &str) -> KeeperLog {
        KeeperLog::default()
    }

    /// Whether its journals are copies of another machine's, which no record may be added to.
    fn has_copies(&self) -> bool {
        false
    }
}

/// A locked journal. Dropping it releases the lock.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Appends the segments, all or none, and returns once they are on disk. Then it replaces the
    /// summary, if one is given; that is only a cache, so failing to write it is no error.
    async fn append(
        &self,
        segments: Vec<Segment>,
        summary: Option<Summary>,
    ) -> Result<(), JournalError>;

    /// Appends the endings of all that a keeper which died has left open. Mere reading must neither
    /// change a damaged journal nor need a disk that can be written, so they may stay in memory until
    /// the next append.
    async fn append_endings(
        &self,
        segments: Vec<Segment>,
        summary: Summary,
    ) -> Result<(), JournalError> {
        self.append(segments, Some(summary)).await
    }

    /// Segments in order, from one that has offset `from`, until they have `max_bytes`. A record that
    /// damage has taken is given as [`Entry::Missing`](turnwire::durable::Entry::Missing).
    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError>;

    /// The same for a reader that wants only each tool call's latest state. Up to the offset `until`,
    /// an update that a later one replaces may be a line of the kind `superseded`.
    async fn skim(
        &self,
        from: u64,
        max_bytes: usize,
        _until: u64,
    ) -> Result<Vec<Segment>, JournalError> {
        self.read(from, max_bytes).await
    }

    /// Leaves word for the next writer of why an append failed, as far as the disk allows.
    async fn note_failure(&self, _failure: &JournalError) {}

    /// Makes this log the one that [`read_log`](Self::read_log) ends with.
    fn share_log(&self, _log: &KeeperLog) {}

    /// The logs of the last keepers that ran the session's agent.
    async fn read_log(&self) -> String {
        String::new()
    }

    /// Removes the journal.
    async fn delete(&self) -> Result<(), JournalError>;
}

/// A journal that was just locked.
pub struct Claimed {
    /// The journal.
    pub journal: Arc<dyn Journal>,
    /// What its records add up to.
    pub state: SessionState,
    /// The summary that its last writer left.
    pub summary: Summary,
    /// Whether it is damaged or cannot be written, so that only a prompt should add to it.
    pub is_fragile: bool,
}

/// Why a journal could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// There is none.
    #[error("there is no such session")]
    Missing,
    /// Another writer has the lock.
    #[error("another keeper has this session")]
    Held,
    /// A session has this id.
    #[error("a session with this id exists")]
    IdTaken,
    /// A session of this directory has this name.
    #[error("a session with this name exists in this directory")]
    NameTaken,
    /// It was written by a later release, and was not touched.
    #[error(
        "{place} has journal version {version}, and this turnwire reads up to {VERSION}; upgrade turnwire"
    )]
    Newer {
        /// Its path.
        place: String,
        /// Its version.
        version: u32,
    },
    /// It is too damaged to be used in this way, and was left as it is.
    #[error("{place} is damaged: {cause}")]
    Damaged {
        /// Its path.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// The disk is full, or the system refused.
    #[error("could not use {place}: {cause}")]
    Io {
        /// The path.
        place: String,
        /// The system's error.
        cause: String,
    },
}

impl JournalError {
    /// The answer to a request about `session`.
    pub fn to_rpc(&self, session: &str) -> RpcError {
        match self {
            Self::Missing => RpcError::unknown_session(session),
            Self::Held => RpcError::new(turnwire::durable::wire::TRY_AGAIN, self),
            Self::IdTaken => RpcError::internal(self).with_cause(Cause::IdTaken),
            Self::NameTaken => RpcError::invalid_params(self).with_cause(Cause::NameTaken),
            _ => RpcError::internal(self),
        }
    }
}

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    jiff::Timestamp::now().as_millisecond().try_into().unwrap_or(0)
}

/// Gives 32 hexadecimal digits that stand for these texts in a path or a key.
pub(crate) fn digest(parts: &[&str]) -> String {
    let hash = Sha256::digest(parts.join("\0"));
    hash[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
