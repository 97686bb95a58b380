//! An agent whose sessions are durable: editors can list and load them, a turn goes on when its
//! editor leaves, and `TURNWIRE_HOME=sessions turnwire attach` joins in.

use turnwire::{Agent, StopReason, agent};
use turnwire_host::Host;

struct Echo;

impl Agent for Echo {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        turn.say(turn.text()).await?;
        Ok(StopReason::EndTurn)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(Host::embedded("sessions", || Echo).serve_stdio().await?)
}
