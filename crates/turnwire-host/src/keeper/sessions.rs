//! A keeper's sessions, and which of them may have something to do.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Deref,
    sync::Arc,
};

use super::Session;

/// Whatever can change a session makes it due, so that a step need not look at the others.
#[derive(Default)]
pub(super) struct Sessions {
    all: BTreeMap<Arc<str>, Session>,
    due: VecDeque<Arc<str>>,
}

impl Sessions {
    pub fn insert(&mut self, session: Session) {
        let id = session.id.clone();
        self.all.insert(id.clone(), session);
        self.get_mut(&id);
    }

    #[inline]
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Session> {
        let session = self.all.get_mut(id)?;
        if !std::mem::replace(&mut session.is_due, true) {
            self.due.push_back(session.id.clone());
        }
        Some(session)
    }

    pub fn remove(&mut self, id: &str) -> Option<Session> {
        self.all.remove(id)
    }

    pub fn take_all(&mut self) -> BTreeMap<Arc<str>, Session> {
        std::mem::take(self).all
    }

    pub fn ids(&self) -> Vec<Arc<str>> {
        self.all.keys().cloned().collect()
    }

    pub fn make_all_due(&mut self) {
        self.ids().iter().for_each(|id| _ = self.get_mut(id));
    }

    /// It stays due until it is [settled](Self::settle).
    pub fn next_due(&mut self) -> Option<Arc<str>> {
        self.due.pop_front()
    }

    pub fn settle(&mut self, id: &str) {
        self.all.get_mut(id).into_iter().for_each(|session| session.is_due = false);
    }
}

impl Deref for Sessions {
    type Target = BTreeMap<Arc<str>, Session>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}
