//! The built-in agent. It has no model, and uses only the public library.

mod chunks;
mod files;
mod outline;
mod preferences;
mod reply;
mod sessions;

use std::time::Duration;

use parking_lot::Mutex;
use turnwire::{
    Agent, ProtocolVersion, RpcError, StopReason,
    agent::{Result, Session, Settings, Turn},
    schema::{
        AgentCapabilities, Implementation, InitializeRequest, InitializeResponse,
        ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, NewSessionRequest,
        PromptCapabilities, ResumeSessionRequest, SessionCapabilities, SessionCloseCapabilities,
        SessionConfigOption, SessionDeleteCapabilities, SessionId, SessionListCapabilities,
        SessionModeId, SessionResumeCapabilities, SetSessionConfigOptionRequest,
    },
};

use chunks::Chunks;
use reply::Reply;
use sessions::{Exchange, Sessions};

const MAX_CHUNK_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Demo {
    sessions: Mutex<Sessions>,
}

impl Agent for Demo {
    async fn initialize(&self, _: InitializeRequest) -> Result<InitializeResponse> {
        let about = Implementation::new("turnwire-demo", env!("CARGO_PKG_VERSION"));
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new())
            .delete(SessionDeleteCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .session_capabilities(sessions);
        let response = InitializeResponse::new(ProtocolVersion::V1);
        Ok(response.agent_info(about).agent_capabilities(capabilities))
    }

    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        let prompt = turn.text();
        let (first, rest) = prompt.trim().split_once(char::is_whitespace).unwrap_or_default();
        let numbers = || rest.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>();
        if first.eq_ignore_ascii_case("stream")
            && let Ok(&[count, bytes, ref pause @ ..]) = numbers().as_deref()
        {
            stream(&turn, count, bytes as usize, pause.first().copied().unwrap_or(0)).await?;
            return Ok(StopReason::EndTurn);
        }
        let preferences = self.sessions.lock().get(turn.session_id())?.preferences;
        let mut reply = Reply { turn: &turn, preferences, text: "".into() };
        reply.answer(&prompt).await?;
        self.sessions
            .lock()
            .get(turn.session_id())?
            .remember(Exchange { prompt, reply: reply.text });
        Ok(StopReason::EndTurn)
    }

    async fn new_session(&self, session: Session, _: NewSessionRequest) -> Result<Settings> {
        Ok(self.sessions.lock().open(&session).preferences.settings())
    }

    /// Any id will do, since a reply needs no context.
    async fn resume_session(&self, session: Session, _: ResumeSessionRequest) -> Result<Settings> {
        Ok(self.sessions.lock().open(&session).preferences.settings())
    }

    async fn load_session(&self, session: Session, _: LoadSessionRequest) -> Result<Settings> {
        let history = self.sessions.lock().get(session.session_id())?.history.clone();
        for exchange in history {
            session.quote_user(exchange.prompt).await?;
            session.say(exchange.reply).await?;
        }
        Ok(self.sessions.lock().open(&session).preferences.settings())
    }

    async fn list_sessions(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        Ok(ListSessionsResponse::new(self.sessions.lock().list(request.cwd.as_deref())))
    }

    async fn close_session(&self, id: SessionId) -> Result<()> {
        self.sessions.lock().close(id);
        Ok(())
    }

    async fn delete_session(&self, id: SessionId) -> Result<()> {
        self.sessions.lock().delete(&id);
        Ok(())
    }

    async fn set_mode(&self, session: Session, mode: SessionModeId) -> Result<()> {
        self.sessions.lock().get(session.session_id())?.preferences.set_mode(&mode.0)
    }

    async fn set_config_option(
        &self,
        session: Session,
        request: SetSessionConfigOptionRequest,
    ) -> Result<Vec<SessionConfigOption>> {
        let mut sessions = self.sessions.lock();
        let preferences = &mut sessions.get(session.session_id())?.preferences;
        preferences.set_option(&request)?;
        Ok(preferences.options())
    }
}

async fn stream(turn: &Turn, count: u64, bytes: usize, pause: u64) -> Result<()> {
    if bytes > MAX_CHUNK_BYTES {
        return Err(RpcError::invalid_params("A chunk may have 32 MiB at most"));
    }
    let mut chunks = Chunks::new(bytes);
    for index in 0..count {
        if pause > 0 && index > 0 {
            _ = tokio::time::timeout(Duration::from_millis(pause), turn.cancelled()).await;
        }
        if turn.is_cancelled() {
            break;
        }
        turn.say(chunks.numbered(index)).await?;
    }
    Ok(())
}
