//! What happens past an agent's own limits.

use turnwire::{
    Agent, Client, StopReason, Transport,
    agent::{self, Result, Session, Settings, Turn},
    schema::NewSessionRequest,
};

use crate::support::on_virtual_time;

/// Says this many MiB before each session is open.
struct Eager(usize);

impl Agent for Eager {
    async fn new_session(&self, session: Session, _: NewSessionRequest) -> Result<Settings> {
        for _ in 0..self.0 {
            session.say("x".repeat(1 << 20)).await?;
        }
        Ok(Settings::default())
    }

    async fn prompt(&self, _: Turn) -> Result<StopReason> {
        Ok(StopReason::EndTurn)
    }
}

/// How many sessions open before the first refusal, and that refusal.
fn sessions_of(agent: Eager) -> (usize, String) {
    on_virtual_time(async {
        let (near, far) = Transport::pair();
        tokio::spawn(agent::serve(agent, far));
        let (client, mut open) = (Client::connect(near).await.unwrap(), Vec::new());
        loop {
            match client.new_session("/").await {
                Ok(session) => open.push(session),
                Err(error) => break (open.len(), error.to_string()),
            }
            assert!(open.len() <= 65_536);
        }
    })
}

#[test]
fn the_session_after_65536_is_refused() {
    let (open, refusal) = sessions_of(Eager(0));
    assert!(open == 65_536 && refusal.contains("Too many sessions"), "{open}: {refusal}");
}

#[test]
fn more_than_16_mib_before_a_session_is_open_fails() {
    let (open, refusal) = sessions_of(Eager(17));
    assert!(open == 0 && refusal.contains("16 MiB"), "{open}: {refusal}");
}
