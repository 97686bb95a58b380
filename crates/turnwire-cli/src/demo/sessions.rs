//! What the demo agent remembers, for as long as its process lives.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
};

use turnwire::{
    RpcError,
    agent::{Result, Session},
    schema::{SessionId, SessionInfo},
};

use super::preferences::Preferences;

/// The library limits the open ones.
const MAX_CLOSED_SESSIONS: usize = 1000;
const MAX_HISTORY_TURNS: usize = 100;
const MAX_HISTORY_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Sessions {
    all: HashMap<SessionId, Record>,
    /// The oldest first.
    closed: VecDeque<SessionId>,
}

#[derive(Default)]
pub struct Record {
    cwd: PathBuf,
    pub preferences: Preferences,
    pub history: VecDeque<Exchange>,
    history_bytes: usize,
}

#[derive(Clone)]
pub struct Exchange {
    pub prompt: String,
    pub reply: Cow<'static, str>,
}

impl Sessions {
    pub fn get(&mut self, id: &SessionId) -> Result<&mut Record> {
        self.all.get_mut(id).ok_or_else(|| RpcError::unknown_session(&id.0))
    }

    /// Makes the record if there is none.
    pub fn open(&mut self, session: &Session) -> &mut Record {
        self.closed.retain(|id| id != session.session_id());
        let record = self.all.entry(session.session_id().clone()).or_default();
        record.cwd = session.cwd().into();
        record
    }

    pub fn close(&mut self, id: SessionId) {
        if self.all.contains_key(&id) && !self.closed.contains(&id) {
            self.closed.push_back(id);
        }
        if self.closed.len() > MAX_CLOSED_SESSIONS {
            self.delete(&self.closed[0].clone());
        }
    }

    pub fn delete(&mut self, id: &SessionId) {
        self.closed.retain(|closed| closed != id);
        self.all.remove(id);
    }

    pub fn list(&self, cwd: Option<&Path>) -> Vec<SessionInfo> {
        let chosen = self.all.iter().filter(|(_, it)| cwd.is_none_or(|cwd| cwd == it.cwd));
        chosen.map(|(id, record)| SessionInfo::new(id.clone(), &record.cwd)).collect()
    }
}

impl Record {
    /// Forgets the oldest turns to make room, and does not keep one that is too large by itself.
    pub fn remember(&mut self, exchange: Exchange) {
        if exchange.bytes() > MAX_HISTORY_BYTES {
            return;
        }
        self.history_bytes += exchange.bytes();
        while self.history.len() >= MAX_HISTORY_TURNS || self.history_bytes > MAX_HISTORY_BYTES {
            self.history_bytes -= self.history.pop_front().map_or(0, |oldest| oldest.bytes());
        }
        self.history.push_back(exchange);
    }
}

impl Exchange {
    fn bytes(&self) -> usize {
        self.prompt.len() + self.reply.len()
    }
}
