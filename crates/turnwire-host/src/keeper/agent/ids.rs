//! Which of our sessions the agent means by each of its ids.

use std::{collections::HashMap, sync::Arc};

/// It has the sessions that are open in the agent, and their subagents' sessions.
#[derive(Default)]
pub struct SessionIds(HashMap<String, Owner>);

pub enum Owner {
    Session(Arc<str>),
    /// The session has been deleted or was never stored. What the agent says in it belongs to no
    /// other.
    Gone,
}

impl SessionIds {
    #[inline]
    pub fn owner(&self, agent_id: &str) -> Option<&Owner> {
        self.0.get(agent_id)
    }

    pub fn session_of(&self, agent_id: &str) -> Option<&Arc<str>> {
        match self.owner(agent_id)? {
            Owner::Session(session) => Some(session),
            Owner::Gone => None,
        }
    }

    pub fn assign(&mut self, agent_id: &str, session: &Arc<str>) {
        self.0.insert(agent_id.into(), Owner::Session(session.clone()));
    }

    pub fn assign_if_new(&mut self, agent_id: &str, owner: Owner) {
        self.0.entry(agent_id.into()).or_insert(owner);
    }

    pub fn mark_gone(&mut self, session: &str) {
        for owner in self.0.values_mut() {
            if matches!(owner, Owner::Session(id) if **id == *session) {
                *owner = Owner::Gone;
            }
        }
    }
}
