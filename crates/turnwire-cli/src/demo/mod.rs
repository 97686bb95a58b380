//! The built-in agent. It has no model, and uses only the public library.

mod chunks;
mod files;
mod outline;

use std::time::Duration;

use turnwire::{
    Agent, ProtocolVersion, RpcError, StopReason,
    agent::{Result, Turn},
    schema::{Implementation, InitializeRequest, InitializeResponse},
};

use chunks::Chunks;

const MAX_CHUNK_BYTES: usize = 32 << 20;

const ABOUT: &str = "I am turnwire's demo agent, and have no model. Name some files and I outline \
them. `write PATH` asks permission and writes a file, and `stream N BYTES [MS]` sends N chunks.\n";

pub struct Demo;

impl Agent for Demo {
    async fn initialize(&self, _: InitializeRequest) -> Result<InitializeResponse> {
        let about = Implementation::new("turnwire-demo", env!("CARGO_PKG_VERSION"));
        Ok(InitializeResponse::new(ProtocolVersion::V1).agent_info(about))
    }

    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        let text = turn.text();
        let (first, rest) = text.trim().split_once(char::is_whitespace).unwrap_or_default();
        let numbers = || rest.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>();
        if first.eq_ignore_ascii_case("stream")
            && let Ok(&[count, bytes, ref pause @ ..]) = numbers().as_deref()
        {
            stream(&turn, count, bytes as usize, pause.first().copied().unwrap_or(0)).await?;
        } else if first.eq_ignore_ascii_case("write") && !rest.trim().contains(char::is_whitespace)
        {
            Box::pin(files::write(&turn, rest.trim())).await?;
        } else {
            match files::named_in(&turn, &text) {
                paths if paths.is_empty() => turn.say(ABOUT).await?,
                paths => Box::pin(files::outline(&turn, &paths)).await?,
            }
        }
        Ok(StopReason::EndTurn)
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
