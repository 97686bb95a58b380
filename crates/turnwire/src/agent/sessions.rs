//! The sessions that are open on a connection, and whose turn it is in each.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Result, Session};
use crate::RpcError;

const MAX_SESSIONS: usize = 65_536;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Arc<str>, Entry>>);

#[derive(Default)]
struct Entry {
    /// `None` while it is being opened, or has been closed with requests still in line.
    open: Option<Open>,
    /// Ends when the last request in line does.
    last_in_line: Option<oneshot::Receiver<()>>,
    in_line: usize,
    /// The parent of the tokens of all prompts since the last cancel.
    prompts: CancellationToken,
}

#[derive(Clone)]
pub(super) struct Open {
    pub session: Session,
    /// The result that opened it.
    pub settings: Arc<Value>,
}

/// A place in a session's line, taken on the reader so that the order is the wire's. Dropping it
/// lets the next request go.
pub(super) struct PlaceInLine {
    sessions: Arc<Sessions>,
    id: Arc<str>,
    previous: Option<oneshot::Receiver<()>>,
    _done: oneshot::Sender<()>,
}

impl Sessions {
    pub fn get(&self, id: &str) -> Result<Open> {
        let open = self.0.lock().get(id).and_then(|entry| entry.open.clone());
        open.ok_or_else(|| RpcError::unknown_session(id))
    }

    /// Joins the session's line. The token fires at the first cancel that comes after this.
    pub fn line_up(self: &Arc<Self>, id: &str) -> Result<(PlaceInLine, CancellationToken)> {
        let mut sessions = self.0.lock();
        let id = match sessions.get_key_value(id) {
            Some((id, _)) => id.clone(),
            None if sessions.len() < MAX_SESSIONS => id.into(),
            None => return Err(RpcError::internal("Too many sessions are open")),
        };
        let entry = sessions.entry(id.clone()).or_default();
        let (done, last) = oneshot::channel();
        let previous = entry.last_in_line.replace(last);
        entry.in_line += 1;
        Ok((
            PlaceInLine { sessions: self.clone(), id, previous, _done: done },
            entry.prompts.child_token(),
        ))
    }

    /// Cancels every prompt so far, running or not, and none that comes later.
    pub fn cancel(&self, id: &str) {
        if let Some(entry) = self.0.lock().get_mut(id) {
            std::mem::take(&mut entry.prompts).cancel();
        }
    }
}

impl PlaceInLine {
    pub async fn wait(&mut self) {
        if let Some(previous) = self.previous.take() {
            _ = previous.await;
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn set(&self, open: Option<Open>) {
        self.sessions.0.lock().get_mut(&self.id).expect("a place keeps its entry").open = open;
    }
}

impl Drop for PlaceInLine {
    fn drop(&mut self) {
        let mut sessions = self.sessions.0.lock();
        let entry = sessions.get_mut(&self.id).expect("a place keeps its entry");
        entry.in_line -= 1;
        if entry.in_line == 0 && entry.open.is_none() {
            sessions.remove(&self.id);
        }
    }
}
