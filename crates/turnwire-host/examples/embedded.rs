//! An agent whose sessions are durable: editors can list and load them, a turn goes on when its
//! editor leaves, and `TURNWIRE_HOME=sessions turnwire attach SESSION` joins in.

use turnwire::{Agent, ProtocolVersion, StopReason, agent, schema::*};
use turnwire_host::Host;

struct Echo;

impl Agent for Echo {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        turn.say(turn.text()).await?;
        Ok(StopReason::EndTurn)
    }

    // Without these two, a session can only be read once this program has ended.
    async fn initialize(&self, _: InitializeRequest) -> agent::Result<InitializeResponse> {
        let sessions = SessionCapabilities::new().resume(SessionResumeCapabilities::new());
        let capabilities = AgentCapabilities::new().session_capabilities(sessions);
        Ok(InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities))
    }

    async fn resume_session(
        &self,
        _: agent::Session,
        _: ResumeSessionRequest,
    ) -> agent::Result<agent::Settings> {
        Ok(agent::Settings::default())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(Host::embedded("sessions", || Echo).serve_stdio().await?)
}
