//! The scenario's Rust programs, on standard input and output.

use std::process::Stdio;

use agent_client_protocol::{ByteStreams, ConnectTo};
use anyhow::{Context, bail};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};
use turnwire_interop::{ours, sdk};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["our-agent"] => turnwire::agent::serve_stdio(ours::Copier::default()).await?,
        ["sdk-agent"] => {
            let (output, input) = (tokio::io::stdout().compat_write(), tokio::io::stdin().compat());
            sdk::agent().connect_to(ByteStreams::new(output, input)).await?;
        }
        ["sdk-client", cwd, program, ref rest @ ..] => {
            let mut command = tokio::process::Command::new(program);
            let mut agent =
                command.args(rest).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let (output, input) =
                agent.stdin.take().zip(agent.stdout.take()).context("no pipes")?;
            let transport = ByteStreams::new(output.compat_write(), input.compat());
            println!("{}", serde_json::json!(sdk::client(transport, cwd.as_ref(), None).await?));
            agent.wait().await?;
        }
        _ => bail!("usage: turnwire-interop our-agent | sdk-agent | sdk-client CWD AGENT..."),
    }
    Ok(())
}
