use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use turnwire_proto::Batch;

use super::Peer;
use crate::{
    Error, Json, UpdateKind,
    schema::{ReadTextFileRequest, SessionId, SessionUpdate, WriteTextFileRequest},
};

const MAX_HELD_BYTES: usize = 16 << 20;

/// An agent's handle on one session. Keep a clone to send updates between turns.
///
/// Sending waits while the client is slow, so an agent's memory stays flat.
#[derive(Clone)]
pub struct Session {
    state: Arc<State>,
    /// For a handle that belongs to a turn: whether that still runs.
    is_running: Option<Arc<AtomicBool>>,
}

struct State {
    client: Peer,
    id: SessionId,
    quoted_id: Json,
    cwd: PathBuf,
    /// Updates that must not overtake the response that opens the session.
    held: Mutex<Option<Batch>>,
}

/// Ends a scoped handle's right to send when dropped, which must be before the response goes out.
pub(super) struct Scope(Arc<AtomicBool>);

impl Drop for Scope {
    fn drop(&mut self) {
        self.0.store(false, Ordering::SeqCst);
    }
}

impl Session {
    pub(super) fn new(client: Peer, id: SessionId, cwd: PathBuf, holds_updates: bool) -> Self {
        let (quoted_id, held) =
            (Json::from(&*id.0), Mutex::new(holds_updates.then(Batch::default)));
        Self { state: Arc::new(State { client, id, quoted_id, cwd, held }), is_running: None }
    }

    /// Runs `respond`, and then sends what was held.
    pub(super) fn release(&self, respond: impl FnOnce()) {
        let mut held = self.state.held.lock();
        respond();
        if let Some(held) = held.take() {
            _ = self.client().0.outbox.push(|batch| batch.append(&held));
        }
    }

    pub(super) fn scoped(self) -> (Self, Scope) {
        let is_running = Arc::new(AtomicBool::new(true));
        (Self { is_running: Some(is_running.clone()), ..self }, Scope(is_running))
    }

    pub(super) fn unscoped(&self) -> Self {
        Self { state: self.state.clone(), is_running: None }
    }

    #[inline]
    pub(super) fn may_send(&self) -> bool {
        self.is_running.as_ref().is_none_or(|it| it.load(Ordering::SeqCst))
    }

    /// Its id.
    pub fn session_id(&self) -> &SessionId {
        &self.state.id
    }

    /// The directory that it works in.
    pub fn cwd(&self) -> &Path {
        &self.state.cwd
    }

    /// The client, for any other call.
    pub fn client(&self) -> &Peer {
        &self.state.client
    }

    /// Sends a piece of the agent's message.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<(), Error> {
        self.chunk(UpdateKind::AgentMessageChunk, text.as_ref()).await
    }

    /// Sends a piece of the agent's reasoning.
    pub async fn think(&self, text: impl AsRef<str>) -> Result<(), Error> {
        self.chunk(UpdateKind::AgentThoughtChunk, text.as_ref()).await
    }

    /// Sends a piece of what the user said, as a history needs.
    pub async fn quote_user(&self, text: impl AsRef<str>) -> Result<(), Error> {
        self.chunk(UpdateKind::UserMessageChunk, text.as_ref()).await
    }

    #[inline]
    fn chunk(&self, kind: UpdateKind, text: &str) -> impl Future<Output = Result<(), Error>> {
        self.send(move |batch| batch.text_chunk(&self.state.quoted_id, kind, text))
    }

    /// Sends any update: a tool call, a plan, an image. A kind that the client did not advertise
    /// fails here, unsent.
    pub async fn update(&self, mut update: SessionUpdate) -> Result<(), Error> {
        match &mut update {
            SessionUpdate::ConfigOptionUpdate(it) => {
                self.client().fit_options(&mut it.config_options)
            }
            // These can be large and need no capability, so they are written in place.
            SessionUpdate::AgentMessageChunk(_)
            | SessionUpdate::ToolCall(_)
            | SessionUpdate::ToolCallUpdate(_) => {
                return Ok(self
                    .send(|batch| batch.typed_update(&self.state.quoted_id, &update))
                    .await??);
            }
            _ => {}
        }
        self.update_raw(&Json::encode(&update)?).await
    }

    /// Sends an update object as it is, for kinds newer than the schema crate.
    pub async fn update_raw(&self, update: &Json) -> Result<(), Error> {
        self.client().check_update(update)?;
        self.send(|batch| batch.update(&self.state.quoted_id, update)).await
    }

    #[inline]
    async fn send<T>(&self, write: impl FnOnce(&mut Batch) -> T) -> Result<T, Error> {
        if self.is_running.is_none()
            && let Some(held) = &mut *self.state.held.lock()
        {
            let too_much = Error::Misuse("more than 16 MiB of updates before the session opened");
            return (held.len() < MAX_HELD_BYTES).then(|| write(held)).ok_or(too_much);
        }
        // Checked under the queue's lock, so that no update can slip in behind the response.
        let sent = self.client().0.outbox.send(|batch| self.may_send().then(|| write(batch)));
        sent.await?.ok_or(Error::Misuse("the turn has ended"))
    }

    /// Reads a file through the client, unsaved changes included. A relative path starts at
    /// [`cwd`](Self::cwd).
    pub async fn read_file(&self, path: impl AsRef<Path>) -> Result<String, Error> {
        let request = ReadTextFileRequest::new(self.session_id().clone(), self.cwd().join(path));
        Ok(self.client().call(request).await?.content)
    }

    /// Writes a file through the client.
    pub async fn write_file(
        &self,
        path: impl AsRef<Path>,
        text: impl Into<String>,
    ) -> Result<(), Error> {
        let request =
            WriteTextFileRequest::new(self.session_id().clone(), self.cwd().join(path), text);
        self.client().call(request).await.map(drop)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Session").field(&self.session_id().0).finish()
    }
}
