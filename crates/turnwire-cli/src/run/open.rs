//! From a new connection to a session that is ready for its prompt.

use anyhow::Context;
use turnwire::{
    Client, Session,
    schema::{McpServer, NewSessionRequest, SessionConfigOption},
};

use crate::{args::RunOptions, settings::Change};

pub async fn session(
    client: &Client,
    options: &RunOptions,
    mcp_servers: Vec<McpServer>,
) -> anyhow::Result<Session> {
    let request = NewSessionRequest::new(&options.cwd).mcp_servers(mcp_servers);
    let session = client.new_session_with(request).await.context("could not open a session")?;
    let mut offered = session.config_options();
    if let Some(mode) = &options.mode {
        let change = Change::mode(mode, session.modes().as_ref(), &offered)?;
        apply(&session, change, &mut offered).await?;
    }
    for assignment in &options.set {
        apply(&session, Change::option(assignment, &offered)?, &mut offered).await?;
    }
    Ok(session)
}

/// Keeps `offered` current, since one option, such as the model, may change the others.
async fn apply(
    session: &Session,
    change: Change,
    offered: &mut Vec<SessionConfigOption>,
) -> anyhow::Result<()> {
    match change {
        Change::Mode(mode) => session.set_mode(mode).await.context("could not set the mode")?,
        Change::Option(id, value) => {
            let set = session.set_config_option(id.clone(), value).await;
            *offered = set.with_context(|| format!("could not set `{id}`"))?;
        }
    }
    Ok(())
}
