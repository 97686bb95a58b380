//! The scenario on turnwire.

use std::{path::Path, sync::Mutex};

use turnwire::{
    Agent, Client, ProtocolVersion, Session, StopReason, Transport, Turn, TurnEvent,
    agent::{self, Result, Settings},
    schema::{
        AgentCapabilities, InitializeRequest, InitializeResponse, LoadSessionRequest, SessionUpdate,
    },
};

use crate::{PROMPTS, updates};

/// The scenario's agent, for one session.
#[derive(Default)]
pub struct Copier {
    history: Mutex<Vec<SessionUpdate>>,
}

impl Copier {
    fn keep(&self, update: SessionUpdate) -> SessionUpdate {
        self.history.lock().expect("no holder panics").push(update.clone());
        update
    }
}

impl Agent for Copier {
    async fn initialize(&self, _: InitializeRequest) -> Result<InitializeResponse> {
        let capabilities = AgentCapabilities::new().load_session(true);
        Ok(InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities))
    }

    async fn prompt(&self, turn: agent::Turn) -> Result<StopReason> {
        let prompt = turn.text();
        self.keep(updates::user(&prompt));
        for update in updates::opening(&prompt) {
            turn.update(self.keep(update)).await?;
        }
        let is_allowed = turn.ask_about(updates::question(&prompt)).await.is_allowed();
        if is_allowed {
            copy(&turn, "input.txt", &format!("{prompt}.txt")).await?;
        }
        turn.update(self.keep(updates::closing(&prompt, is_allowed))).await?;
        // After a cancel it is the library that must say `cancelled`.
        Ok(StopReason::EndTurn)
    }

    async fn load_session(
        &self,
        session: agent::Session,
        _: LoadSessionRequest,
    ) -> Result<Settings> {
        let history = self.history.lock().expect("no holder panics").clone();
        for update in history {
            session.update(update).await?;
        }
        Ok(Settings::default())
    }
}

async fn copy(turn: &agent::Turn, from: &str, to: &str) -> Result<()> {
    if turn.client().supports("fs/read_text_file") {
        turn.write_file(to, turn.read_file(from).await?).await?;
    } else {
        std::fs::copy(turn.cwd().join(from), turn.cwd().join(to))?;
    }
    Ok(())
}

/// Plays the client in `cwd`, and gives its transcript.
pub async fn client(transport: Transport, cwd: &Path) -> anyhow::Result<Vec<String>> {
    let client = Client::builder().files().connect(transport).await?;
    let session = client.new_session(cwd).await?;
    let mut transcript = Vec::new();
    for prompt in PROMPTS {
        let outcome = follow(session.prompt(prompt).await?, &session, &mut transcript).await?;
        transcript.push(format!("stop {}", outcome.stop_reason));
    }
    let history = client.load_session(LoadSessionRequest::new(session.id().clone(), cwd)).await?;
    follow(history, &session, &mut transcript).await?;
    transcript.push("loaded".into());
    client.close().await;
    Ok(transcript)
}

async fn follow<O>(
    mut turn: Turn<O>,
    session: &Session,
    transcript: &mut Vec<String>,
) -> anyhow::Result<O> {
    while let Some(event) = turn.next().await {
        match event {
            TurnEvent::Update(update) => transcript.push(updates::describe(&update.decode()?)),
            TurnEvent::Permission(request) => {
                let title = request.title().unwrap_or_default();
                transcript.push(format!("permission {title}"));
                match title.as_str() {
                    "allow" => request.allow(),
                    "reject" => request.reject(),
                    _ => session.cancel(),
                }
            }
            TurnEvent::End { .. } => {}
        }
    }
    Ok(turn.outcome().await?)
}
