//! Journals in memory.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Claimed, Journal, JournalError, Segment, Store, Stored, Summary, now};

/// Journals that last as long as this value. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<HashMap<String, SharedJournal>>>);

type SharedJournal = Arc<Mutex<MemoryJournal>>;

#[derive(Debug, Default)]
struct MemoryJournal {
    stored: Stored,
    segments: Vec<Segment>,
}

struct LockedJournal {
    store: Memory,
    kept: SharedJournal,
}

impl Memory {
    fn all(&self) -> Vec<Stored> {
        self.0.lock().values().map(|kept| kept.lock().stored.clone()).collect()
    }

    fn lock(&self, id: &str) -> Result<LockedJournal, JournalError> {
        let kept = self.0.lock().get(id).cloned().ok_or(JournalError::Missing)?;
        if std::mem::replace(&mut kept.lock().stored.is_held, true) {
            return Err(JournalError::Held);
        }
        Ok(LockedJournal { store: self.clone(), kept })
    }
}

#[async_trait]
impl Store for Memory {
    async fn create(&self, summary: Summary) -> Result<Arc<dyn Journal>, JournalError> {
        let mut sessions = self.0.lock();
        let has_name = |kept: &SharedJournal| {
            let other = &kept.lock().stored.summary;
            (&other.cwd, &other.name) == (&summary.cwd, &summary.name)
        };
        if summary.name.is_some() && sessions.values().any(has_name) {
            return Err(JournalError::NameTaken);
        }
        if sessions.contains_key(&summary.id) {
            return Err(JournalError::IdTaken);
        }
        let kept = sessions.entry(summary.id.clone()).or_default().clone();
        kept.lock().stored =
            Stored { summary, is_held: true, updated_at: now(), ..Stored::default() };
        Ok(Arc::new(LockedJournal { store: self.clone(), kept }))
    }

    async fn claim(&self, id: &str) -> Result<Claimed, JournalError> {
        let (journal, mut state) =
            (Arc::new(self.lock(id)?), turnwire::durable::SessionState::new(id));
        let kept = journal.kept.lock();
        for landmark in kept.segments.iter().filter(|segment| segment.is_landmark) {
            landmark.apply_to(&mut state);
        }
        state.skip_updates_to(kept.segments.last().map_or(0, |segment| segment.last));
        Ok(Claimed {
            journal: journal.clone(),
            state,
            summary: kept.stored.summary.clone(),
            is_fragile: false,
        })
    }

    async fn remove(&self, id: &str) -> Result<(), JournalError> {
        self.lock(id)?.delete().await
    }

    async fn expire(&self, id: &str, changed_by: u64) -> Result<bool, JournalError> {
        let locked = self.lock(id)?;
        if locked.kept.lock().stored.updated_at > changed_by {
            return Ok(false);
        }
        locked.delete().await.map(|()| true)
    }

    async fn get(&self, id: &str) -> Result<Option<Stored>, JournalError> {
        Ok(self.0.lock().get(id).map(|kept| kept.lock().stored.clone()))
    }

    async fn named(&self, cwd: &str, name: &str) -> Result<Option<Stored>, JournalError> {
        Ok(self
            .all()
            .into_iter()
            .find(|it| it.summary.cwd == cwd && it.summary.name.as_deref() == Some(name)))
    }

    async fn list(&self) -> Result<Vec<Stored>, JournalError> {
        Ok(self.all())
    }
}

#[async_trait]
impl Journal for LockedJournal {
    async fn append(
        &self,
        segments: Vec<Segment>,
        summary: Option<Summary>,
    ) -> Result<(), JournalError> {
        let mut kept = self.kept.lock();
        kept.stored.bytes += segments.iter().map(|segment| segment.text.len() as u64).sum::<u64>();
        kept.stored.updated_at = now();
        kept.segments.extend(segments);
        if let Some(summary) = summary {
            kept.stored.summary = summary;
        }
        Ok(())
    }

    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        let (kept, mut bytes) = (self.kept.lock(), 0);
        let rest = &kept.segments[kept.segments.partition_point(|segment| segment.last < from)..];
        let has_room = |segment: &&Segment| {
            bytes += segment.text.len();
            bytes - segment.text.len() < max_bytes
        };
        Ok(rest.iter().take_while(has_room).cloned().collect())
    }

    async fn delete(&self) -> Result<(), JournalError> {
        self.store.0.lock().retain(|_, kept| !Arc::ptr_eq(kept, &self.kept));
        Ok(())
    }
}

impl Drop for LockedJournal {
    fn drop(&mut self) {
        self.kept.lock().stored.is_held = false;
    }
}
