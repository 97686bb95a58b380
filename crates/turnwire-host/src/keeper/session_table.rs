//! A keeper's sessions, and which of them may have something to do.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Index,
    sync::Arc,
};

use super::{recorder::Recorder, session::Session};

/// Whatever can change a session makes it due, so that a step need not look at the others.
#[derive(Default)]
pub(super) struct SessionTable {
    all: BTreeMap<Arc<str>, Slot>,
    due: VecDeque<Arc<str>>,
}

struct Slot {
    session: Session,
    is_due: bool,
}

impl Slot {
    #[inline]
    fn make_due(&mut self, due: &mut VecDeque<Arc<str>>) -> &mut Session {
        if !std::mem::replace(&mut self.is_due, true) {
            due.push_back(self.session.id().clone());
        }
        &mut self.session
    }
}

impl SessionTable {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Session> {
        Some(&self.all.get(id)?.session)
    }

    pub fn values(&self) -> impl Iterator<Item = &Session> {
        self.all.values().map(|slot| &slot.session)
    }

    pub fn insert(&mut self, session: Session) {
        self.due.push_back(session.id().clone());
        self.all.insert(session.id().clone(), Slot { session, is_due: true });
    }

    #[inline]
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Session> {
        Some(self.all.get_mut(id)?.make_due(&mut self.due))
    }

    /// The recorder of a session, if one is named and is still here.
    pub fn recorder(&mut self, id: Option<&str>) -> Option<&mut Recorder> {
        Some(&mut self.get_mut(id?)?.recorder)
    }

    /// Changes each session that `select` picks.
    pub fn change(
        &mut self,
        select: impl Fn(&Session) -> bool,
        mut change: impl FnMut(&mut Session),
    ) {
        for slot in self.all.values_mut().filter(|slot| select(&slot.session)) {
            change(slot.make_due(&mut self.due));
        }
    }

    /// Changes the session that is named. Without one, it changes those that the agent most likely
    /// means, which are the ones with a turn.
    pub fn change_concerned(&mut self, named: Option<&str>, change: impl FnMut(&mut Session)) {
        let is_any_running = self.values().any(Session::has_turn);
        let is_concerned = |session: &Session| match named {
            Some(id) => **session.id() == *id,
            None => session.has_turn() || !is_any_running,
        };
        self.change(is_concerned, change);
    }

    pub fn change_all(&mut self, change: impl FnMut(&mut Session)) {
        self.change(|_| true, change);
    }

    pub fn make_due(&mut self, select: impl Fn(&Session) -> bool) {
        self.change(select, |_| {});
    }

    pub fn make_all_due(&mut self) {
        self.make_due(|_| true);
    }

    pub fn remove(&mut self, id: &str) -> Option<Session> {
        Some(self.all.remove(id)?.session)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Session> + use<> {
        std::mem::take(self).all.into_values().map(|slot| slot.session)
    }

    /// It stays due until it is [settled](Self::settle).
    pub fn next_due(&mut self) -> Option<Arc<str>> {
        self.due.pop_front()
    }

    pub fn settle(&mut self, id: &str) {
        if let Some(slot) = self.all.get_mut(id) {
            slot.is_due = false;
        }
    }
}

impl Index<&str> for SessionTable {
    type Output = Session;

    fn index(&self, id: &str) -> &Session {
        &self.all[id].session
    }
}
