//! An agent that streams and asks permission. Build it, and point any ACP client at the binary.

use turnwire::{Agent, StopReason, agent};

struct Echo;

impl Agent for Echo {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        let shout = turn.ask("Answer in capitals").await.is_allowed();
        for word in turn.text().split_inclusive(' ') {
            if turn.is_cancelled() {
                break;
            }
            turn.say(if shout { word.to_uppercase() } else { word.to_owned() }).await?;
        }
        Ok(StopReason::EndTurn)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(agent::serve_stdio(Echo).await?)
}
