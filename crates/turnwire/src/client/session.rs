use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicUsize},
};

use parking_lot::Mutex;
use serde_json::Value;
use turnwire_proto::{Gate, Scope, Settings};

use super::{
    Client, Subscription, Turn, TurnOutcome,
    permission::Dialogs,
    state::{ClientState, Response},
};
use crate::{
    Error, Json, Notification, TurnToken,
    schema::{
        CancelNotification, CloseSessionRequest, ContentBlock, PromptRequest, SessionConfigId,
        SessionConfigOption, SessionConfigOptionValue, SessionId, SessionModeId, SessionModeState,
        SetSessionConfigOptionRequest, SetSessionModeRequest,
    },
};

/// A conversation with an agent. Clones share it.
#[derive(Clone)]
pub struct Session {
    pub(super) client: Client,
    pub(super) state: Arc<SessionState>,
}

pub(super) struct SessionState {
    pub id: SessionId,
    pub roots: Mutex<Vec<PathBuf>>,
    /// The result that last opened it, which says what the agent offers in this session.
    pub offer: Mutex<Option<Arc<Value>>>,
    /// The current mode and options. Only the reader changes them, so they follow the wire's order.
    pub settings: Mutex<Settings>,
    /// How many attempts to open it are under way. It changes under the lock on delivery.
    pub openings: AtomicUsize,
    /// Serialises this session's prompts.
    pub floor: Arc<tokio::sync::Mutex<()>>,
    pub dialogs: Mutex<Dialogs>,
}

impl SessionState {
    pub fn new(id: &str) -> Self {
        Self {
            id: SessionId::new(id),
            roots: Mutex::default(),
            offer: Mutex::default(),
            settings: Mutex::default(),
            openings: AtomicUsize::new(0),
            floor: Arc::default(),
            dialogs: Mutex::default(),
        }
    }

    pub fn offer(&self) -> Option<Arc<Value>> {
        self.offer.lock().clone()
    }

    /// Takes the mode and options from a response that opens the session, if it is a success.
    pub fn reset_settings(&self, response: &Response) {
        if let Ok(result) = response {
            *self.settings.lock() = Settings::read(result);
        }
    }

    /// Cancels the open turn, or only `turn` if that is given.
    pub fn cancel(&self, shared: &ClientState, turn: Option<TurnToken>) {
        // Under this lock no turn can open or close, so a late cancel never hits the next one.
        let delivery = shared.delivery.lock();
        let mut dialogs = self.dialogs.lock();
        let is_due =
            |turn| delivery.open_turn_of(&self.id.0) == Some(turn) && !dialogs.is_cancelled;
        if turn.is_none_or(is_due) {
            let params = Json::object([("sessionId", &Json::from(&*self.id.0))]);
            _ = shared
                .connection
                .outbox
                .push(|batch| batch.notification(CancelNotification::METHOD, &params));
            dialogs.cancel(&shared.connection);
        }
    }
}

/// What a prompt says: text, or any content blocks.
#[derive(Clone, Debug)]
pub struct Prompt(pub Vec<ContentBlock>);

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self(vec![text.into()])
    }
}

impl From<Vec<ContentBlock>> for Prompt {
    fn from(blocks: Vec<ContentBlock>) -> Self {
        Self(blocks)
    }
}

impl Session {
    pub(super) fn new(client: Client, state: Arc<SessionState>) -> Self {
        Self { client, state }
    }

    /// Its id.
    pub fn id(&self) -> &SessionId {
        &self.state.id
    }

    /// Its connection.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its working directory, then any additional ones.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.state.roots.lock().clone()
    }

    /// Sends a prompt, and gives the turn. If another is running on this session, it first waits
    /// for that one's response.
    pub async fn prompt(&self, prompt: impl Into<Prompt>) -> Result<Turn, Error> {
        self.prompt_with(PromptRequest::new(self.id().clone(), prompt.into().0)).await
    }

    /// The same, for a request with a `_meta`. It goes to this session, whichever it names.
    pub async fn prompt_with(&self, mut request: PromptRequest) -> Result<Turn, Error> {
        request.session_id = self.id().clone();
        for (what, gate) in request.prompt.iter().filter_map(Gate::of_content) {
            self.client.shared.connection.require(what, gate, None)?;
        }
        Turn::start(self.clone(), None, Json::encode(&request)?, TurnOutcome::read).await
    }

    /// Asks the agent to end the running turn, and settles its open permission requests. The
    /// turn's stream goes on until the agent answers.
    pub fn cancel(&self) {
        self.state.cancel(&self.client.shared, None);
    }

    /// This session's updates from now on, in turns and between them. The first subscriber also
    /// gets those that came outside turns before it subscribed, such as the slash commands.
    pub fn subscribe(&self) -> Subscription {
        Subscription::new(self.client.clone(), Scope::Session(&self.id().0))
    }

    /// The modes on offer, and the current one.
    ///
    /// This follows every change that the agent has accepted or reported. It does so as they arrive,
    /// so it may be ahead of the updates that you have read.
    pub fn modes(&self) -> Option<SessionModeState> {
        let settings = self.state.settings.lock().to_json();
        settings.get("modes")?.decode().ok()
    }

    /// The configuration options, such as the model, with their current values. They follow changes
    /// as [`modes`](Self::modes) does. An option that the schema's types cannot hold is left out.
    pub fn config_options(&self) -> Vec<SessionConfigOption> {
        let options = self.state.settings.lock().options().map(Json::elements).unwrap_or_default();
        options.iter().filter_map(|option| option.decode().ok()).collect()
    }

    /// Its mode, options and models, as the agent wrote them.
    pub fn settings(&self) -> Settings {
        self.state.settings.lock().clone()
    }

    /// Switches to one of its [`modes`](Self::modes).
    pub async fn set_mode(&self, mode: impl Into<SessionModeId>) -> Result<(), Error> {
        self.client.call(SetSessionModeRequest::new(self.id().clone(), mode)).await.map(drop)
    }

    /// Sets one of its [`config_options`](Self::config_options), and gives them all as they now are.
    pub async fn set_config_option(
        &self,
        option: impl Into<SessionConfigId>,
        value: impl Into<SessionConfigOptionValue>,
    ) -> Result<Vec<SessionConfigOption>, Error> {
        let request = SetSessionConfigOptionRequest::new(self.id().clone(), option, value);
        Ok(self.client.call(request).await?.config_options)
    }

    /// Ends any running turn, and frees the session in the agent and here.
    pub async fn close(self) -> Result<(), Error> {
        self.client.call(CloseSessionRequest::new(self.id().clone())).await.map(drop)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Session").field(&self.id().0).finish()
    }
}
