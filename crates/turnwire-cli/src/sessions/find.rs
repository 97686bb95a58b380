//! From what the user typed to a session or a directory of the host.

use std::path::Path;

use anyhow::{Context, anyhow};
use turnwire::{
    Error, RpcError,
    durable::{
        HostClient,
        wire::{FindParams, Listing},
    },
};

use super::{connect::explain, host_choice::HostChoice, local};
use crate::exit::Usage;

/// The session that the user means by a name, an id or an id's prefix.
pub async fn resolve(
    host: &mut HostClient,
    choice: &HostChoice,
    session: &str,
) -> anyhow::Result<Listing> {
    // Without a directory, a unique name is still found.
    let cwd = match choice.url() {
        None => local::directory(Path::new(".")).unwrap_or_default(),
        Some(_) => String::new(),
    };
    let found = find(host, &FindParams { session: session.into(), cwd, name_only: false }).await?;
    let suffix = choice.suffix();
    found.with_context(|| format!("no session matches `{session}`; see `turnwire ls{suffix}`"))
}

pub async fn find(host: &mut HostClient, wanted: &FindParams) -> anyhow::Result<Option<Listing>> {
    host.find(wanted).await.map_err(|error| match error {
        // This keeps the host's refusal from being shown as the agent's failure.
        Error::Rpc(refusal) => anyhow!(refusal.message),
        error => explain(error),
    })
}

/// A session's directory, as its host spells it.
pub async fn directory(
    host: &mut HostClient,
    choice: &HostChoice,
    path: &Path,
) -> anyhow::Result<String> {
    if choice.url().is_none() {
        return Ok(local::directory(path)?);
    }
    match host.directory(&path.to_string_lossy()).await {
        Err(Error::Rpc(refusal)) if refusal.code == RpcError::NOT_FOUND => {
            Err(Usage(format!("--cwd: {}", refusal.message)).into())
        }
        // A token for one session may not ask, and finds that session by its name alone.
        Err(Error::Rpc(refusal)) if refusal.code == RpcError::METHOD_NOT_FOUND => Ok(String::new()),
        found => found.map_err(explain),
    }
}
