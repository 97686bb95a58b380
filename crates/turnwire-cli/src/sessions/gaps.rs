//! The records that damage has taken from a journal.

use anyhow::bail;
use turnwire::durable::{Entry, Missing, Record};

/// More would bury the rest of the message.
const MAX_NAMED: usize = 50;

/// Gathers the gaps that a reader meets.
#[derive(Default)]
pub struct Gaps(Vec<Missing>);

impl Gaps {
    /// Says whether the record is only the stand-in for one that is missing.
    #[inline]
    pub fn note(&mut self, record: &Record) -> bool {
        let Entry::Missing(_) = record.entry else { return false };
        match self.0.last_mut() {
            Some(gap) if gap.last + 1 == record.offset => gap.last = record.offset,
            _ => self.0.push(Missing::only(record.offset)),
        }
        true
    }

    /// Fails if there are any, and names them.
    pub fn check(&self) -> anyhow::Result<()> {
        let mut named: Vec<_> = self.0.iter().take(MAX_NAMED).map(Missing::to_string).collect();
        if let Some(last) = self.0.get(MAX_NAMED..).and_then(<[_]>::last) {
            named.push(format!("so are more, up to record {}", last.last));
        }
        if named.is_empty() {
            return Ok(());
        }
        bail!(
            "this session's journal is damaged: {}. All the rest has been given",
            named.join(", ")
        )
    }
}
