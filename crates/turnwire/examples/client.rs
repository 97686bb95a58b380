//! Runs one turn on any agent: `cargo run --example client -- PROMPT AGENT [ARGUMENT...]`

use std::process::Command;

use turnwire::{Client, TurnEvent};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, prompt, program, rest @ ..] = &arguments[..] else {
        return Err("usage: client PROMPT AGENT [ARGUMENT...]".into());
    };
    let mut agent = Command::new(program);
    agent.args(rest);

    let client = Client::spawn(agent).await?;
    let session = client.new_session(".").await?;
    let mut turn = session.prompt(prompt).await?;
    while let Some(event) = turn.next().await {
        match event {
            TurnEvent::Update(update) => print!("{}", update.text().unwrap_or_default()),
            TurnEvent::Permission(request) => {
                eprintln!("[rejected: {}]", request.title().unwrap_or_default());
                request.reject();
            }
            TurnEvent::End { count } => eprintln!("\n[{count} updates]"),
        }
    }
    eprintln!("[{}]", turn.outcome().await?.stop_reason);
    client.close().await;
    Ok(())
}
